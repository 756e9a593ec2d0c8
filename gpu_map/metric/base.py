"""What every metric class shares: MXNet's EvalMetric interface over one engine."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from ..arguments import checked_class_names, whole_number
from ..device.evaluator import Evaluator
from ..device.intake.image_ids import checked_ids
from ..device.ops.mxnet_runtime import metrics
from ..device.stage_matching import LabelSource
from ..result import Result
from ..scoring.merging import merge_scorecards
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import Scorecard
from ..structures.boxes import checked_formats
from ..structures.rules import Rules
from . import pickling
from .fit_loops import validation_metrics_of_fit
from .outputs.publisher import OUTPUTS, Output, Publisher

# Options that are read as attributes whenever they are needed. Assigning any other would do nothing.
_LIVE_OPTIONS = ("name", "step", "pred_idx", "output_names", "label_names")
# A subclass may keep values of its own under the names of the other options.
_RESERVED_IN_SUBCLASSES = (
    *("ovp_thresh", "iou_thresh", "use_difficult", "class_names"),
    *("tensorboard_path", "history", "diagnostics"),
)
_DERIVED = ("sum_metric", "num_inst", "records", "counts")


class DetectionMetric(metrics.EvalMetric):
    """An `EvalMetric` whose state is an `Evaluator`.

    ``options`` are all the arguments of the public constructor, which `get_config` hands back.
    """

    _live_options: tuple[str, ...] = _LIVE_OPTIONS
    _is_fitting = False  # whether this pass is over the training set, inside MXNet's fit
    _also_validates = False  # whether that fit's validation goes to the same outputs

    def __init__(self, rules: Rules, class_names: Any, options: dict[str, Any], name: str) -> None:
        self._kwargs = options
        self._evaluator = self._new_evaluator(rules, checked_class_names(class_names))
        self._publisher = Publisher.of(options)
        if "history" in self._publisher.places:  # A folder of other results fails now, not after an epoch.
            history = self._publisher.places["history"]
            history._check_terms(self._evaluator.scorecard(), history.steps)
        # MXNet keeps its keywords as `_kwargs`, and then calls `reset`.
        super().__init__(name, **{key: value for key, value in options.items() if key != "name"})
        if "_reported" not in vars(self):
            raise TypeError(f"{type(self).__name__}.reset must call super().reset(), or nothing is forgotten")
        self._kwargs, self._has_global_stats, self._is_made = options, True, True

    @property
    def step(self) -> int:
        """Where the outputs put this evaluation. It can be set, and `reset` advances it once it was used.

        Unless it is given, it starts after the last step in the history and in TensorBoard's folder.
        """
        return self._publisher.current_step()

    @step.setter
    def step(self, step: int) -> None:
        self._publisher.set_step(step)

    def reset(self) -> None:
        """Forget everything. The step advances if anything was written at it."""
        validators = validation_metrics_of_fit()
        self._is_fitting = validators is not None
        self._also_validates = any(
            other is self
            or (isinstance(other, DetectionMetric) and self._publisher.shares_a_folder_with(other._publisher))
            for other in validators or ()
        )
        self._evaluator.reset(is_validation_set=not self._also_validates)
        self._publisher.advance()
        self._reported: dict[bool, tuple[Scorecard, np.ndarray]] = {}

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
        """Everything since `reset`, as a `Result`. Like `get`, this adds it to the history."""
        card = self._scorecard()
        self._publish(card, {name: output for name, output in self._outputs().items() if name == "history"})
        return Result(card)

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
            ours = (None, Result(self._shard()))
        except Exception as error:  # Raising now would leave the others waiting for ever.
            failure, ours = error, (f"{type(error).__name__}: {error}",)
        parts = allgather(ours)
        for rank, (complaint, *_) in enumerate(parts):
            if complaint is not None:
                raise ValueError(f"Rank {rank} could not score its images. {complaint}") from failure
        return Result(merge_scorecards([result._card for _, result in parts]))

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
        if self._would_be_ignored(name, value):
            raise AttributeError(f"{name} cannot change once the metric is made; pass it to the constructor")
        if name in _DERIVED:
            raise AttributeError(
                f"{name} follows from the metric's records; to clear it, call super().reset()"
            )
        super().__setattr__(name, value)

    def _would_be_ignored(self, name: str, value: Any) -> bool:
        """Whether this would change an option that only the constructor reads."""
        if "_is_made" not in vars(self) or name not in self._kwargs or name in self._live_options:
            return False
        is_subclass = not type(self).__module__.startswith("gpu_map.")
        is_own_log = name == "history" and isinstance(value, (list, dict))
        if is_own_log or (is_subclass and name not in _RESERVED_IN_SUBCLASSES):
            return False
        given = self._kwargs[name]
        return value is not given and (name == "dataset" or not np.array_equal(value, given))

    def __getstate__(self) -> dict[str, Any]:
        """Only what is on the host, so that a copy needs no device."""
        engine = pickling.written(self._evaluator.snapshot(), self._publisher)
        inner = ("_evaluator", "_publisher", "_reported")
        return {**{name: value for name, value in vars(self).items() if name not in inner}, "_engine": engine}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        is_current = "_engine" in state
        snapshot, publisher = (
            pickling.restored(state.pop("_engine")) if is_current else pickling.taken_from_format_1(state)
        )
        self.__dict__.update(state, _publisher=publisher, _reported={}, _is_made=True)
        self._evaluator = self._new_evaluator(snapshot.rules, snapshot.class_names)
        self._evaluator.restore(snapshot)

    def _new_evaluator(
        self, rules: Rules, class_names: tuple[str, ...] | None, labels: LabelSource | None = None
    ) -> Evaluator:
        options, limit = self._kwargs, self._kwargs.get("num_images")
        limit = None if limit is None else whole_number(limit, "num_images", least=1)
        ids = options.get("image_ids")
        ids = None if ids is None else checked_ids(ids)
        settings = (options[name] for name in ("ctx", "diagnostics", "memory_mb"))
        of_labels, of_preds = checked_formats(options.get("box_format"))
        formats = (of_labels or "xyxy") if labels is None else "xyxy", of_preds or "xyxy"
        return Evaluator(
            rules,
            class_names,
            *settings,
            num_images=limit,
            image_ids=ids,
            dataset=labels,
            box_formats=formats,
        )

    def _scorecard(self, window: bool = False) -> Scorecard:
        return self._evaluator.scorecard(window)

    def _shard(self) -> Scorecard:
        """What this worker brings to `gather`."""
        return self._evaluator.scorecard()

    def _class_aps(self, card: Scorecard) -> np.ndarray:
        """(C,) the APs that `get` reports."""
        return card.ap

    def _outputs(self) -> dict[str, Output]:
        """By the option that asked for each."""
        return {name: OUTPUTS[name](place) for name, place in self._publisher.places.items()}

    def _names_and_values(self, window: bool) -> tuple[Any, Any]:
        names = self._evaluator.class_names
        return self.name if names is None else [*names, self.name], self._like_get(self._values(window))

    def _like_get(self, values: list[Any]) -> Any:
        return values[-1] if self._evaluator.class_names is None else list(values)

    def _values(self, window: bool) -> list[float]:
        """The APs of the named classes, then the mean of all."""
        card = self._scorecard(window)
        aps = self._reported_aps(card)
        self._reported[window] = card, aps
        outputs = self._outputs()
        if not window or not self._evaluator.has_earlier_windows:
            self._publish(card, outputs)
        elif outputs and not self._is_fitting:  # `fit` ends its pass with get_global, but `score` does not.
            self._publish(self._scorecard(), outputs)
        return [*aps[: len(card.class_names or ())].tolist(), mean_of_defined(aps)]

    def _publish(self, card: Scorecard, outputs: dict[str, Output]) -> None:
        if self._also_validates:
            return
        for name, output in outputs.items():
            self._publisher.publish(name, output, self._seen_so_far(card) if name == "history" else card)

    def _seen_so_far(self, card: Scorecard) -> Scorecard:
        """Without images that only stand in as misses, so that a history can tell a partial pass."""
        return card

    def _reported_aps(self, card: Scorecard) -> np.ndarray:
        """`_class_aps`, worked out once for each set of figures."""
        known = [aps for reported, aps in self._reported.values() if reported is card]
        return known[0] if known else self._class_aps(card)
