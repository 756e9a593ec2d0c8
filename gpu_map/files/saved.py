"""Results as .npz files: a JSON header and the columns of the records. docs/files.md has the format."""

from __future__ import annotations

import json
import math
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..protocol import COCORules, Rules, checked_class_names, coco_rules, voc_rules, whole_number
from ..records import Detections, Matches, Objects, Records
from ..scoring.scorecard import Scorecard
from .archive import Archive
from .atomic import replacing
from .consistency import check_records

FORMAT, VERSION = "gpu_map result", 1
MAX_HEADER_BYTES = 64 * 2**20
# Classes x area ranges x IoU thresholds x caps: a few lines of header must not claim all memory.
MAX_CURVES = 2**24

_TABLES: dict[str, Any] = {"detections": Detections, "objects": Objects, "matches": Matches}


def save(card: Scorecard, path: str | os.PathLike) -> None:
    """Write the file under exactly this name. If that fails, an older file stays whole."""
    records = card.records
    _check_curves(card)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "rules": rules_as_json(card.rules),
        "class_names": card.class_names,
        "has_ids": bool(records.has_ids),
        "num_repeated": int(records.num_repeated),
        "diagnostics": records.has_diagnostics,
    }
    arrays: dict[str, Any] = _arrays_of(records)
    with replacing(_checked_path(path)) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load(path: str | os.PathLike) -> Scorecard:
    """Read a file that `save` wrote. Any other raises a ValueError with its name and the cause."""
    with _checked_path(path).open("rb") as file:
        try:
            return _read_card(Archive(file))
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None


def rules_as_json(rules: Rules) -> dict[str, Any]:
    """The protocol and its options. JSON has no infinity, so an open end of an area range is None."""
    options = asdict(rules)
    options.pop("eleven_point", None)  # the protocol says it
    if isinstance(rules, COCORules):
        options["area_ranges"] = {
            name: [None if math.isinf(end) else end for end in ends] for name, *ends in rules.area_ranges
        }
    return {"protocol": rules.protocol, **options}


def _rules_from_json(options: dict[str, Any]) -> Rules:
    if options["protocol"] == "coco":
        ranges: dict[str, Any] = {
            name: tuple(math.inf if end is None else end for end in ends)
            for name, ends in options["area_ranges"].items()
        }
        rules: Rules = coco_rules(options["iou_thresholds"], options["max_dets"], ranges)
    else:
        given = [options[name] for name in ("iou_threshold", "convention", "pixel_offset", "use_difficult")]
        rules = voc_rules(*given, eleven_point=options["protocol"] == "voc07")  # type: ignore[misc]
    # No default may stand in for a lost option, and the order of the ranges is that of the columns.
    written = json.loads(json.dumps(rules_as_json(rules)))
    if written != options or list(written.get("area_ranges", ())) != list(options.get("area_ranges", ())):
        raise ValueError("its rules are not those of any protocol")
    return rules


def _checked_path(path: Any) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"path must be a string or a Path, got {type(path).__name__}")
    return Path(path)


def _arrays_of(records: Records) -> dict[str, np.ndarray]:
    ids = records.image_ids
    arrays = {"image_ids": ids.astype(str) if ids.dtype == object else ids}
    for table in _TABLES:
        columns = getattr(records, table)._asdict()
        arrays.update({f"{table}.{field}": array for field, array in columns.items() if array is not None})
    return arrays


def _read_card(archive: Archive) -> Scorecard:
    header = _read_header(archive)
    try:
        rules, class_names = _rules_from_json(header["rules"]), checked_class_names(header["class_names"])
        has_ids, diagnostics = _flag(header, "has_ids"), _flag(header, "diagnostics")
        num_repeated = whole_number(header["num_repeated"], "num_repeated", least=0)
    except KeyError as error:
        raise ValueError(f"damaged header: it lacks {error}") from None
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"damaged header: {error}") from None

    names = list(_arrays_of(Records.empty(rules, diagnostics)))
    if sorted(archive.names) != sorted(["header", *names]):
        odd = sorted({"header", *names}.symmetric_difference(archive.names))
        raise ValueError(f"damaged: arrays are missing, unknown or repeated: {odd[:5]}")
    arrays = {name: archive.read(name) for name in names}
    ids = arrays["image_ids"]
    if ids.dtype.kind == "U" and (ids.ndim != 1 or (ids.view(np.uint32) > sys.maxunicode).any()):
        raise ValueError("damaged: image_ids must be valid text")
    tables = {
        table: columns(*(arrays.get(f"{table}.{field}") for field in columns._fields))
        for table, columns in _TABLES.items()
    }
    records = Records(arrays["image_ids"], **tables, has_ids=has_ids, num_repeated=num_repeated)
    try:
        check_records(records, rules)
    except ValueError as error:
        raise ValueError(f"damaged: {error}") from None
    card = Scorecard(rules, class_names, records)
    _check_curves(card)
    return card


def _read_header(archive: Archive) -> dict[str, Any]:
    text = archive.read("header", MAX_HEADER_BYTES).tobytes() if "header" in archive.names else b""
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError("not a saved result: it has no gpu_map header")
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("damaged header: it has no valid version")
    if version > VERSION:
        raise ValueError(
            f"saved in format {version} by a newer gpu_map; this one reads format {VERSION}, so upgrade it"
        )
    return header


def _flag(header: dict[str, Any], key: str) -> bool:
    if not isinstance(header[key], bool):
        raise TypeError(f"{key} must be true or false")
    return header[key]


def _check_curves(card: Scorecard) -> None:
    rules = card.rules
    caps = len(rules.max_dets) if isinstance(rules, COCORules) else 1
    curves = max(len(card.keys), 1) * len(rules.area_names) * len(rules.iou_thresholds) * caps
    if curves > MAX_CURVES:
        raise ValueError(
            f"too large: classes x area ranges x IoU thresholds x caps is {curves:,}, "
            f"and the limit for a saved result is {MAX_CURVES:,}"
        )
