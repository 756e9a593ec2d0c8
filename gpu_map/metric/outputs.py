"""What a metric writes during training. An output is a callable of a step and a `Result`."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Mapping
from weakref import WeakSet

from ..protocol import whole_number
from ..result import Result
from ..scoring.scorecard import Scorecard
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

    def __init__(self, places: Mapping[str, Any], step: int | None = None, is_used: bool = False) -> None:
        self.places = dict(places)  # by option
        self.step, self.is_used = step, is_used  # whether anything was written at this step
        self._written: dict[str, WeakSet[Scorecard]] = {}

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
        self.step, self.is_used = None if step is None else whole_number(step, "step", least=0), False

    def advance(self) -> None:
        if self.is_used:
            self.set_step(self.current_step() + 1)

    def publish(self, card: Scorecard, outputs: Mapping[str, Output]) -> None:
        """An epoch's figures are worth more than the files beside them, so a failure is only a warning."""
        for name, output in outputs.items():
            written = self._written.setdefault(name, WeakSet())
            if card.records.num_images and card not in written:
                self.is_used = True
                try:
                    output(self.current_step(), Result(card))
                    written.add(card)
                except Exception as error:
                    warnings.warn(
                        f"Could not write {name}, and the next get() tries again: {error}", stacklevel=5
                    )
