"""Masks on the host: COCO's polygons and run lengths, which pycocotools decodes, and arrays of pixels.

A mask's *run bounds* are the pixels, counted down each column in turn, at which its runs start and stop.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import numpy as np

from ..arguments import shown
from ..extras import require

MAX_PIXELS = 2**28
STATS_WIDTH = 7  # four corners, the number of pixels, the first run and the number of runs
# pycocotools walks along a polygon's sides, however far they lead.
_FARTHEST = 2**17
# Its parser stops only at a letter that ends a number.
_PACKED_COUNTS = re.compile(rb"(?:[P-o]{0,6}[0-O])*")

RLE = dict  # with "size" and compressed "counts", and its run bounds as "run_bounds" once they are known


@lru_cache(maxsize=None)
def pycocotools() -> Any:
    return require("pycocotools.mask", "masks", "Reading or writing COCO's masks")


def encoded(segmentation: Any, size: tuple[float, float]) -> RLE:
    """An annotation's ``segmentation`` in an image of this width and height, which are NaN if unknown."""
    image = None if np.isnan(size[0]) else [int(size[1]), int(size[0])]
    if isinstance(segmentation, list):
        if image is None:
            raise ValueError("polygons need their image's width and height, and the ground truth has none")
        return _from_polygons(segmentation, *_checked_size(image))
    if not isinstance(segmentation, dict) or not {"size", "counts"} <= segmentation.keys():
        raise ValueError(
            f"must be a list of polygons, or have 'size' and 'counts'; got {shown(segmentation)}"
        )
    height, width = _checked_size(segmentation["size"])
    counts = segmentation["counts"]
    if image not in (None, [height, width]):
        raise ValueError(f"has the size {[height, width]}, but its image's height and width are {image}")
    if isinstance(counts, list):
        if not all(isinstance(n, int) and n >= 0 for n in counts) or sum(counts) != height * width:
            raise ValueError(f"its counts must be whole numbers that add up to its {height * width:,} pixels")
        return pycocotools().frPyObjects({"size": [height, width], "counts": counts}, height, width)
    counts = counts.encode("ascii", "replace") if isinstance(counts, str) else counts
    if not isinstance(counts, bytes) or not counts or not _PACKED_COUNTS.fullmatch(counts):
        raise ValueError(f"its counts are not COCO's compressed run lengths: {shown(counts)}")
    return {"size": [height, width], "counts": counts}


def decoded_run_bounds(mask: RLE) -> np.ndarray:
    """Only the columns that the mask's box spans are searched."""
    coco = pycocotools()
    height, width = mask["size"]
    left, _, columns, _ = coco.toBbox(mask).astype(int).tolist()
    pixels = coco.decode(mask).ravel("F")[left * height : (left + columns) * height]
    run_bounds = _changes(pixels) + left * height
    if np.sum(run_bounds[1::2] - run_bounds[::2]) != coco.area(mask):
        raise ValueError(f"its run lengths do not fit its size of {[height, width]}")
    return run_bounds.astype(np.int32)


def run_bounds_of(masks: np.ndarray) -> list[np.ndarray]:
    """For masks (n, H, W) of bytes. Rows that have any pixels are compared eight pixels at a time."""
    _, height, width = masks.shape
    is_whole = width % 8 == 0 and masks.flags.c_contiguous
    words = masks.view(np.uint64) if is_whole else masks
    filled = np.bitwise_or.reduce(words, axis=2) != 0  # (n, H)
    tops = filled.argmax(axis=1).tolist()
    bottoms = (height - filled[:, ::-1].argmax(axis=1)).tolist()
    by_mask = []
    for mask, top, bottom, any_filled in zip(masks, tops, bottoms, filled.any(axis=1).tolist()):
        bottom = bottom if any_filled else top
        band = np.zeros((bottom - top + 2, -(-width // 8) * 8), np.uint8)  # with a clear row on each side
        band[1:-1, :width] = mask[top:bottom]
        eights = band.view(np.uint64).ravel()
        row_length = band.shape[1] // 8
        changed = (eights[row_length:] != eights[:-row_length]).nonzero()[0]
        above, below = (eights[changed + shift].view(np.uint8) != 0 for shift in (0, row_length))
        pixels = (above != below).nonzero()[0]
        y, x = np.divmod(changed[pixels >> 3] * 8 + (pixels & 7), band.shape[1])
        run_bounds = np.sort(x * height + y + top)
        if bottom - top == height:  # Runs may go on into the next column.
            bounds, uses = np.unique(run_bounds, return_counts=True)
            run_bounds = bounds[uses == 1]
        by_mask.append(run_bounds)
    return by_mask


def from_run_bounds(run_bounds: np.ndarray, height: int, width: int) -> RLE:
    bounds = np.concatenate([[0], run_bounds, [height * width]])
    counts = (bounds[1:] - bounds[:-1]).tolist()
    counts = counts if counts[-1] else counts[:-1]
    return pycocotools().frPyObjects({"size": [height, width], "counts": counts}, height, width)


def _changes(pixels: np.ndarray) -> np.ndarray:
    padded = np.zeros(len(pixels) + 2, pixels.dtype)
    padded[1:-1] = pixels
    return np.flatnonzero(padded[1:] != padded[:-1])


def _checked_size(size: Any) -> tuple[int, int]:
    if not (
        isinstance(size, (list, tuple)) and len(size) == 2 and all(isinstance(n, int) and n > 0 for n in size)
    ):
        raise ValueError(f"its size must be a height and a width, got {shown(size)}")
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"its size {shown(size)} is above the limit of {MAX_PIXELS:,} pixels")
    return size[0], size[1]


def _from_polygons(polygons: list[Any], height: int, width: int) -> RLE:
    for polygon in polygons:
        try:
            points = np.array(polygon, np.float64)
        except (TypeError, ValueError, OverflowError):
            points = np.array(np.nan)
        if points.ndim != 1 or len(points) % 2 or not (np.abs(points) <= _FARTHEST).all():
            raise ValueError(
                f"a polygon must be x, y, x, y, ..., all within {_FARTHEST:,}; got {shown(polygon)}"
            )
    # Two points enclose nothing, and pycocotools would take them for a box.
    areas = [list(map(float, polygon)) for polygon in polygons if len(polygon) > 4]
    if not areas:
        return from_run_bounds(np.empty(0, int), height, width)
    return pycocotools().merge(pycocotools().frPyObjects(areas, height, width))


def stats_and_runs(masks: list[tuple[np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """The engine's `MaskStats` (n, 7) and runs (R, 2), from each mask's run bounds and height."""
    if not masks:
        return np.empty((0, STATS_WIDTH)), np.empty((0, 2), np.int32)
    # An empty mask gets one run, of no pixels.
    by_mask = [run_bounds if len(run_bounds) else np.zeros(2, int) for run_bounds, _ in masks]
    runs = np.concatenate(by_mask).astype(np.int32).reshape(-1, 2)  # (R, 2)
    num_runs = np.array([len(run_bounds) // 2 for run_bounds in by_mask])  # (n,)
    first_runs = np.cumsum(num_runs) - num_runs  # (n,)
    heights = np.repeat(np.array([height for _, height in masks], np.int32), num_runs)  # (R,)
    left, top = np.divmod(runs[:, 0], heights)  # (R,)
    right, bottom = np.divmod(runs[:, 1] - 1, heights)
    in_one_column = left == right
    top = np.where(in_one_column, top, 0)
    bottom = np.where(in_one_column, bottom + 1, heights)
    pixels = np.add.reduceat(runs[:, 1] - runs[:, 0], first_runs)  # (n,)
    x1, x2 = left[first_runs], right[first_runs + num_runs - 1] + 1
    y1, y2 = np.minimum.reduceat(top, first_runs), np.maximum.reduceat(bottom, first_runs)
    corners = np.where((pixels > 0)[:, None], np.column_stack([x1, y1, x2, y2]), 0)  # (n, 4)
    return np.column_stack([corners, pixels, first_runs, num_runs]), runs
