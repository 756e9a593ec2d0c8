"""A run's results over its steps, in a folder."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np

from .analysis.bootstrap import DRAWS
from .analysis.regressions import regressions
from .extras import require
from .pages import explorer, report
from .plots import steps as plots
from .protocol import whole_number
from .result import Classes, Result, card_of, load
from .scoring.lane import Lane
from .scoring.scorecard import ClassKey, Scorecard, no_such_class
from .storage import steps_folder
from .storage.atomic import writable_folder
from .storage.steps_folder import Figures
from .table import ShownAsTable, Table, figure

_MOST_CURVES = 8


class History(ShownAsTable):
    """The results of a run, kept in a folder that is read afresh at each call.

    So it survives a kill and a restart, and a notebook can read it while training writes. It shows as a table
    of the steps. Records are loaded only for ``history[step]``, and for curves and intervals.

    Parameters
    ----------
    folder
        It is made by the first `add`.
    keep
        How many steps keep their records after an `add`: that of the best mAP, and the latest. Figures
        are never dropped. By default, all keep them.
    """

    def __init__(self, folder: str | os.PathLike[str], keep: int | None = None) -> None:
        if not isinstance(folder, (str, os.PathLike)):
            raise TypeError(f"history must be the path of a folder, got {folder!r}")
        self.folder = Path(folder).expanduser().absolute()
        self.keep = None if keep is None else whole_number(keep, "keep", least=1)

    @property
    def steps(self) -> list[int]:
        """Ascending."""
        return steps_folder.steps_in(self.folder)

    def add(self, result: Result, step: int | None = None) -> None:
        """Save a result, in place of any at that step. By default, the step is the one after the last."""
        card = card_of(result, "add")
        step = max(self.steps, default=-1) + 1 if step is None else whole_number(step, "step", least=0)
        others = self._figures(other for other in self.steps if other != step)
        self._check_terms(card, others)
        steps_folder.write_step(writable_folder(self.folder, "history"), step, card)
        if self.keep is not None:
            self._prune(dict(sorted({**others, step: Figures.of(card)}.items())), self.keep)

    def best(self, by: ClassKey = "mAP") -> Best:
        """The step at which a figure (``"mAP"``, ``"AP50"``, ...) or a class's AP is highest.

        Among equal steps, it is the first. Give ``"AP/<name>"`` for a class that is named like a figure.
        """
        figures = self._figures()
        values = _values_of(by, figures) if figures else {}
        step = _best_step(values)
        if step is None:
            raise ValueError(f"{self.folder} has no step at which {by!r} is defined")
        return Best(step, values[step], self)

    def plot(self, classes: Classes = None, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the mAP and some classes' APs over the steps, and return the Axes.

        By default, every class is drawn if there are at most ten, and else none.
        """
        figures = self._figures()
        ids = _class_ids(figures)
        several = isinstance(classes, Iterable) and not isinstance(classes, str)
        chosen: Any = (
            (list(ids) if len(ids) <= 10 else []) if classes is None else classes if several else [classes]
        )
        keys = list(dict.fromkeys(_key_of(key, ids) for key in chosen))
        lines = [(key, ids[key], [one.ap.get(key, math.nan) for one in figures.values()]) for key in keys]
        return plots.plot_steps(
            list(figures), [one.stats["mAP"] for one in figures.values()], lines, ax, label
        )

    def plot_curves(
        self,
        name: ClassKey,
        steps: Iterable[int] | None = None,
        ax: Any = None,
        *,
        iou: float | None = None,
        area: str = "all",
    ) -> Any:
        """Draw one class's precision-recall curve at several steps, and return the Axes.

        By default, these are up to eight of the steps that have their records, evenly spaced.
        """
        figures = self._figures()
        key = _key_of(name, _class_ids(figures))
        kept = [step for step, one in figures.items() if one.has_records and key in one.ap]
        spaced = np.linspace(0, len(kept) - 1, min(len(kept), _MOST_CURVES)).round().astype(int)
        curves = {}
        for step in [kept[at] for at in spaced] if steps is None else steps:
            lane = Lane.select(self[step]._card, iou, area)
            curves[step] = plots.step_curve(lane, lane.card.place_of(key))
        return plots.plot_curves_by_step(key, curves, len(figures), ax)

    def regressions(
        self, step: int | None = None, level: float = 0.95, seed: int = 0, *, draws: int = DRAWS
    ) -> Table:
        """The classes that are clearly worse at a step, by default the last, than at their best step.

        The paired intervals are widened for the number of classes and steps that were looked at.
        """
        figures = self._figures()
        if not figures:
            raise ValueError(f"{self.folder} has no steps")
        step = max(figures) if step is None else step
        others = {other: one.ap for other, one in figures.items() if other != step and one.has_records}
        table = regressions(step, others, lambda at: self[at]._card, level, seed, draws)
        dropped = len(figures) - 1 - len(others)
        notes = [f"Not looked at, since their records were not kept: {dropped:,} steps"] * bool(dropped)
        return Table(table.columns, table, table.title, [*table.notes, *notes])

    def explore(self, *, images: Any = None, size: Any = None) -> Any:
        """An interactive page for Jupyter: the APs over the steps, and a slider that moves the curves.

        Up to 30 steps have their curves there. ``images`` and ``size`` are as for `Result.gallery`.
        """
        figures = self._figures()
        if not any(one.has_records for one in figures.values()):
            raise ValueError(f"{self.folder} has no step with its records")
        best = _best_step(_values_of("mAP", figures))
        return report.of_steps(figures, best, lambda step: self[step]._card, self._table(), images, size)

    def to_html(self, path: str | os.PathLike[str], *, images: Any = None, size: Any = None) -> None:
        """Write the page of `explore` as one file that works offline."""
        explorer.write(explorer.checked_path(path), self.explore(images=images, size=size))

    def to_dataframe(self) -> Any:
        """A row for each step, which is the index, with the figures and each class's ``AP/<class>``."""
        pandas, figures = require("pandas", "notebook", "to_dataframe()"), self._figures()
        rows = [{**one.stats, **{f"AP/{key}": ap for key, ap in one.ap.items()}} for one in figures.values()]
        return pandas.DataFrame(rows, pandas.Index(list(figures), name="step"))

    def __getitem__(self, step: int) -> Result:
        path = steps_folder.records_path(self.folder, whole_number(step, "step", least=None))
        try:
            return load(path)
        except FileNotFoundError:
            steps = self.steps
        if step in steps:
            raise KeyError(f"step {step} has its figures only: its records were not kept")
        raise KeyError(f"no step {step} in {self.folder}" + (f", whose last is {steps[-1]}" if steps else ""))

    def __iter__(self) -> Iterator[int]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __reduce__(self) -> tuple[type, tuple]:
        return History, (os.fspath(self.folder), self.keep)

    def _figures(self, steps: Iterable[int] | None = None) -> dict[int, Figures]:
        return {
            step: steps_folder.read_figures(self.folder, step)
            for step in (self.steps if steps is None else steps)
        }

    def _check_terms(self, card: Scorecard, figures: dict[int, Figures]) -> None:
        """Figures under other rules would stand in the same column, and `best` would compare them."""
        for step, one in figures.items():
            if one.terms != Figures.terms_of(card):
                raise ValueError(
                    f"{self.folder} holds another kind of result, so use another folder. "
                    f"Step {step} has {one.heading}; this has {card.heading}, or other class names."
                )

    def _prune(self, figures: dict[int, Figures], keep: int) -> None:
        best = _best_step(_values_of("mAP", figures))
        kept = sorted(
            (step for step, one in figures.items() if one.has_records), key=lambda step: (step == best, step)
        )
        for step in kept[:-keep]:
            steps_folder.drop_records(self.folder, step, figures[step])

    def _table(self) -> Table:
        figures = self._figures()
        if not figures:
            return Table(["step", "mAP"], [], notes=[f"{self.folder} has no steps yet."])
        last, best = figures[max(figures)], _best_step(_values_of("mAP", figures))
        keys = [key for key in last.stats if key != "AP"]  # which is the mAP
        rows = [
            (step, *(one.stats[key] for key in keys), one.num_images, "kept" if one.has_records else "")
            for step, one in figures.items()
        ]
        notes = [] if best is None else [f"Best mAP {figure(figures[best].stats['mAP'])} at step {best}"]
        return Table(["step", *keys, "images", "records"], rows, last.heading, notes)


@dataclass(frozen=True)
class Best:
    """A step, and the figure's value there."""

    step: int
    value: float
    _history: History = field(repr=False, compare=False)

    @property
    def result(self) -> Result:
        """Loaded when it is asked for."""
        return self._history[self.step]


def _class_ids(figures: dict[int, Figures]) -> dict[ClassKey, int]:
    return {key: class_id for one in figures.values() for key, class_id in one.class_ids.items()}


def _key_of(given: Any, class_ids: dict[ClassKey, int]) -> ClassKey:
    """The key of a class that is given by name or id."""
    for key, class_id in class_ids.items():
        if not isinstance(given, (bool, float)) and given in (key, class_id):
            return key
    raise no_such_class(given, tuple(class_ids))


def _values_of(by: ClassKey, figures: dict[int, Figures]) -> dict[int, float]:
    if all(by in one.stats for one in figures.values()):
        return {step: one.stats[str(by)] for step, one in figures.items()}
    ids = _class_ids(figures)
    key = {f"AP/{key}": key for key in ids}.get(str(by)) if by not in ids else by
    key = _key_of(by, ids) if key is None else key
    return {step: one.ap.get(key, math.nan) for step, one in figures.items()}


def _best_step(values: dict[int, float]) -> int | None:
    return max(
        (step for step in values if not math.isnan(values[step])), key=values.__getitem__, default=None
    )
