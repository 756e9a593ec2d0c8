"""The data of a page. Its rows are all classes together, and then every class of any result."""

from __future__ import annotations

import os
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from ..analysis.bootstrap import BOOTSTRAP_SAMPLES
from ..arguments import whole_number
from ..progress import progress
from ..protocol.coco import COCO_IOU_THRESHOLDS
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import ClassKey, Scorecard
from ..scoring.setting import Setting
from ..scoring.summary import statistics
from ..storage.steps_folder import StepSummary
from .mistakes import mistakes_content
from .packing import packed
from .pairs import pairs_content
from .thinning import Points, effects_of_matches
from .thumbnails import MOST_PICTURES, Thumbnails

POINT_BUDGET = 1_200_000  # over all results; about 5 MB
MOST_STEPS = 30  # with curves
_LONGEST_LABEL = 20  # at the head of a column


def results_content(
    cards: Mapping[str, Scorecard],
    thumbnails: Thumbnails,
    draws: int = BOOTSTRAP_SAMPLES,
    level: float = 0.95,
    seed: int = 0,
) -> dict[str, Any]:
    """The page opens on the first result, against the second."""
    keys = list(dict.fromkeys(key for card in cards.values() for key in card.keys))
    pairs = pairs_content(list(cards.values()), keys, level, seed, whole_number(draws, "draws", least=1))
    results = []
    for number, ((label, card), short) in enumerate(zip(cards.items(), short_labels(list(cards))), 1):
        points = Points.within(card, POINT_BUDGET // len(cards))
        mistakes = _mistakes(card, points, thumbnails, MOST_PICTURES * number // len(cards))
        results.append(
            {"label": label, "short": short, **_result(card, points, keys, all_settings=True), **mistakes}
        )
    opening = {"subject": 0, "baseline": 1 if len(cards) > 1 else None}
    return {**_shared(keys, thumbnails), "results": results, "pairs": pairs, "opening": opening}


def steps_content(
    summaries: Mapping[int, StepSummary],
    best: int | None,
    card_at: Callable[[int], Scorecard | None],
    thumbnails: Thumbnails,
) -> dict[str, Any]:
    """Every step's APs, and the curves of some. The page opens on the last of those, against the best."""
    keys = list(dict.fromkeys(key for summary in summaries.values() for key in summary.ap))
    kept = [step for step, summary in summaries.items() if summary.has_records]
    spaced = np.linspace(0, len(kept) - 1, min(len(kept), MOST_STEPS - 1)).round().astype(int)
    steps = sorted({*(kept[index] for index in spaced), *(step for step in kept if step == best)})
    results: list[dict[str, Any]] = []
    for step in progress(steps[::-1], "Reading steps"):
        card = card_at(step)
        label = f"step {step}"
        if card is None:
            continue
        points = Points.within(card, POINT_BUDGET // len(steps))
        shown = {
            "label": label,
            "short": label,
            "step": step,
            **_result(card, points, keys, all_settings=False),
        }
        if not results or step == best:
            # The last step comes first, and leaves the best one its share of the pictures.
            shares_pictures = not results and best in steps and step != best
            shown.update(_mistakes(card, points, thumbnails, MOST_PICTURES // (2 if shares_pictures else 1)))
        results.insert(0, shown)
    if not results:
        raise ValueError("the history has no step with its records")
    steps = [shown["step"] for shown in results]
    aps = [
        [summary.stats["mAP"], *(summary.ap.get(key, np.nan) for key in keys)]
        for summary in summaries.values()
    ]
    run = {
        "steps": list(summaries),
        "best": best,
        "withRecords": len(kept),
        "ap": packed(np.array(aps), "f4"),
    }
    opening = {"subject": len(steps) - 1, "baseline": steps.index(best) if best in steps[:-1] else None}
    return {**_shared(keys, thumbnails), "results": results, "pairs": {}, "opening": opening, "run": run}


def short_labels(labels: Sequence[str]) -> list[str]:
    """Long labels lose what they all share, or else their ends. They can still be told apart.

    >>> short_labels(["experiments/2024/run1/result.npz", "experiments/2024/run2/result.npz"])
    ['…2024/run1/result.n…', '…2024/run2/result.n…']
    """
    shared = os.path.commonprefix(list(labels)) if len(labels) > 1 else ""  # noqa: RUF071
    start = max(len(shared) - 8, 0)
    stop = start + _LONGEST_LABEL - 2
    short = []
    for label in labels:
        cut = ("…" if start else "") + label[start:stop] + ("…" if stop < len(label) else "")
        short.append(label if len(label) <= _LONGEST_LABEL else cut)
    return short if len(set(short)) == len(short) else [f"{n}. {text}" for n, text in enumerate(short, 1)]


def _shared(keys: Sequence[ClassKey], thumbnails: Thumbnails) -> dict[str, Any]:
    thumbnails.warn_of_failures()
    return {"names": ["All classes", *map(str, keys)], "pictures": thumbnails.pictures}


def _mistakes(card: Scorecard, points: Points, thumbnails: Thumbnails, allowed: int) -> dict[str, Any]:
    return {
        "mistakes": mistakes_content(Setting.select(card), Setting.select(points.card), thumbnails, allowed)
    }


def _result(card: Scorecard, points: Points, keys: Sequence[ClassKey], all_settings: bool) -> dict[str, Any]:
    rules, records = card.rules, card.records
    opening = Setting.select(card)
    group_of = {key: group for group, key in enumerate(card.keys, 1)}
    ious = range(len(rules.iou_thresholds)) if all_settings else [opening.iou_index]
    areas = range(len(rules.area_names) if all_settings else 1)
    return {
        "rules": card.heading,
        "overlap": rules.kind.words.overlap,
        "noun": rules.kind.words.noun,
        "headline": _headline(card),
        "openingIou": _iou_text(opening.iou),
        "groups": [0, *(group_of.get(key) for key in keys)],  # by row
        "images": records.num_images,
        "detections": len(records.detections.scores),
        "repeated": records.num_repeated,
        "statistics": [[line.key, _or_none(value)] for line, value in statistics(card).items()],
        "digits": points.digits,
        "scores": packed(points.scores, "f4" if points.scores.dtype == np.float32 else "f8"),
        "classStarts": packed(points.class_starts, "i4"),
        "matchPoints": packed(points.of_matches, "i4"),
        "areas": [_area(card, points, area, ious) for area in areas],
    }


def _area(card: Scorecard, points: Points, area: int, ious: Sequence[int]) -> dict[str, Any]:
    """Lists, since JavaScript would reorder keys such as "1"."""
    settings = [Setting(card, area, iou) for iou in ious]
    num_gts = card.gt_counts[:, area]
    aps = {
        _headline(card): card.ap_in(area).mean(axis=1),
        **{_iou_text(setting.iou): setting.ap for setting in settings},
    }
    effects = {_iou_text(setting.iou): effects_of_matches(setting) for setting in settings}
    return {
        "name": card.rules.area_names[area],
        "objects": packed(np.append(num_gts.sum(), num_gts), "i4"),
        "inRange": packed(points.in_range(area), "i4"),
        "ious": [
            {
                "name": iou,
                "ap": packed(np.append(mean_of_defined(ap), ap), "f8"),
                "effects": [packed(effect, "i1") for effect in effects.get(iou, ())],
            }
            for iou, ap in aps.items()
        ],
    }


def _headline(card: Scorecard) -> str:
    """The thresholds that the mAP is over."""
    thresholds = card.rules.iou_thresholds
    return "0.50:0.95" if thresholds == COCO_IOU_THRESHOLDS else "/".join(map(_iou_text, thresholds))


def _iou_text(iou: float) -> str:
    """Also what pairs a threshold with another result's, which may differ from it in the last bit."""
    return f"{iou:.7g}"


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else value
