"""The step of a metric's outputs, and the rule that each of them gets each evaluation once."""

from __future__ import annotations

from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence
from weakref import WeakSet

from ...arguments import whole_number
from ...exceptions import HistoryWarning, OutputWarning, warn
from ...history import History
from ...result import Result
from ...scoring.scorecard import Scorecard
from ...storage import steps_folder
from ...storage.atomic import writable_folder
from . import roc, tensorboard

Output = Callable[[int, Result], Any]


class Publisher:
    """Counts the steps, and calls the outputs.

    Attributes
    ----------
    destinations
        By the option that gave each: a `History`, and the folders for pictures and for TensorBoard.
    step
        None until it is first needed.
    is_used
        Whether anything was written at this step.
    is_chosen
        Whether the user numbers the steps.
    """

    def __init__(
        self,
        destinations: Mapping[str, Any],
        functions: Sequence[Output] | None,
        step: int | None = None,
        is_used: bool = False,
        is_chosen: bool = False,
    ) -> None:
        self.destinations = dict(destinations)
        self.step = step
        self.is_used = is_used
        self.is_chosen = is_chosen
        self._functions = list(functions or ())
        self._written: dict[str, WeakSet[Scorecard]] = {}
        self._is_set = False  # whether this very step was set, and not counted on to
        self._counted_step: int | None = None  # where the history has this pass, if the user gave no number
        self._has_looked_ahead = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Publisher:
        """From a metric's options. A bad one fails now, and not after an epoch."""
        checks: dict[str, Callable[[Any], Any]] = {
            "history": _checked_history,
            "roc_output_path": roc.checked_folder,
            "tensorboard_path": tensorboard.checked_folder,
        }
        functions = options["outputs"]
        if functions is not None and not (
            isinstance(functions, (list, tuple)) and all(map(callable, functions))
        ):
            raise TypeError(f"outputs must be a list of functions of a step and a Result, got {functions!r}")
        publisher = cls(
            {name: check(options[name]) for name, check in checks.items() if options[name] is not None},
            functions,
        )
        publisher.set_step(options["step"])
        return publisher

    @property
    def history(self) -> History | None:
        return self.destinations.get("history")

    def require_history_of(self, card: Scorecard) -> None:
        """Refuse a history that holds results under other rules or names."""
        if self.history is not None:
            self.history._check_terms(card, self.history.steps)

    def result_outputs(self) -> dict[str, Output]:
        """Those that take a result as it is: the history, and the user's own."""
        outputs: dict[str, Output] = {}
        history = self.history
        if history is not None:
            outputs["history"] = lambda step, result: history.add(result, step)
        outputs.update((f"outputs[{number}]", function) for number, function in enumerate(self._functions))
        return outputs

    def outputs(self, class_aps: Callable[[Result], dict[Any, float]] | None = None) -> dict[str, Output]:
        """All of them. ``class_aps`` may give other APs than a result's own, to draw and to log."""
        outputs = self.result_outputs()
        for name, kind in (
            ("roc_output_path", roc.RocPictures),
            ("tensorboard_path", tensorboard.TensorBoardLog),
        ):
            if name in self.destinations:
                outputs[name] = kind(self.destinations[name], class_aps)
        return outputs

    def overlaps(self, other: Publisher) -> bool:
        """Whether both write to one folder, or call one function."""
        return any(target in other._targets() for target in self._targets())

    def current_step(self) -> int:
        """Unless it was set, the one after the last in the history and in TensorBoard's folder."""
        if self.step is None:
            steps = [] if self.history is None else self.history.steps
            if "tensorboard_path" in self.destinations:
                steps += tensorboard.logged_steps(self.destinations["tensorboard_path"])
            self.step = max(steps, default=-1) + 1
        return self.step

    def set_step(self, step: Any) -> None:
        step = None if step is None else whole_number(step, "step", least=0)
        if self._counted_step not in (None, step):  # The pass is written again, under its real number.
            self._written = {}
        self.step = step
        self.is_used = False
        self.is_chosen = self._is_set = step is not None

    def advance(self) -> None:
        """Begin another pass."""
        self._counted_step = None
        if self.is_used:
            self.step = self.current_step() + 1
            self.is_used = self._is_set = False

    def publish(self, name: str, output: Output, card: Scorecard) -> None:
        """An epoch's values are worth more than the files beside them, so a failure is only a warning."""
        written = self._written.setdefault(name, WeakSet())
        if not card.records.num_images or card in written:
            return
        history = self.history if name == "history" else None
        is_first = not self.is_used
        self.is_used = True
        notes: list[str] = []
        try:
            with self._room_in(history, card, notes) if history is not None and is_first else nullcontext():
                output(self.current_step(), Result(card))
            written.add(card)
        except Exception as error:
            warn(f"Could not write {name}, and the next get() tries again: {error}", OutputWarning)
        for note in notes:  # Last, since a warning may be an error.
            warn(note, HistoryWarning)

    @contextmanager
    def _room_in(self, history: History, card: Scorecard, notes: list[str]) -> Iterator[None]:
        """Surround the first write at a step, so that it costs no other result, and no pass is two steps."""
        folder = writable_folder(history.folder, "history")
        if not self.is_chosen:  # Another writer may have taken the step.
            with steps_folder.claimed_step(folder, self.current_step()) as self.step:
                self._counted_step = self.step
                yield
            return

        step, steps = self.current_step(), history.steps
        former = steps_folder.read_step(folder, step).summary if step in steps else None
        if former is not None and former.num_images > card.records.num_images:
            aside = steps_folder.set_aside(folder, [step])
            notes.append(
                f"Step {step} was on {former.num_images:,} images, and is being evaluated again. "
                f"Its former result has moved to {aside}."
            )
        yield
        if self._counted_step not in (None, step):  # A running `get` came before the step was set.
            with suppress(OSError):
                steps_folder.remove_step(folder, self._counted_step)
            steps = [other for other in steps if other != self._counted_step]
        self._counted_step = None if self._is_set or step in steps else step
        if not self._has_looked_ahead and steps and steps[-1] > step:
            notes.append(
                f"This is step {step}, but {folder} goes on to step {steps[-1]}. If training has gone back "
                f"to an earlier checkpoint, call history.resume_at({step}) before it starts, or an abandoned "
                "step can be the best."
            )
        self._has_looked_ahead = True

    def _targets(self) -> list[Path | Output]:
        folders = [
            place.folder if isinstance(place, History) else place for place in self.destinations.values()
        ]
        return [*folders, *self._functions]


def _checked_history(given: Any) -> History:
    history = given if isinstance(given, History) else History(given)
    writable_folder(history.folder, "history")
    return history
