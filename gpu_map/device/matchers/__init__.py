"""From edges to matches. Rules name one of these."""

from __future__ import annotations

from typing import Callable

from ...records import Matches
from ..scene import Scene
from ..steps import Steps
from . import coco, voc

MATCHERS: dict[str, Callable[[Scene], Steps[list[Matches]]]] = {"voc": voc.match, "coco": coco.match}
