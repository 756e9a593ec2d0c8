"""What every metric class shares: MXNet's EvalMetric interface over one engine."""

from __future__ import annotations

import warnings
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from .device.evaluator import Evaluator
from .device.runtime import metrics
from .records import TRUE_POSITIVE
from .result import Result
from .scoring.matching import Matching
from .scoring.merging import merge_scorecards
from .scoring.precision import curve_ap, mean_of_defined
from .scoring.scorecard import Scorecard

_FALSE_POSITIVE = 2
# The metrics that these replace read such attributes on every call. Here a change would do nothing.
_FIXED_OPTIONS = ("ovp_thresh", "iou_thresh", "use_difficult", "class_names", "tensorboard_path")
_DERIVED = ("sum_metric", "num_inst", "records", "counts")


class DetectionMetric(metrics.EvalMetric):
    """An `EvalMetric` whose state is an `Evaluator`. ``config`` is what `get_config` hands back."""

    def __init__(
        self,
        evaluator: Evaluator,
        config: dict[str, Any],
        name: str,
        output_names: Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
    ) -> None:
        self._evaluator = evaluator
        super().__init__(name, output_names=output_names, label_names=label_names)
        if "_reported" not in vars(self):
            raise TypeError(f"{type(self).__name__}.reset must call super().reset(), or nothing is forgotten")
        self._kwargs, self._has_global_stats = config, True

    def reset(self) -> None:
        """Forget everything."""
        self._evaluator.reset()
        self._reported: dict[bool, tuple[Scorecard, list[float]]] = {}

    def reset_local(self) -> None:
        """Start afresh for `get`. `get_global` and `result` still cover everything since `reset`."""
        self._evaluator.begin_window()

    def get(self) -> tuple[Any, Any]:
        """``(name, mAP)``; with class names, a list of them and a list of their APs, the mean last."""
        return self._names_and_values(window=True)

    def get_global(self) -> tuple[Any, Any]:
        """As `get`, for everything since `reset`."""
        return self._names_and_values(window=False)

    def result(self) -> Result:
        """Everything since `reset`, as a `Result`."""
        return Result(self._scorecard())

    def gather(self, allgather: Callable[[Any], Sequence[Any]]) -> Result:
        """The merged `Result` of all workers. Each of them must call this, and each gets the same.

        Parameters
        ----------
        allgather
            ``hvd.allgather_object``, or ``comm.allgather`` from mpi4py. Only records are exchanged.

        Raises
        ------
        ValueError
            On every worker, if any of them holds bad data.
        """
        if not callable(allgather):
            raise TypeError(f"allgather must be a function such as comm.allgather, got {allgather!r}")
        # Every rank sends a tuple, since Horovod pairs the calls up by the name of the type.
        failure = None
        ours: tuple[Any, ...]
        try:
            card = self._shard()
            ours = (None, card.rules, card.class_names, card.records)
        except Exception as error:  # Raising now would leave the others waiting for ever.
            failure, ours = error, (f"{type(error).__name__}: {error}",)
        parts = allgather(ours)
        for rank, (complaint, *_) in enumerate(parts):
            if complaint is not None:
                raise ValueError(f"Rank {rank} could not score its images. {complaint}") from failure
        return Result(merge_scorecards([Scorecard(*part[1:]) for part in parts]))

    def get_config(self) -> dict[str, Any]:
        """What ``mx.metric.create`` needs to make a metric like this one."""
        registered = vars(type(self)).get("_registered_name", type(self).__name__)
        return {**self._kwargs, "metric": registered, "name": self.name}

    @property
    def sum_metric(self) -> Any:
        """What `get` gives, with 0 for NaN."""
        return self._like_get([0.0 if np.isnan(value) else value for value in self._values(window=True)])

    @property
    def num_inst(self) -> Any:
        """1 for each figure that is defined, and 0 for the others."""
        return self._like_get([0 if np.isnan(value) else 1 for value in self._values(window=True)])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED_OPTIONS and name in vars(self) and not np.array_equal(vars(self)[name], value):
            raise AttributeError(f"{name} cannot change once the metric is made; pass it to the constructor")
        if name in _DERIVED:
            raise AttributeError(
                f"{name} follows from the metric's records; to clear it, call super().reset()"
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        self._evaluator.settle()  # First, since matching also adds to what a results file is made from.
        return {**vars(self), "_reported": {}}

    def _scorecard(self, window: bool = False) -> Scorecard:
        return self._evaluator.scorecard(window)

    def _shard(self) -> Scorecard:
        """What this worker brings to `gather`."""
        return self._evaluator.scorecard()

    def _class_aps(self, card: Scorecard) -> np.ndarray:
        """(C,) the APs that `get` reports."""
        return card.ap

    def _publish(self, card: Scorecard, aps: np.ndarray, mean: float) -> None:
        """Called once for each new set of figures."""

    def _names_and_values(self, window: bool) -> tuple[Any, Any]:
        names = self._evaluator.class_names
        return self.name if names is None else [*names, self.name], self._like_get(self._values(window))

    def _like_get(self, values: list[Any]) -> Any:
        return values[-1] if self._evaluator.class_names is None else list(values)

    def _values(self, window: bool) -> list[float]:
        """The APs of the named classes, then the mean of all."""
        card = self._scorecard(window)
        for reported, values in self._reported.values():
            if reported is card:
                return values
        aps = self._class_aps(card)
        values = [*aps[: len(card.class_names or ())].tolist(), mean_of_defined(aps)]
        if card.records.num_images:
            self._publish(card, aps, values[-1])
        self._reported[window] = card, values
        return values


class VOCMetric(DetectionMetric):
    """Adds the hooks and attributes that code written for mxnet-ssd and GluonCV relies on."""

    _eleven_point = False

    def __init__(self, evaluator: Evaluator, *arguments: Any) -> None:
        self.num = None if evaluator.class_names is None else len(evaluator.class_names) + 1
        super().__init__(evaluator, *arguments)

    @property
    def counts(self) -> dict[int, int]:
        """For each class id that was seen, the objects that count toward recall."""
        card = self._evaluator.scorecard(window=True)
        return {int(card.class_ids[place]): int(card.object_counts[place, 0]) for place in _seen(card)}

    @property
    def records(self) -> dict[int, np.ndarray]:
        """For each class id that was seen, rows of a score and 1 for a true or 2 for a false positive."""
        matching = Matching.select(self._evaluator.scorecard(window=True))
        card, records = matching.card, {}
        for place in _seen(card):
            rows = matching.counted_rows(place)
            outcomes = np.where(matching.true_positives[rows], TRUE_POSITIVE, _FALSE_POSITIVE)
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
        if getattr(self._average_precision, "__func__", None) is VOCMetric._average_precision:
            return card.ap
        matching, aps = Matching.select(card), card.ap.copy()
        for place in np.flatnonzero(~np.isnan(aps)).tolist():
            curve = matching.curve(place)
            aps[place] = self._average_precision(curve.recall.copy(), curve.precision.copy())
        return aps


def arguments(local_names: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, from ``locals()`` in its first line."""
    return {name: value for name, value in local_names.items() if name not in ("self", "__class__")}


@contextmanager
def warning_on_failure(what: str) -> Iterator[None]:
    """An epoch's figures are worth more than the files beside them."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"Could not write {what}: {error}", stacklevel=2)


def _seen(card: Scorecard) -> list[int]:
    """The places of the classes that have a detection or an object."""
    objects = np.bincount(card.object_places, minlength=len(card.keys))
    return np.flatnonzero(objects + np.diff(card.class_starts)).tolist()
