"""A picture of each class's precision-recall curve: what ``roc_output_path`` writes."""

from __future__ import annotations

from contextvars import ContextVar
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

from ...extras import require
from ...plots import roc
from ...result import Result
from ...scoring.scorecard import ClassKey, Scorecard
from ...scoring.setting import Setting
from ...storage.atomic import replacing, writable_folder
from ...storage.names import file_stems

# All classes of the result being drawn. mxnet-ssd's hook has no argument for them.
_keys_being_drawn: ContextVar[Sequence[ClassKey] | None] = ContextVar("keys_being_drawn", default=None)


class RocPictures:
    """Writes ``roc_<class>.png`` files into one folder, without pyplot and whatever the backend.

    ``aps`` and ``save_roc_graph`` are mxnet-ssd's hooks, which a subclass of the metric may override.
    """

    def __init__(
        self,
        folder: Path,
        aps: Callable[[Scorecard], np.ndarray] | None = None,
        save_roc_graph: Callable[..., None] | None = None,
    ) -> None:
        self._folder, self._aps, self._save_roc_graph = folder, aps, save_roc_graph

    @staticmethod
    def checked(folder: Any, argument: str = "roc_output_path") -> Path:
        require("matplotlib.figure", "plot", argument)
        return writable_folder(folder, argument)

    @staticmethod
    def last_step(folder: Path) -> None:
        """Each step's pictures replace the last."""

    def __call__(self, step: int, result: Result) -> None:
        card, setting = result._card, Setting.select(result._card)
        aps = setting.ap if self._aps is None else self._aps(card)
        before = _keys_being_drawn.set(card.keys)
        try:
            for place, class_id in enumerate(card.class_ids.tolist()):
                curve = setting.curve(place)
                if self._save_roc_graph is None:
                    self.write((), card.keys[place], curve.recall, curve.precision, aps[place])
                else:
                    self._save_roc_graph(
                        recall=curve.recall, prec=curve.precision, classkey=class_id, ap=aps[place]
                    )
        finally:
            _keys_being_drawn.reset(before)

    def write(self, keys: Sequence[ClassKey], key: ClassKey, recall: Any, precision: Any, ap: float) -> None:
        """Write the file of class ``key``. ``keys`` are the other classes, so that no two share a file."""
        figure = roc.roc_figure(key, recall, precision, ap)
        stems = file_stems(tuple(dict.fromkeys([*(_keys_being_drawn.get() or keys), key])))
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._folder / f"roc_{stems[key]}.png") as file:
            figure.savefig(file, format="png", dpi=100)
