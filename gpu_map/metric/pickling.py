"""What a pickled metric holds in place of its engine: the saved format's documents, and plain values."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..device.evaluator import Snapshot
from ..findings import Boxes, Fault, Findings, Tally
from ..scoring.scorecard import Scorecard
from ..storage import schema
from .outputs.publisher import Publisher

_TALLY = ("rows", "bad_boxes", "bad_scores", "normalised", "in_pixels", "inverted", "zero_areas", "odd_flags")


def written(snapshot: Snapshot, publisher: Publisher) -> dict[str, Any]:
    preds, labels, fault, samples = snapshot.findings
    cards = [Scorecard(snapshot.rules, snapshot.class_names, records) for records in snapshot.windows]
    return {
        "windows": [tuple(schema.document_of(card)) for card in cards],
        "tallies": [{name: getattr(tally, name) for name in _TALLY} for tally in (preds, labels)],
        "fault": fault and (fault.image, fault.cause),
        "samples": [[tuple(boxes) for boxes in sample] for sample in samples],
        "arrivals": snapshot.arrivals,
        "kind_of_ids": snapshot.kind_of_ids,
        "damage": snapshot.damage,
        "warned": sorted(snapshot.warned),
        "outputs": publisher.places,
        "step": publisher.step,
        "step_is_used": publisher.is_used,
        "step_is_chosen": publisher.is_chosen,
    }


def restored(saved: dict[str, Any]) -> tuple[Snapshot, Publisher]:
    cards = [schema.scorecard_from(schema.Document(*document)) for document in saved["windows"]]
    preds, labels = (Tally(**tally) for tally in saved["tallies"])
    samples = tuple((Boxes(*truth), Boxes(*found)) for truth, found in saved["samples"])
    snapshot = Snapshot(
        cards[0].rules,
        cards[0].class_names,
        tuple(card.records for card in cards),
        Findings(preds, labels, saved["fault"] and Fault(*saved["fault"]), samples),
        saved["arrivals"],
        saved["kind_of_ids"],
        saved["damage"],
        frozenset(saved["warned"]),
    )
    is_chosen = saved.get("step_is_chosen", saved["step"] is not None)
    return snapshot, Publisher(saved["outputs"], saved["step"], saved["step_is_used"], is_chosen)


def taken_from_format_1(state: dict[str, Any]) -> tuple[Snapshot, Publisher]:
    """Such a pickle holds the inner objects of its day, whose attributes are all that is left of them."""
    old, log = vars(state.pop("_evaluator")), state.pop("_log", None)
    earlier, window, findings, _ = old["_ledger"]
    snapshot = Snapshot(
        old["rules"],
        old["class_names"],
        (earlier, window) if earlier.num_images else (window,),
        findings,
        old["arrivals"],
        old["_kind_of_ids"],
        old["_damage"],
        frozenset(old["_warned"]),
    )
    places = {"roc_output_path": state.get("roc_output_path"), "tensorboard_path": log and log.folder}
    asked = {name: Path(place) for name, place in places.items() if place is not None}
    for name in ("_drawing", "_reported"):
        state.pop(name, None)
    return snapshot, Publisher(asked, state.pop("_step", None), state.pop("_logged", False))
