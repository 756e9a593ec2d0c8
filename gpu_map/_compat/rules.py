"""The attributes that released `Rules` had, and the state that their pickles hold."""

from __future__ import annotations

from typing import Any

from ..structures.kind import KINDS


class ReleasedRules:
    """Nothing inside the package reads these."""

    @property
    def cap(self: Any) -> int | None:
        return self.det_limit

    @property
    def has_crowds(self: Any) -> bool:
        return self.ignored_gts_are_reusable

    @property
    def is_federated(self: Any) -> bool:
        return self.needs_class_lists

    @property
    def ignores_flagged(self: Any) -> bool:
        return self.ignores_crowd_or_difficult

    @property
    def matcher(self: Any) -> str:
        return "coco" if self.max_dets else "voc"

    @property
    def sigmas(self: Any) -> tuple[float, ...] | None:
        return self.kind.options().get("sigmas")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Format 2 named the kind and kept its options among the protocol's. Format 1 knew only boxes."""
        state = dict(state)
        kind = KINDS[state.pop("iou_type", "bbox")]
        options = {name: state.pop(name) for name in kind.option_names()}
        vars(self).update(state, kind=kind.of(**options))
