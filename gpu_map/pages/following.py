"""A page that keeps up with a run. There is no server: news lie beside its file, or beside its frame.

There are two kinds, which following.js reads. The ``data`` are the page's own, made anew. The ``status``
is small and comes often: it says which data are the latest, and shows that someone is still watching.
"""

from __future__ import annotations

import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, NamedTuple
from urllib.parse import quote

from ..exceptions import OutputWarning, warn
from ..extras import require
from ..public import public
from ..storage.steps_folder import file_stamps, steps_in
from .explorer import Explorer, Page, frame, script_json, write

_POLL_SECONDS = 1
_STATUS_SECONDS = 10  # following.js gives up after three times as long
# Training may share the machine, so the page is made at most a quarter of the time.
_REST_PER_WORK = 3

_stops: dict[Path, threading.Event] = {}  # of the thread that follows each folder in a notebook


class Status(NamedTuple):
    edition: str  # changes with the data
    time: float
    problem: str | None  # why the data are out of date

    def to_json(self) -> str:
        return script_json(self._asdict())


class Watch(NamedTuple):
    """A run's folder, and its page as it was when its files had these stamps."""

    folder: Path
    make_page: Callable[[], Page]
    stamps: list[Any]
    page: Page

    @classmethod
    def begin(cls, folder: Path, make_page: Callable[[], Page]) -> Watch:
        """The first page is made at once, so that a bad argument is the caller's error."""
        return cls(folder, make_page, _stamps(folder), make_page())

    def report(
        self, on_page: Callable[[Page], None], on_status: Callable[[Status], None], stop: threading.Event
    ) -> None:
        """Hand on each new page, and a status now and then, until told to stop."""
        stamps: list[Any] | None = self.stamps
        edition, problem = secrets.token_hex(8), None
        status_due = page_due = 0.0
        while not stop.is_set():
            start = time.monotonic()
            try:
                if start >= page_due and stamps != (latest := _stamps(self.folder)):
                    on_page(self.make_page())
                    stamps, edition, problem, status_due = latest, secrets.token_hex(8), None, start
                    page_due = time.monotonic() + _REST_PER_WORK * (time.monotonic() - start)
            except (OSError, ValueError) as error:  # The page keeps what it has, and we try again.
                stamps, problem, status_due = None, str(error), start
                page_due = time.monotonic() + _STATUS_SECONDS
            if start >= status_due:
                on_status(Status(edition, time.time(), problem))
                status_due = start + _STATUS_SECONDS
            stop.wait(_POLL_SECONDS)


def follow_in_file(watch: Watch, path: Path, on_page: Callable[[Page], None]) -> None:
    """Until interrupted. A page that was opened as a file can load nothing but scripts."""
    beside = {kind: path.with_name(f"{path.name}.{kind}.js") for kind in ("data", "status")}
    page = watch.page

    def write_news(kind: str, text: str) -> None:
        write(beside[kind], f'postMessage({script_json({kind: text})}, "*");')

    def write_page(latest: Page) -> None:
        nonlocal page
        page = latest
        write_news("data", page.data)
        write(path, page.markup(news=quote(path.name, errors="surrogateescape")))
        on_page(page)

    def write_status(status: Status) -> None:
        write_news("status", status.to_json())
        if status.problem:
            warn(f"{path} could not be brought up to date: {status.problem}", OutputWarning)

    try:
        write_page(page)
        watch.report(write_page, write_status, threading.Event())
    finally:
        for news in beside.values():
            with suppress(OSError):
                news.unlink()
        write(path, page.markup())


@public
@dataclass(frozen=True, repr=False)
class FollowingExplorer(Explorer):
    """The `Explorer` that ``History.explore(follow=True)`` returns. Once shown, it takes in each new step.

    Attributes
    ----------
    html : str
        The page as it was at first.
    """

    _watch: Any = field(default=None, compare=False)

    def stop(self) -> None:
        """Stop following the run. The page stays, and says when it was made."""
        _stops.pop(self._watch.folder, threading.Event()).set()

    def __reduce__(self) -> tuple[type, tuple]:
        return Explorer, (self.html, self._stand_in)

    def _ipython_display_(self) -> None:
        """The frame is never replaced, so it keeps what a person chose. Its data are in the next output."""
        display = require("IPython.display", "notebook", "follow=True").display
        self.stop()  # A cell that is run again must not leave its former thread at work.
        stop = _stops[self._watch.folder] = threading.Event()
        name, first = f"gpu-map-{secrets.token_hex(8)}", self._watch.page

        def news(kind: str, text: str, stand_in: str = "") -> dict[str, str]:
            script = f'<script type="application/json" id="{name}-{kind}">{text}</script>'
            return {"text/html": script + stand_in}

        empty = Page.of(first.title, {"results": []}, first.plain)
        display({"text/html": frame(empty.markup(), name), "text/plain": repr(self)}, raw=True)
        data = display(news("data", first.data, first.stand_in()), raw=True, display_id=True)
        status = display(news("status", "null"), raw=True, display_id=True)

        def report() -> None:
            try:
                self._watch.report(
                    lambda page: data.update(news("data", page.data, page.stand_in()), raw=True),
                    lambda latest: status.update(news("status", latest.to_json()), raw=True),
                    stop,
                )
            finally:
                status.update(news("status", "null"), raw=True)

        threading.Thread(target=report, name="gpu_map follows a run", daemon=True).start()


def _stamps(folder: Path) -> list[Any]:
    return [(step, file_stamps(folder, step)) for step in steps_in(folder)]
