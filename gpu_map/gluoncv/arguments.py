"""What GluonCV's COCO metrics take through ``*args`` and ``**kwargs``, and never read."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

# The scripts make one call for VOC's metric and COCO's, so COCO's gets these although it has a data set.
_GROUND_TRUTH = ("gt_bboxes", "gt_labels", "gt_difficults")


def require_only_ground_truth(args: Sequence[Any], kwargs: Mapping[str, Any], ids_keyword: str) -> None:
    """Anything else would be dropped."""
    for name in kwargs:
        if name not in _GROUND_TRUTH:
            raise TypeError(
                f"update() got an unexpected keyword argument {name!r}. Image ids go in {ids_keyword}."
            )
    lacks_labels = len(args) == 1 and "gt_labels" not in kwargs
    if lacks_labels or len(args) > len(_GROUND_TRUTH):
        raise TypeError(
            f"only {', '.join(_GROUND_TRUTH)} may follow the arguments of update(), but it got {len(args)} "
            f"more. Image ids go in {ids_keyword}."
        )
