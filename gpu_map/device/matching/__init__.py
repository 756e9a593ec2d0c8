"""From edges to matches. Rules name one of these."""

from __future__ import annotations

from typing import Callable

from ...records import Matches
from ..ops.graph import Task
from ..tables import MatchInput
from . import coco, voc

MATCHERS: dict[str, Callable[[MatchInput], Task[list[Matches]]]] = {"voc": voc.match, "coco": coco.match}
