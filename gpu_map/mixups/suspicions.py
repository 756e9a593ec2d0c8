"""All that looks mixed up in an evaluation, each with its cause, its evidence and its remedy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..findings import Findings
from ..protocol import Rules
from . import labels
from .readings import Reading, unchanged
from .sample import Sample
from .search import better_reading


class Suspicion(NamedTuple):
    kind: str
    reading: Reading
    evidence: str = ""

    def in_words(self, figures: str = "", of_files: bool = False) -> str:
        """``figures`` is a sentence on what the other reading scores."""
        options, remedy = self.reading.options, self.reading.by_hand
        if options and (of_files or not remedy):
            remedy = f"pass {' and '.join(_spelt(*option, of_files) for option in options.items())}"
        elif "box_format" in options:
            remedy = f"pass {_spelt('box_format', options['box_format'], of_files)}, and {remedy}"
        return " ".join(
            filter(None, (self.reading.cause, figures or self.evidence, f"To mend it, {remedy}."))
        )


def suspicions(findings: Findings, rules: Rules, sample: Sample | None) -> list[Suspicion]:
    """One for each cause, however many signs it leaves."""
    swapped = labels.exchanged(findings.labels)
    if swapped is not None:
        return [Suspicion("reading", swapped)]
    with np.errstate(all="ignore"):  # A diverged network's boxes are welcome.
        misread = _misread(findings, rules, sample)
        explained = misread is not None and misread.reading.truth is not unchanged
        impossible = (
            None
            if explained
            else labels.impossible_boxes(findings.labels, sample if rules.iou_type == "bbox" else None)
        )
    found = [misread, impossible and Suspicion("labels", impossible)]
    for kind, reading in labels.wrong_sizes(findings.labels, rules):
        if kind != "units" or findings.preds.units != "in pixels":
            found.append(Suspicion(kind, reading))
    return [suspicion for suspicion in found if suspicion is not None]


def _misread(findings: Findings, rules: Rules, sample: Sample | None) -> Suspicion | None:
    better = None if sample is None else better_reading(sample, rules.iou_type == "bbox")
    ours, theirs = findings.preds.units, findings.labels.units
    if ours and theirs and ours != theirs and not (better and better.reading.options.keys() - {"scale"}):
        can_scale = ours == "normalised" and sample is not None and sample.sizes is not None
        cause = f"The predicted boxes look {ours} but the labels look {theirs}, so little can match."
        options = {"detection_size": (1, 1)} if can_scale else {}
        return Suspicion("reading", Reading(cause, options, "scale one side by the image size", found=None))
    if better is None:
        return None
    evidence = (
        f"Of a sample of {better.detections:,} confident detections, {better.hits_as_read:,} hit an object; "
        f"put right, {better.hits:,} would."
    )
    return Suspicion("reading", better.reading, evidence)


def _spelt(option: str, value: Any, with_flag: bool) -> str:
    """
    >>> _spelt("detection_size", (512, 416), with_flag=True)
    'detection_size=(512, 416) (--detection-size 512x416)'
    """
    flag = f"--{option.replace('_', '-')}"
    if value is ...:
        return f"the detector's class names, in its order, as {option} ({flag})"
    parts = ["" if part is None else str(part) for part in (value if isinstance(value, tuple) else [value])]
    typed = ("x" if option == "detection_size" else ",").join(parts)
    return f"{option}={value!r}" + f" ({flag} {typed})" * with_flag
