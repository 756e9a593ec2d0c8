"""What a metric writes during training. An output is a callable of a step and a `Result`."""

from __future__ import annotations

from contextlib import contextmanager, nullcontext, suppress
from typing import Any, Callable, Iterator, Mapping
from weakref import WeakSet

from ...arguments import whole_number
from ...exceptions import HistoryWarning, OutputWarning, warn
from ...history import History
from ...result import Result
from ...scoring.scorecard import Scorecard
from ...storage.steps_folder import claimed_step, remove_step
from .history import HistoryOutput
from .roc import RocPictures
from .tensorboard import TensorBoardLog

Output = Callable[[int, Result], None]

# By the option that asks for each. `checked(value)` gives the place to write to, or raises now and not
# after an epoch. Calling the class with that place gives the output, and `last_step(place)` its last step.
OUTPUTS: dict[str, Any] = {
    "history": HistoryOutput,
    "roc_output_path": RocPictures,
    "tensorboard_path": TensorBoardLog,
}


class Publisher:
    """Counts the steps, and sees that each output gets each evaluation once."""

    def __init__(
        self,
        places: Mapping[str, Any],
        step: int | None = None,
        is_used: bool = False,
        is_chosen: bool = True,
    ) -> None:
        self.places = dict(places)  # by option
        self.step = step
        self.is_used = is_used  # whether anything was written at this step
        self.is_chosen = is_chosen  # whether the user numbers the steps
        self._written: dict[str, WeakSet[Scorecard]] = {}
        self._is_set = False  # whether this very step was set, and not counted on to
        self._looked_for_later_steps = False
        self._provisional_step: int | None = None  # where this pass went before the user gave it a number

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Publisher:
        asked = {name: options[name] for name in OUTPUTS if options.get(name) is not None}
        publisher = cls({name: OUTPUTS[name].checked(value) for name, value in asked.items()})
        publisher.set_step(options.get("step"))
        return publisher

    def current_step(self) -> int:
        """Unless it was set, the one after the last in any output."""
        if self.step is None:
            steps = [OUTPUTS[name].last_step(place) for name, place in self.places.items()]
            self.step = max((step + 1 for step in steps if step is not None), default=0)
        return self.step

    def set_step(self, step: Any) -> None:
        step = None if step is None else whole_number(step, "step", least=0)
        if step is None or step != self.step:
            self._written = {}
        self.step, self.is_used = step, False
        self.is_chosen = self._is_set = step is not None

    def advance(self) -> None:
        self._provisional_step = None
        if self.is_used:
            self.step = self.current_step() + 1
            self.is_used = self._is_set = False

    def shares_a_folder_with(self, other: Publisher) -> bool:
        return not set(self._folders()).isdisjoint(other._folders())

    def publish(self, name: str, output: Output, card: Scorecard) -> None:
        """An epoch's figures are worth more than the files beside them, so a failure is only a warning."""
        written = self._written.setdefault(name, WeakSet())
        if not card.records.num_images or card in written:
            return
        begins_step = name == "history" and not self.is_used
        self.is_used = True
        try:
            with self._free_step() if begins_step and not self._is_set else nullcontext():
                output(self.current_step(), Result(card))
        except Exception as error:
            warn(f"Could not write {name}, and the next get() tries again: {error}", OutputWarning)
            return
        written.add(card)
        if name == "history":
            self._take_back_provisional_step()
            self._warn_of_later_steps(self.places[name])

    @contextmanager
    def _free_step(self) -> Iterator[None]:
        """Hold the step while it is first written. If another writer has it, ours moves on, unless chosen."""
        history, step = HistoryOutput.checked(self.places["history"]), self.current_step()
        if self.is_chosen:
            self._provisional_step = None if step in history.steps else step
            yield
        else:
            with claimed_step(history.folder, step) as self.step:
                self._provisional_step = self.step
                yield

    def _take_back_provisional_step(self) -> None:
        """A running `get` writes before a script sets the step, and one pass must not be two steps."""
        if self._provisional_step is not None and self._provisional_step != self.step:
            with suppress(OSError):
                remove_step(self.places["history"].folder, self._provisional_step)
            self._provisional_step = None

    def _warn_of_later_steps(self, history: History) -> None:
        if not self.is_chosen or self._looked_for_later_steps:
            return
        self._looked_for_later_steps = True
        last = max(history.steps, default=-1)
        if last > self.current_step():
            warn(
                f"This is step {self.step}, but {history.folder} goes on to step {last}. If training has "
                f"gone back to an earlier checkpoint, call history.resume_at({self.step}) before it starts, "
                "or an abandoned step can be the best.",
                HistoryWarning,
            )

    def _folders(self) -> list[Any]:
        return [getattr(place, "folder", place) for place in self.places.values()]
