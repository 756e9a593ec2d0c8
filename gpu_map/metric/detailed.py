"""What the metrics for masks, keypoints and LVIS share."""

from __future__ import annotations

from os import PathLike
from typing import Any, Mapping, Sequence

from ..device.budget import DEFAULT_MEMORY_MB
from ..device.ops.mxnet_runtime import Context
from ..history import History
from ..structures.boxes import BoxFormat
from ..structures.rules import Rules
from .base import DetectionMetric


class DetailedMetric(DetectionMetric):
    """``own`` holds the arguments that the subclass's constructor names."""

    def __init__(
        self,
        rules: Rules,
        own: Mapping[str, Any],
        *,
        roc_output_path: str | PathLike | None = None,
        tensorboard_path: str | PathLike | None = None,
        num_images: int | None = None,
        ctx: Context | None = None,
        diagnostics: bool = False,
        memory_mb: float = DEFAULT_MEMORY_MB,
        name: str = "mAP",
        history: History | str | PathLike | None = None,
        step: int | None = None,
        box_format: BoxFormat = "xyxy",
        image_ids: Sequence[int] | Sequence[str] | None = None,
    ) -> None:
        given = {
            key: value for key, value in locals().items() if key not in ("self", "rules", "own", "__class__")
        }
        self.class_names = own.get("class_names")
        super().__init__(rules, self.class_names, {**own, **given}, name)


def shards(**arguments: Any) -> list[Sequence[Any]]:
    """The arguments for each device. All came as arrays, or all as lists of them."""
    lists = [value if isinstance(value, (list, tuple)) else [value] for value in arguments.values()]
    if len(set(map(len, lists))) > 1:
        counts = ", ".join(str(len(some)) for some in lists)
        raise ValueError(f"{', '.join(arguments)} must each hold one array for each device, got {counts}")
    return list(zip(*lists))
