"""Poses in files that nothing can match, or that disagree with their own boxes or images."""

from __future__ import annotations

import numpy as np

from ..arguments import shown
from ..exceptions import InputWarning, warn
from ..readers.annotations import Annotations
from ..readers.formats.coco_entries import Entries
from ..readers.odd_rows import described, is_to_be_found, own_corners, warn_of_many_rows, warn_of_rows

# How far a sound point may lie outside, as a share of the width or the height.
_BOX_MARGIN = 0.5
_IMAGE_MARGIN = 0.1


def require_one_skeleton(entries: Entries, listed: list[object]) -> None:
    """Refuse categories that each have their own number of points, which no sigmas would fit."""
    lengths: dict[str, set[int]] = {}  # by category
    for entry, points in zip(entries.entries, listed):
        if isinstance(points, list) and points:
            lengths.setdefault(shown(entry["category_id"]), set()).add(len(points) // 3)
    if any(len(own) > 1 for own in lengths.values()):
        return
    categories = {min(own): category for category, own in lengths.items()}  # by the number of points
    if len(categories) > 1:
        (count, category), (other_count, other), *_ = categories.items()
        raise ValueError(
            f"{entries.source}: its categories have different skeletons: {count} points in category "
            f"{category}, and {other_count} in category {other}. One list of sigmas serves all, so put each "
            "skeleton's categories in files of their own."
        )


def are_finite(points: np.ndarray) -> np.ndarray:
    """(G,) for points (G, K, 3). One that is not labelled may hold anything."""
    return (np.isfinite(points).all(axis=2) | (points[:, :, 2] == 0)).all(axis=1)


def check_counts(entries: Entries, points: np.ndarray) -> None:
    """pycocotools goes by ``num_keypoints``, and the engine by the points (G, K, 3) themselves."""
    said_to_have_none = np.array([entry.get("num_keypoints") == 0 for entry in entries.entries], bool)
    is_odd = said_to_have_none & (points[:, :, 2] > 0).any(axis=1)
    if is_odd.any():
        fault = "have labelled points, and so count, though pycocotools ignores them for a num_keypoints of 0"
        fix = "correct num_keypoints, or give their points a third number of 0 to have them ignored"
        warn(described("objects", is_odd, entries.locate, "num_keypoints", fault, fix), InputWarning)


def check_labels(gts: Annotations) -> None:
    """An object without labelled points is ignored. That is seldom meant if it has points, or if none has."""
    has_labels = _has_labels(gts)  # (G,)
    has_points = (np.nan_to_num(gts.geometry[:, :, :2]) > 0).any(axis=(1, 2))
    warn_of_rows(
        gts,
        is_to_be_found(gts) & ~has_labels & (has_points | ~has_labels.any()),
        "keypoints",
        "have no labelled point, so they are ignored",
        "give each point that is annotated a third number of 1 or 2",
    )


def check_positions(side: Annotations, image_sizes: np.ndarray) -> None:
    """``image_sizes`` (n, 2) is the width and height of each row's image, or NaN."""
    points = side.geometry[:, :, :2]  # (n, K, 2)
    # A network's third number may be anything, and a point that it did not find is left at 0, 0.
    is_placed = side.geometry[:, :, 2] > 0 if side.scores is None else (points != 0).any(axis=2)  # (n, K)
    image_corners = np.hstack([np.zeros_like(image_sizes), image_sizes])  # (n, 4)
    is_astray = _lie_outside(points, own_corners(side), _BOX_MARGIN)
    is_astray |= _lie_outside(points, image_corners, _IMAGE_MARGIN)
    warn_of_many_rows(
        side,
        (is_astray & is_placed).sum(axis=1) > is_placed.sum(axis=1) / 2,
        is_placed.any(axis=1),
        "keypoints",
        "have most of their points far outside their own bbox or their image",
        "scale the points to the image's own size in pixels, and write x before y",
    )


def check_areas(gts: Annotations, areas: np.ndarray, is_guessed: np.ndarray) -> None:
    """OKS divides by ``areas`` (G,). Those in ``is_guessed`` are the boxes', for want of any others."""
    counts = is_to_be_found(gts) & _has_labels(gts)  # (G,)
    has_box = (gts.boxes[:, 2:] != 0).all(axis=1)
    from_box = "area_from_box=0.53 (--area-from-box 0.53)"
    warn_of_rows(
        gts,
        counts & (areas <= 0) & ~has_box,
        "box",
        "have neither an area nor a bbox with one, so nothing can match them: OKS divides by the area",
        "give each an area, or a bbox round its points",
    )
    warn_of_rows(
        gts,
        counts & (areas <= 0) & has_box & ~is_guessed,
        "area",
        "have an area of 0, so nothing can match them: OKS divides by it",
        f"store their areas, or pass {from_box} to take that share of the box, as CrowdPose does",
    )
    warn_of_rows(
        gts,
        counts & (areas > 0) & is_guessed,
        "area",
        "have no area, so OKS takes the whole box's. CrowdPose and MMPose take 0.53 of it, and get lower APs",
        f"store their areas, or pass {from_box}, or 1 for the whole box",
    )


def _has_labels(gts: Annotations) -> np.ndarray:
    return (gts.geometry[:, :, 2] > 0).any(axis=1)


def _lie_outside(points: np.ndarray, corners: np.ndarray, margin: float) -> np.ndarray:
    """(n, K) for points (n, K, 2) and corners (n, 4). Nothing lies outside NaN."""
    low, high = corners[:, None, :2], corners[:, None, 2:]  # (n, 1, 2)
    with np.errstate(all="ignore"):
        reach = margin * (high - low)
        return ((points < low - reach) | (points > high + reach)).any(axis=2)
