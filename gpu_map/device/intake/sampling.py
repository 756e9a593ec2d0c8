"""A few boxes of the first images, taken to the host for the input checks."""

from __future__ import annotations

import numpy as np

from ...checks.sample import best_rows, first_images
from ...evidence import Boxes
from ...records import Records
from ...structures.boxes import CORNERS, from_corners
from ..ops.graph import Task, graph
from ..ops.tensor import Tensor
from ..ops.transfer import fetch, padded
from ..tables import MatchInput

SAMPLED_IMAGES = 128
_SAMPLED_OBJECTS = 1024
# Where so many of the objects were found, the input was read rightly.
_GOOD_RECALL = 0.9
# A score in the last column leaves far fewer found than this.
_POOR_RECALL = 0.3
# The most detections whose boxes are fetched to rank them by their last number.
_RERANKED_DETS = 2**14


def sample_of(
    records: Records, match_input: MatchInput, arrivals: np.ndarray, box_formats: tuple[str, str]
) -> Task[tuple[tuple[Boxes, Boxes], ...]]:
    """Some objects and detections, or nothing if all is well. ``arrivals`` number the first images."""
    gts, dets = records.objects, records.detections
    recall = np.count_nonzero(np.bincount(records.matches.objects)) / len(gts.images)
    # Corners that are read as sizes on both sides still match each other.
    if recall >= _GOOD_RECALL and box_formats == CORNERS:
        return ()
    stop = first_images(gts.images, len(arrivals), _SAMPLED_OBJECTS)
    gt_rows = np.flatnonzero(gts.images < stop)
    det_rows = np.flatnonzero(dets.images < stop)
    best = det_rows[best_rows(gts.images, dets.images[det_rows], dets.scores[det_rows])]
    if not len(best):
        return ()
    if recall < _POOR_RECALL:
        reranked_stop = first_images(dets.images, stop, _RERANKED_DETS)
        det_rows = np.union1d(best, np.flatnonzero(dets.images < reranked_stop))
    else:
        det_rows = best

    geometry = match_input.gts.geometry, match_input.dets.geometry
    taken = yield from _take(geometry, (padded(gt_rows.astype(np.int32)), padded(det_rows.astype(np.int32))))
    gt_corners = fetch(taken[0], len(gt_rows)).astype(float)
    det_corners = fetch(taken[1], len(det_rows)).astype(float)
    sampled_gts = Boxes(arrivals[gts.images[gt_rows]], gts.classes[gt_rows].astype(int), gt_corners)
    sampled_dets = Boxes(
        arrivals[dets.images[det_rows]],
        dets.classes[det_rows].astype(int),
        det_corners,
        dets.scores[det_rows].astype(float),
    )
    if recall < _POOR_RECALL:
        with np.errstate(all="ignore"):
            last_numbers = from_corners(list(det_corners.T), box_formats[1])[3]
        kept = np.isin(det_rows, best)
        kept[best_rows(gts.images, dets.images[det_rows], last_numbers)] = True
        sampled_dets = sampled_dets.take(kept)
    return ((sampled_gts, sampled_dets),)


@graph
def _take(boxes: tuple[Tensor, ...], rows: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(table.take(own).columns(0, 4) for table, own in zip(boxes, rows))
