"""The state that pickles of formats 1 and 2 hold for `Rules`."""

from __future__ import annotations

from typing import Any

from ..structures.kind import KINDS


def upgraded_rules(state: dict[str, Any]) -> dict[str, Any]:
    """Format 2 named the kind and kept its options among the protocol's. Format 1 knew only boxes."""
    state = dict(state)
    kind = KINDS[state.pop("iou_type", "bbox")]
    options = {name: state.pop(name) for name in kind.option_names()}
    return {**state, "kind": kind.of(**options)}
