"""A run's results over its steps, in a folder."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np

from .analysis.best_step import best_step, by_worth_keeping, mixed_images_note, ranked_steps
from .analysis.bootstrap import BOOTSTRAP_SAMPLES
from .analysis.regressions import regressions
from .arguments import whole_number
from .exceptions import HistoryWarning, warn
from .extras import require
from .pages import explorer, report
from .plots import steps as plots
from .result import Classes, Result, card_of, load
from .scoring.scorecard import ClassKey, Scorecard, no_such_class
from .scoring.setting import Setting
from .storage import steps_folder
from .storage.atomic import writable_folder
from .storage.steps_folder import StepSummary
from .table import ShownAsTable, Table, figure

_MOST_CURVES = 8


class History(ShownAsTable):
    """The results of a run, kept in a folder that is read afresh at each call.

    So it survives a kill and a restart, and a notebook can read it while training writes. It shows as a table
    of the steps. Records are loaded only for ``history[step]``, and for curves and intervals.

    Only the steps on the most images are ranked, so a pass that was cut short is never the best.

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
        self._overviews: dict[int, tuple[Any, StepSummary | None]] = {}  # by step, with its files' stamps
        self._damage: dict[int, str] = {}  # by step

    @property
    def steps(self) -> list[int]:
        """Ascending."""
        return steps_folder.steps_in(self.folder)

    def add(self, result: Result, step: int | None = None) -> None:
        """Save a result, in place of any at that step. By default, the step is the one after the last."""
        card = card_of(result, "add")
        step = None if step is None else whole_number(step, "step", least=0)
        steps = self.steps
        self._check_terms(card, [other for other in steps if other != step])
        folder = writable_folder(self.folder, "history")
        if step is None:
            with steps_folder.claimed_step(folder, max(steps, default=-1) + 1) as free_step:
                steps_folder.write_step(folder, free_step, card)
        else:
            steps_folder.write_step(folder, step, card)
        if self.keep is not None:
            self._prune(self.keep)

    def resume_at(self, step: int) -> Path | None:
        """Set aside ``step`` and all later ones, since training is about to make them anew.

        Nothing is deleted: they move to a folder ``abandoned-<n>`` inside this one, which opens as a history.
        Returns that folder, or None if there were no such steps.
        """
        step = whole_number(step, "step", least=0)
        abandoned = [other for other in self.steps if other >= step]
        return steps_folder.set_aside(self.folder, abandoned) if abandoned else None

    def best(self, by: ClassKey = "mAP") -> Best:
        """The ranked step at which a figure (``"mAP"``, ``"AP50"``, ...) or a class's AP is highest.

        Among equal steps, it is the first. Give ``"AP/<name>"`` for a class that is named like a figure.
        """
        values = self._ranked_values(by)
        step = best_step(values)
        if step is None:
            raise ValueError(f"{self.folder} has no step at which {by!r} is defined")
        return Best(step, values[step], self)

    def steps_since_best(self, by: ClassKey = "mAP") -> int:
        """How many ranked steps follow the `best`, for early stopping. It is 0 while there is no best."""
        values = self._ranked_values(by)
        best = best_step(values)
        return 0 if best is None else sum(step > best for step in values)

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
        ranked = _ranked(figures)
        lines = [(key, ids[key], [one.ap.get(key, math.nan) for one in ranked.values()]) for key in keys]
        mean_aps = [one.stats["mAP"] for one in ranked.values()]
        unranked = {step: one.stats["mAP"] for step, one in figures.items() if step not in ranked}
        return plots.plot_steps(list(ranked), mean_aps, lines, unranked, ax, label)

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

        By default, these are up to eight of the ranked steps that have their records, evenly spaced.
        """
        figures = self._figures()
        key = _key_of(name, _class_ids(figures))
        kept = [step for step, one in _ranked(figures).items() if one.has_records and key in one.ap]
        spaced = np.linspace(0, len(kept) - 1, min(len(kept), _MOST_CURVES)).round().astype(int)
        curves = {}
        for step in [kept[at] for at in spaced] if steps is None else steps:
            card = self._sound_card(step) if steps is None else self[step]._card
            if card is not None:
                curves[step] = plots.step_curve(Setting.select(card, iou, area), card.class_index_of(key))
        return plots.plot_curves_by_step(key, curves, len(figures), ax)

    def regressions(
        self, step: int | None = None, level: float = 0.95, seed: int = 0, *, draws: int = BOOTSTRAP_SAMPLES
    ) -> Table:
        """The classes that are clearly worse at a step, by default the last ranked, than at their best.

        The paired intervals are widened for the number of classes and steps that were looked at.
        """
        figures = self._figures()
        if not figures:
            raise ValueError(f"{self.folder} has no steps")
        ranked = _ranked(figures)
        step = max(ranked) if step is None else whole_number(step, "step", least=None)
        if step not in figures:
            raise KeyError(f"no step {step} in {self.folder}, whose last is {max(figures)}")
        size = figures[step].num_images
        rivals = (
            ranked if step in ranked else {n: one for n, one in figures.items() if one.num_images == size}
        )
        table = regressions(step, rivals, self._sound_card, level, seed, draws)
        notes = list(table.notes)
        if len(rivals) < len(figures):
            notes.append(
                f"Not looked at, since they are on other images: {len(figures) - len(rivals):,} steps"
            )
        return Table(table.columns, table, table.title, notes)

    def explore(self, *, images: Any = None, size: Any = None) -> Any:
        """An interactive page for Jupyter: the APs over the steps, and a slider that moves the curves.

        It shows the ranked steps, up to 30 with their curves.
        ``images`` and ``size`` are as for `Result.gallery`.
        """
        figures = _ranked(self._figures())
        best = best_step(_values_of("mAP", figures))
        return report.of_steps(figures, best, self._sound_card, self._table(), images, size)

    def to_html(self, path: str | os.PathLike[str], *, images: Any = None, size: Any = None) -> None:
        """Write the page of `explore` as one file that works offline."""
        explorer.write(explorer.checked_path(path), self.explore(images=images, size=size))

    def to_dataframe(self) -> Any:
        """A row for each step, which is the index, with the figures and each class's ``AP/<class>``.

        If some steps are not ranked, the columns ``images`` and ``ranked`` follow.
        """
        pandas, figures = require("pandas", "notebook", "to_dataframe()"), self._figures()
        rows = [{**one.stats, **{f"AP/{key}": ap for key, ap in one.ap.items()}} for one in figures.values()]
        frame = pandas.DataFrame(rows, pandas.Index(list(figures), name="step"))
        ranked = ranked_steps(figures)
        if len(ranked) < len(figures):
            frame["images"] = [one.num_images for one in figures.values()]
            frame["ranked"] = frame.index.isin(ranked)
        return frame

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

    def _figures(self, steps: Iterable[int] | None = None) -> dict[int, StepSummary]:
        """Of the steps that can be read."""
        readings = ((step, self._read(step)) for step in (self.steps if steps is None else steps))
        return {step: figures for step, figures in readings if figures is not None}

    def _figures_without_classes(self) -> dict[int, StepSummary]:
        """A training loop asks after every epoch, so files that have not changed are not parsed again."""
        overviews = {}
        for step in self.steps:
            stamps, known = steps_folder.file_stamps(self.folder, step), self._overviews.get(step)
            if known is None or known[0] != stamps:
                figures = self._read(step)
                known = stamps, None if figures is None else figures._replace(ap={}, class_ids={})
            overviews[step] = known
        self._overviews = overviews
        return {step: figures for step, (_, figures) in overviews.items() if figures is not None}

    def _read(self, step: int) -> StepSummary | None:
        figures, damage = steps_folder.read_step(self.folder, step)
        if damage is not None:
            self._warn_of_damage(step, damage)
        return figures

    def _sound_card(self, step: int) -> Scorecard | None:
        """None if the step's records are damaged, or were dropped a moment ago."""
        try:
            return self[step]._card
        except KeyError:
            return None
        except ValueError as error:
            self._warn_of_damage(step, steps_folder.lost_records(str(error), step))
            return None

    def _warn_of_damage(self, step: int, damage: str) -> None:
        if self._damage.get(step) != damage:
            self._damage[step] = damage
            warn(damage, HistoryWarning)

    def _ranked_values(self, by: ClassKey) -> dict[int, float]:
        figures = self._figures_without_classes()
        note = mixed_images_note(figures)
        if note is not None:
            warn(note, HistoryWarning)
        ranked = _ranked(figures)
        if not all(by in one.stats for one in ranked.values()):
            ranked = self._figures(ranked)
        return _values_of(by, ranked)

    def _check_terms(self, card: Scorecard, steps: list[int]) -> None:
        """Figures under other rules would stand in the same column, and `best` would compare them.

        Each step was checked as it came, so the last that can be read stands for all.
        """
        for step in reversed(steps):
            figures = self._read(step)
            if figures is None:
                continue
            if figures.terms != StepSummary.terms_of(card):
                raise ValueError(
                    f"{self.folder} holds another kind of result, so use another folder. "
                    f"Step {step} has {figures.heading}; this has {card.heading}, or other class names."
                )
            return

    def _prune(self, keep: int) -> None:
        figures = self._figures(steps_folder.steps_in(self.folder, ".npz"))
        with_records = {step: one for step, one in figures.items() if one.has_records}
        for step in by_worth_keeping(with_records)[keep:]:
            steps_folder.drop_records(self.folder, step, figures[step])

    def _table(self) -> Table:
        figures = self._figures_without_classes()
        if not figures:
            return Table(["step", "mAP"], [], notes=[f"{self.folder} has no steps yet."])
        last, ranked = figures[max(figures)], _ranked(figures)
        keys = [key for key in last.stats if key != "AP"]  # which is the mAP
        columns: dict[str, list[Any]] = {
            "step": list(figures),
            **{key: [one.stats.get(key, math.nan) for one in figures.values()] for key in keys},
            "images": [one.num_images for one in figures.values()],
            "records": ["kept" if one.has_records else "" for one in figures.values()],
        }
        notes = []
        best = best_step(_values_of("mAP", ranked))
        if best is not None:
            notes.append(f"Best mAP {figure(figures[best].stats['mAP'])} at step {best}")
        if len(ranked) < len(figures):
            columns["ranked"] = ["yes" if step in ranked else "no" for step in figures]
            notes.append(
                f"Not ranked: the steps that are not on the same {ranked[max(ranked)].num_images:,} images"
            )
        notes += filter(None, [mixed_images_note(figures)])
        return Table(list(columns), zip(*columns.values()), last.heading, notes)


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


def _ranked(figures: dict[int, StepSummary]) -> dict[int, StepSummary]:
    return {step: figures[step] for step in ranked_steps(figures)}


def _class_ids(figures: dict[int, StepSummary]) -> dict[ClassKey, int]:
    return {key: class_id for one in figures.values() for key, class_id in one.class_ids.items()}


def _key_of(given: Any, class_ids: dict[ClassKey, int]) -> ClassKey:
    """The key of a class that is given by name or id."""
    for key, class_id in class_ids.items():
        if not isinstance(given, (bool, float)) and given in (key, class_id):
            return key
    raise no_such_class(given, tuple(class_ids))


def _values_of(by: ClassKey, figures: dict[int, StepSummary]) -> dict[int, float]:
    if all(by in one.stats for one in figures.values()):
        return {step: one.stats[str(by)] for step, one in figures.items()}
    ids = _class_ids(figures)
    key = {f"AP/{key}": key for key in ids}.get(str(by)) if by not in ids else by
    key = _key_of(by, ids) if key is None else key
    return {step: one.ap.get(key, math.nan) for step, one in figures.items()}
