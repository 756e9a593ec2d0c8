"""The attributes and hooks that code written for mxnet-ssd, and for GluonCV's copy of it, relies on."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..arguments import checked_class_names
from ..records import TRUE_POSITIVE
from ..scoring.precision import curve_ap
from ..scoring.scorecard import Scorecard
from ..scoring.setting import Setting
from ..structures.rules import Rules
from .base import DetectionMetric
from .outputs.publisher import Output
from .outputs.roc import RocPictures
from .outputs.tensorboard import TensorBoardLog

_FALSE_POSITIVE = 2


class RocGraphHook(DetectionMetric):
    """Draws each picture through `save_roc_graph`, which subclasses override."""

    roc_output_path: Any
    _live_options = (*DetectionMetric._live_options, "roc_output_path")

    def save_roc_graph(
        self, recall: Any = None, prec: Any = None, classkey: int = 1, path: Any = None, ap: Any = None
    ) -> None:
        """Write ``roc_<class>.png`` into ``path`` for the class with id ``classkey``."""
        names = self._evaluator.class_names or ()
        key = names[classkey] if 0 <= classkey < len(names) else int(classkey)
        folder = RocPictures.checked(self.roc_output_path if path is None else path, "path")
        RocPictures(folder).write(names, key, recall, prec, np.nan if ap is None else ap)

    def _outputs(self) -> dict[str, Output]:
        outputs, path = super()._outputs(), self.roc_output_path
        outputs.pop("roc_output_path", None)
        if path is not None:  # Scripts change it between epochs.
            aps = self._reported_aps if isinstance(self, CurveHooks) else None
            outputs["roc_output_path"] = RocPictures(path, aps, partial(self.save_roc_graph, path=path))
        return outputs


class CurveHooks(DetectionMetric):
    """Each class's counts and records, and an AP that a subclass may work out in its own way."""

    def __init__(self, rules: Rules, class_names: Any, options: dict[str, Any], name: str) -> None:
        names = checked_class_names(class_names)
        self.num = None if names is None else len(names) + 1
        super().__init__(rules, class_names, options, name)

    @property
    def counts(self) -> dict[int, int]:
        """For each class id that was seen, the objects that count toward recall."""
        card = self._evaluator.scorecard(window=True)
        return {int(card.class_ids[place]): int(card.gt_counts[place, 0]) for place in _seen(card)}

    @property
    def records(self) -> dict[int, np.ndarray]:
        """For each class id that was seen, rows of a score and 1 for a true or 2 for a false positive."""
        setting = Setting.select(self._evaluator.scorecard(window=True))
        card, records = setting.card, {}
        for place in _seen(card):
            rows = setting.counted_rows(place)
            outcomes = np.where(setting.true_positives[rows], TRUE_POSITIVE, _FALSE_POSITIVE)
            records[int(card.class_ids[place])] = np.stack(
                [card.records.detections.scores[rows], outcomes], 1
            )
        return records

    def _update(self) -> None:
        """Bring `sum_metric` and `num_inst` up to date, which reading them does too."""
        self._values(window=True)

    def _average_precision(self, rec: np.ndarray, prec: np.ndarray) -> float:
        """One class's AP from its whole curve. Override this to change what `get` reports."""
        return curve_ap(np.asarray(rec), np.asarray(prec), self._evaluator.rules.recall_grid)

    def _class_aps(self, card: Scorecard) -> np.ndarray:
        if getattr(self._average_precision, "__func__", None) is CurveHooks._average_precision:
            return card.ap
        setting, aps = Setting.select(card), card.ap.copy()
        for place in np.flatnonzero(~np.isnan(aps)).tolist():
            curve = setting.curve(place)
            aps[place] = self._average_precision(curve.recall.copy(), curve.precision.copy())
        return aps

    def _outputs(self) -> dict[str, Output]:
        outputs, places = super()._outputs(), self._publisher.places
        for name, kind in (("roc_output_path", RocPictures), ("tensorboard_path", TensorBoardLog)):
            if name in places:
                outputs[name] = kind(places[name], self._reported_aps)
        return outputs


def _seen(card: Scorecard) -> list[int]:
    """The places of the classes that have a detection or an object."""
    objects = np.bincount(card.gt_class_indices, minlength=len(card.keys))
    return np.flatnonzero(objects + np.diff(card.class_starts)).tolist()
