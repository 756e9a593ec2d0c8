"""One chunk, from its rows on the device to its records on the host."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._compat.former_names import finder_for
from ..findings import Findings
from ..records import Detections, Matches, Objects, Records, concatenate, ranks_in_groups, rows_at, take_rows
from ..structures.boxes import CORNERS
from ..structures.rules import Rules
from .budget import Budget
from .intake.checks import check, finite_rows
from .intake.sampling import sample_of
from .matching.area_ranges import AreaRangeCodes
from .matching.diagnostics import nearest_objects
from .matching.lvis_filter import Keys, among, lvis_filter
from .matching.preparation import ground_truth, image_and_class, ranked_detections
from .ops.graph import Task, graph, together
from .ops.tensor import Tensor
from .ops.tensor import concatenate as concatenate_tensors
from .ops.transfer import fetch
from .tables import ChunkSide, MatchInput, RankedDetections, Rows


@dataclass(frozen=True)
class ChunkOptions:
    """What is the same for every chunk of an evaluation."""

    rules: Rules
    diagnostics: bool
    budget: Budget
    box_formats: tuple[str, str] = CORNERS  # of the labels and of the predictions
    sampled_images: int = 0


def match_chunk(
    preds: ChunkSide | None,
    labels: ChunkSide | None,
    image_ids: np.ndarray,
    has_ids: bool,
    options: ChunkOptions,
    sampled: np.ndarray,
    keys: Keys | None,
) -> Task[tuple[Records, Findings]]:
    """None stands for no rows. A chunk with a fault gives no records.

    ``sampled`` holds the arrivals of those of its first images that may give a sample. ``keys`` is for
    federated rules.
    """
    rules, empty = options.rules, Records.empty(options.rules, options.diagnostics)
    of_preds, of_labels = yield from check(preds, labels, rules)
    fault = min(filter(None, (of_labels.fault, of_preds.fault)), default=None)
    findings = Findings(of_preds.tally, of_labels.tally, fault)
    if fault is not None:
        return empty, findings
    if keys is not None:
        preds, labels = yield from lvis_filter(preds, labels, keys, rules)
    if preds is None and labels is None:
        return replace(empty, image_ids=image_ids, has_ids=has_ids), findings

    ranked, count = (None, 0) if preds is None else (yield from ranked_detections(preds, of_preds, rules))
    detections, objects, detection_columns, object_columns = yield from _prepare(
        ranked, labels and labels.rows, of_preds.all_finite, keys and keys.not_exhaustive, options
    )
    match_input = None
    if preds is not None and labels is not None:
        classes, most = (
            max(of_preds.highest_class, of_labels.highest_class) + 1,
            min(preds.most, rules.det_limit or count),
        )
        match_input = MatchInput(
            detections,
            objects,
            len(image_ids),
            classes,
            most,
            rules,
            options.budget,
            (preds.runs, labels.runs),
        )

    def tables() -> Task[tuple[Detections, Objects]]:
        truth = empty.objects if labels is None else _object_records(object_columns, labels.count, rules)
        yield  # The matcher's first step is short, and its second long.
        return empty.detections if preds is None else _detection_records(
            detection_columns, count, rules
        ), truth

    matches, (found, truth) = yield from together(_matches(match_input, empty.matches), tables())
    if options.diagnostics:
        nearest, overlaps = yield from nearest_objects(match_input, count)
        found = found._replace(nearest=nearest, overlaps=overlaps)
    records = Records(image_ids, found, truth, matches, has_ids)
    if match_input is not None and len(sampled):
        boxes = objects.geometry, detections.geometry
        samples = yield from sample_of(records, boxes, sampled, options.box_formats)
        findings = findings._replace(samples=samples)
    return records, findings


class _Columns(NamedTuple):
    """What the host needs of the detections or the objects."""

    groups: Tensor  # `image_and_class`
    range_codes: Tensor | None
    others: tuple[tuple[str, Tensor], ...]  # by their fields in the records

    def fetch(self, count: int, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Classes, images, the ranges that hold each, and the other columns."""
        groups, others = (
            fetch(self.groups, count),
            {name: fetch(column, count) for name, column in self.others},
        )
        ranges = AreaRangeCodes(rules).ranges
        in_range = (
            np.ones((count, 1), bool)
            if self.range_codes is None
            else rows_at(ranges, fetch(self.range_codes, count))
        )
        if "boxes" in others:
            boxes = others["boxes"] = others["boxes"].astype(np.float64)
            boxes[~np.isfinite(boxes).all(axis=1)] = np.nan
        return groups.astype(np.uint16), groups >> 16, in_range, others


@graph
def _prepare(
    ranked: RankedDetections | None,
    labels: Rows | None,
    all_finite: bool,
    not_exhaustive: Tensor | None,
    options: ChunkOptions,
) -> tuple[Any, ...]:
    """The detections and objects for the matcher, and then the columns of each for the host.

    Unmatched detections of the ``not_exhaustive`` images and classes are no false positives.
    """
    rules, similarity, range_codes = options.rules, options.rules.similarity(), AreaRangeCodes(options.rules)
    objects = found = truth = None
    if labels is not None:
        objects = ground_truth(labels, rules)
        details = _object_details(labels, rules) if options.diagnostics else ()
        truth = _Columns(image_and_class(objects), objects.range_codes.astype(range_codes.dtype), details)
    if ranked is not None:
        boxes = similarity.boxes(ranked.geometry)
        if not all_finite:
            ranked = ranked._replace(
                geometry=similarity.blanked(ranked.geometry, finite_rows(ranked.geometry))
            )
        areas = similarity.areas(ranked.geometry)
        sizes = (
            range_codes.of(areas)
            if not_exhaustive is None
            else range_codes.of(areas) * (1 - among(image_and_class(ranked), not_exhaustive))
        )
        details = (("boxes", boxes), ("areas", areas)) if options.diagnostics else ()
        found = _Columns(
            image_and_class(ranked),
            sizes.astype(range_codes.dtype) if rules.area_ranges else None,
            (("scores", ranked.scores), *details),
        )
    return ranked, objects, found, truth


def _object_details(labels: Rows, rules: Rules) -> tuple[tuple[str, Tensor], ...]:
    """All that it takes to match them again."""
    own = rules.similarity().areas(labels.geometry)
    stored = own if labels.areas is None else labels.areas.astype(np.float64)
    flagged = labels.images < 0 if labels.flags is None else labels.flags > 0
    areas = concatenate_tensors([stored.reshape(1, -1), own.reshape(1, -1)]).T  # (G, 2)
    return (
        ("boxes", rules.similarity().boxes(labels.geometry)),
        ("flagged", flagged.astype(np.uint8)),
        ("areas", areas),
    )


def _object_records(columns: _Columns, count: int, rules: Rules) -> Objects:
    classes, images, counted, others = columns.fetch(count, rules)
    if "flagged" in others:
        others["flagged"] = others["flagged"].view(bool)
    return Objects(classes, images, counted, **others)


def _detection_records(columns: _Columns, count: int, rules: Rules) -> Detections:
    classes, images, in_range, others = columns.fetch(count, rules)
    ranks = None if rules.det_limit is None else ranks_in_groups(classes, images)
    return Detections(classes, images=images, in_range=in_range, ranks=ranks, **others)


def _matches(match_input: MatchInput | None, none: Matches) -> Task[Matches]:
    if match_input is None:
        return none
    matches = concatenate([none, *(yield from match_input.rules.match(match_input))])
    return take_rows(matches, np.argsort(matches.detections << 32 | matches.objects, kind="stable"))


__getattr__ = finder_for(__name__)
