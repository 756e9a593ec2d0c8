"""A run's folder: for each step, a saved result and its figures. docs/history.md has the format."""

from __future__ import annotations

import json
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from ..scoring.scorecard import ClassKey, Scorecard
from ..scoring.summary import statistics
from . import saved
from .atomic import replacing
from .schema import rules_as_json

FORMAT, VERSION = "gpu_map figures", 1

_NAME = re.compile(r"step-(\d{6}|[1-9]\d{6,})\.(json|npz)")


class Figures(NamedTuple):
    """What is known of a step without loading its records."""

    heading: str
    terms: int  # `terms_of` its result
    num_images: int
    stats: dict[str, float]  # "mAP", then the rules' summary
    ap: dict[ClassKey, float]
    class_ids: dict[ClassKey, int]
    has_records: bool = True

    @classmethod
    def of(cls, card: Scorecard) -> Figures:
        stats = {"mAP": card.mean_ap, **{line.key: value for line, value in statistics(card).items()}}
        ap, ids = (dict(zip(card.keys, column.tolist())) for column in (card.ap, card.class_ids))
        return cls(card.heading, cls.terms_of(card), card.records.num_images, stats, ap, ids)

    @staticmethod
    def terms_of(card: Scorecard) -> int:
        """A checksum of what must be the same for figures to be compared."""
        terms = (
            rules_as_json(card.rules),
            card.class_names,
            card.cut.class_ids,
            card.cut.min_score,
            card.cut.max_dets,
        )
        return zlib.crc32(json.dumps(terms).encode())


def records_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:06}.npz"


def steps_in(folder: Path) -> list[int]:
    names = (_NAME.fullmatch(path.name) for path in folder.iterdir()) if folder.exists() else ()
    return sorted({int(name[1]) for name in names if name})


def write_step(folder: Path, step: int, card: Scorecard) -> None:
    """The records come first. If nothing follows them, `read_figures` works the figures out again."""
    saved.save(card, records_path(folder, step))
    _write_figures(records_path(folder, step), Figures.of(card))


def drop_records(folder: Path, step: int, figures: Figures) -> None:
    _write_figures(records_path(folder, step), figures)  # They may have been missing, or out of date.
    records_path(folder, step).unlink()


def read_figures(folder: Path, step: int) -> Figures:
    path = records_path(folder, step)
    checksum = _checksum(path)
    if path.with_suffix(".json").exists():
        figures, of_records = _parse(path.with_suffix(".json"))
        if checksum in (None, of_records):
            return figures._replace(has_records=checksum is not None)
    try:
        return Figures.of(saved.load(path))
    except FileNotFoundError:  # A writer has just dropped the records, after bringing the figures up to date.
        return _parse(path.with_suffix(".json"))[0]._replace(has_records=False)


def _checksum(path: Path) -> int | None:
    """Of a saved result, from the list of its members alone; None if there is no such file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return zlib.crc32(str([member.CRC for member in archive.infolist()]).encode())
    except FileNotFoundError:
        return None
    except zipfile.BadZipFile as error:
        raise ValueError(
            f"{path}: truncated or damaged ({error}). Delete it to keep the step's figures."
        ) from None


def _write_figures(path: Path, figures: Figures) -> None:
    content = {
        "format": FORMAT,
        "version": VERSION,
        "records": _checksum(path),
        "heading": figures.heading,
        "terms": figures.terms,
        "num_images": figures.num_images,
        "stats": {key: _or_none(value) for key, value in figures.stats.items()},
        "classes": [[key, figures.class_ids[key], _or_none(ap)] for key, ap in figures.ap.items()],
    }
    with replacing(path.with_suffix(".json")) as file:
        file.write(json.dumps(content, allow_nan=False).encode())


def _parse(path: Path) -> tuple[Figures, Any]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT or content["version"] > VERSION:
            raise ValueError(f"it is not in version {VERSION} of their format, so try a newer gpu_map")
        stats = {
            "mAP": _or_nan(content["stats"]["mAP"]),
            **{key: _or_nan(v) for key, v in content["stats"].items()},
        }
        ap = {key: _or_nan(value) for key, _, value in content["classes"]}
        ids = {key: int(class_id) for key, class_id, _ in content["classes"]}
        return Figures(
            str(content["heading"]), int(content["terms"]), int(content["num_images"]), stats, ap, ids
        ), content["records"]
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path}: does not hold a step's figures ({type(error).__name__}: {error})"
        ) from None


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else value


def _or_nan(value: Any) -> float:
    return math.nan if value is None else float(value)
