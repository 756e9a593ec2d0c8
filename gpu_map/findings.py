"""What the checks of the input conclude. Each finding repairs, refuses or warns.

- `repair`: the input settles what was meant, whatever the model.
- `refuse`: the mAP would be wrong, and only the user can say what was meant.
- `caution`: a weak or diverged model could cause it too, so it is scored with a warning.

Checks call these wherever they meet the evidence. Whoever scores opens a `Report` round them, and gives its
findings to the result.
"""

from __future__ import annotations

from contextlib import contextmanager
from contextvars import ContextVar
from typing import Iterator, NamedTuple

from ._compat.former_names import finder_for
from .exceptions import GpuMapWarning, InputError, InputWarning, warn

REPAIR, REFUSAL, WARNING = "repair", "refusal", "warning"


class Finding(NamedTuple):
    outcome: str
    message: str


class Report:
    """The findings about one input.

    Parameters
    ----------
    checks_inputs
        Otherwise nothing is repaired, refused or warned of.
    stops_at_refusal
        Otherwise refusals are only listed, as `explain` needs.
    """

    def __init__(self, checks_inputs: bool = True, stops_at_refusal: bool = True) -> None:
        self.checks_inputs = checks_inputs
        self._stops_at_refusal = stops_at_refusal
        self._categories: dict[Finding, type[GpuMapWarning]] = {}

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._categories)

    def add(self, finding: Finding, category: type[GpuMapWarning] = InputWarning) -> None:
        if finding.outcome == REFUSAL and self._stops_at_refusal:
            raise InputError(f"{finding.message} To score the input as it stands, pass check_inputs=False.")
        self._categories[finding] = category

    @contextmanager
    def opened(self) -> Iterator[Report]:
        """Take the findings of the checks that run in the block."""
        token = _open_report.set(self)
        try:
            yield self
        finally:
            _open_report.reset(token)

    def give_warnings(self) -> None:
        for finding, category in self._categories.items():
            if finding.outcome == WARNING:
                warn(finding.message, category)


_open_report: ContextVar[Report] = ContextVar("open_report")


def repair(message: str) -> bool:
    """Whether to make the repair that ``message`` describes."""
    return _found(Finding(REPAIR, message))


def refuse(message: str) -> None:
    """``message`` names the cause, and the one argument that settles it. Callers must be able to go on."""
    _found(Finding(REFUSAL, message))


def caution(message: str) -> None:
    _found(Finding(WARNING, message))


def _found(finding: Finding) -> bool:
    report = _open_report.get()
    if report.checks_inputs:
        report.add(finding)
    return report.checks_inputs


__getattr__ = finder_for(__name__)
