"""All that looks wrong in an evaluation's input, each with its cause, its evidence and its fix."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..evidence import Evidence
from ..structures.rules import Rules
from . import labels
from .hypotheses import Fix, Hypothesis, evidence_alone, unchanged
from .rotation import RowShapes, labels_without_area, rotated_rows
from .sample import Sample
from .search import Improvement, better_hypothesis
from .trials import typical_errors


class Diagnosis(NamedTuple):
    """One thing that looks wrong in the input, which makes one warning."""

    kind: str  # A metric warns of each kind once, and its pickle holds these words.
    hypothesis: Hypothesis
    evidence: str = ""

    def adds_to(self, warned: set[str]) -> bool:
        """Whether it is news after warnings of these kinds. Two kinds include the evidence on odd labels."""
        return self.kind != "odd labels" or not warned & {"labels", "hits"}

    def for_annotations(self) -> Diagnosis:
        """For labels that come from a data set's COCO annotations, which ``box_format`` does not reach."""
        if self.hypothesis.correct_gts is unchanged or "box_format" not in self.hypothesis.options:
            return self
        others = [fix for fix in self.hypothesis.fixes if "box_format" not in fix.options]
        det_format = self.hypothesis.options["box_format"][1]
        by_hand = f"write each annotation's bbox as x, y, width, height, and pass box_format={det_format!r}"
        return self._replace(hypothesis=self.hypothesis._replace(fixes=(Fix({}, by_hand), *others)))

    def for_corners_only(self) -> Diagnosis:
        """For a metric that takes no ``box_format`` at all, and has its labels from COCO annotations."""
        if "box_format" not in self.hypothesis.options:
            return self
        fixes = [fix for fix in self.hypothesis.fixes if "box_format" not in fix.options]
        gt_format, det_format = self.hypothesis.options["box_format"]
        if det_format != "xyxy":
            fixes.append(Fix({}, f"turn the predicted boxes from {det_format} into corners (xyxy)"))
        if self.hypothesis.correct_gts is not unchanged:
            fixes.append(Fix({}, f"turn each annotation's bbox from {gt_format} into x, y, width, height"))
        return self._replace(hypothesis=self.hypothesis._replace(fixes=tuple(fixes)))

    def in_words(self, gain: str = "", of_files: bool = False) -> str:
        """The warning. ``gain``, a sentence on the mAP once corrected, replaces the sample's evidence."""
        sentences = [self.hypothesis.cause, gain or self.evidence]
        if self.hypothesis.fixes:
            steps = [_fix_in_words(fix, of_files) for fix in self.hypothesis.fixes]
            sentences.append(f"To fix it, {', and '.join(steps)}.")
        return " ".join(filter(None, sentences))


def diagnose(
    evidence: Evidence, rules: Rules, sample: Sample | None, shapes: RowShapes | None = None
) -> list[Diagnosis]:
    """A diagnosis for each cause, however many signs it leaves."""
    swapped = labels.exchanged(evidence.labels)
    if swapped is not None:
        return [Diagnosis("reading", swapped)]
    with np.errstate(all="ignore"):  # A diverged network's boxes are welcome.
        misread = _misread(evidence, rules, sample)
        explained = misread is not None and misread.hypothesis.correct_gts is not unchanged
        impossible = None
        if rules.kind.has_corners:
            impossible = labels_without_area(evidence.labels)
        elif rules.kind.has_pixels:
            impossible = None if rules.drops_zero_areas else labels.empty_masks(evidence.labels)
        elif not explained:
            impossible = labels.impossible_boxes(evidence.labels, sample if rules.kind.is_box else None)
    diagnoses = [] if misread is None else [misread]
    if impossible is not None and misread is not None and not (impossible.fixes or misread.hypothesis.fixes):
        # Both may have one cause, which is not known.
        diagnoses = [Diagnosis("hits", evidence_alone(f"{impossible.cause} {misread.hypothesis.cause}"))]
    elif impossible is not None:
        diagnoses.append(Diagnosis("labels" if impossible.fixes else "odd labels", impossible))
    rotated = rotated_rows(shapes, evidence.labels) if shapes is not None and rules.kind.is_box else None
    if rotated is not None:
        diagnoses.insert(0, Diagnosis("rotated", rotated))
    for kind, hypothesis in labels.wrong_sizes(evidence.labels, rules):
        if kind != "units" or evidence.preds.units != "in pixels":
            diagnoses.append(Diagnosis(kind, hypothesis))
    return diagnoses


def _misread(evidence: Evidence, rules: Rules, sample: Sample | None) -> Diagnosis | None:
    improvement = None if sample is None else better_hypothesis(sample, rules.kind.is_box)
    det_units = evidence.preds.units
    gt_units = evidence.labels.units
    says_more = (
        improvement is not None
        and improvement.is_certain
        and bool(improvement.hypothesis.options.keys() - {"scale"})
    )
    if det_units and gt_units and det_units != gt_units and not says_more:
        can_scale = det_units == "normalised" and sample is not None and sample.sizes is not None
        cause = f"The predicted boxes look {det_units} but the labels look {gt_units}, so little can match."
        fix = Fix({"detection_size": (1, 1)} if can_scale else {}, "scale one side by the image size")
        return Diagnosis("reading", Hypothesis(cause, (fix,), correct_dets=None))
    if sample is None or improvement is None:
        return None
    counts = (
        f"Of a sample of {improvement.num_dets:,} confident detections, {improvement.tps_as_read:,} match an "
        "object"
    )
    if improvement.is_certain:
        return Diagnosis(
            "reading", improvement.hypothesis, f"{counts}; corrected, {improvement.num_tps:,} would."
        )
    # A kind of its own, so that a larger sample can still name the cause.
    return Diagnosis("hits", evidence_alone(f"{counts}. {_what_is_known(sample, improvement)}"))


def _what_is_known(sample: Sample, improvement: Improvement) -> str:
    sentences = [
        f"With the input read in another way {improvement.num_tps:,} would, but no one way is clearly right."
    ]
    if improvement.on_objects_as_read >= 2 * max(improvement.tps_as_read, 1):
        sentences.append(f"{improvement.on_objects_as_read:,} lie on an object of some class.")
    errors = typical_errors(sample, least_iou=0.1)
    if errors is not None and errors.are_systematic:
        x, y, log_width, log_height = errors.medians
        sentences.append(
            f"Those that overlap an object of their class typically have {np.exp(log_width):.2f} of its "
            f"width and {np.exp(log_height):.2f} of its height, and their centres are off by "
            f"{x:+.0%} of its width and {y:+.0%} of its height."
        )
    sentences.append("Draw one image's labels and detections to see why.")
    return " ".join(sentences)


def _fix_in_words(fix: Fix, of_files: bool) -> str:
    if fix.options and (of_files or not fix.by_hand):
        return "pass " + " and ".join(_spelt(name, value, of_files) for name, value in fix.options.items())
    return fix.by_hand


def _spelt(option: str, value: Any, with_flag: bool) -> str:
    """An option as it is typed in Python, and on the command line.

    >>> _spelt("detection_size", (512, 416), with_flag=True)
    'detection_size=(512, 416) (--detection-size 512x416)'
    """
    flag = f"--{option.replace('_', '-')}"
    if value is ...:
        return f"the detector's class names, in its order, as {option} ({flag})"
    parts = ["" if part is None else str(part) for part in (value if isinstance(value, tuple) else [value])]
    typed = ("x" if option == "detection_size" else ",").join(parts)
    return f"{option}={value!r} ({flag} {typed})" if with_flag else f"{option}={value!r}"
