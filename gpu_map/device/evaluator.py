"""The engine behind every front: it stages batches, matches full stages and keeps the records."""

from __future__ import annotations

import threading
import warnings
from functools import reduce, wraps
from typing import Any, Callable, Iterator, NamedTuple, Sequence, TypeVar

import numpy as np

from ..findings import Fault, Findings
from ..protocol import Rules
from ..records import Records
from ..scoring.merging import merge_records
from ..scoring.scorecard import Scorecard
from .budget import DEFAULT_MEMORY_MB, Budget
from .chunk import Matcher
from .dataset import DatasetTruth
from .image_ids import checked_ids
from .inputs import Batch
from .runtime import Context, MXNetError, matching_scope, mx
from .staging import Stage, images_in_budget


class _Ledger(NamedTuple):
    """The records on the host. It is replaced whole, so that Ctrl-C cannot leave it half changed."""

    earlier: Records  # before the window began
    window: Records  # since then
    findings: Findings
    # Matched but not yet merged, by each stage's first arrival: matching a stage again replaces its entry.
    pending: dict[int, list[tuple[Records, Findings]]]


Outcome = TypeVar("Outcome")


def _one_thread_at_a_time(method: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """A logger's thread may call ``get`` while the loop updates."""

    @wraps(method)
    def locked(self: Evaluator, *arguments: Any, **options: Any) -> Outcome:
        with self._lock:
            return method(self, *arguments, **options)

    return locked


class Evaluator:
    """Everything that a metric has seen since it was reset.

    Parameters
    ----------
    ctx
        Unused by the engine itself, whose batches know their context; fronts upload NumPy input to it.
    num_images
        Arrivals past this count are left out.
    dataset
        Ground truth to look up by image id, for batches that bring none.
    """

    def __init__(
        self,
        rules: Rules,
        class_names: tuple[str, ...] | None,
        ctx: Context | None = None,
        diagnostics: bool = False,
        memory_mb: float = DEFAULT_MEMORY_MB,
        *,
        num_images: int | None = None,
        dataset: DatasetTruth | None = None,
    ) -> None:
        if ctx is not None and not isinstance(ctx, Context):
            raise TypeError(f"ctx must be an MXNet context such as mx.gpu(0), got {ctx!r}")
        self.rules, self.class_names, self.ctx = rules, class_names, ctx
        self._matcher = Matcher(rules, bool(diagnostics), Budget.of(memory_mb, rules))
        self._limit, self._dataset = num_images, dataset
        self._lock = threading.RLock()
        self.reset()

    @_one_thread_at_a_time
    def reset(self) -> None:
        self._damage: str | None = "reset was interrupted"
        self.arrivals = 0
        self._kind_of_ids: str | None = None
        self._stages: dict[Context, Stage] = {}
        self._empty = Records.empty(self.rules, self._matcher.diagnostics)
        self._ledger = _Ledger(self._empty, self._empty, Findings(), {})
        self._cards: dict[bool, tuple[_Ledger, Scorecard]] = {}
        self._warned: set[str] = set()
        self._damage = None

    @_one_thread_at_a_time
    def add(self, batches: Sequence[Batch], image_ids: Any = None) -> None:
        """Stage the shards of one call. Bad arguments change nothing."""
        count = sum(batch.num_images for batch in batches)
        ids = None if image_ids is None else checked_ids(image_ids, count)
        if not count:
            return
        kind = "no" if ids is None else "string" if ids.dtype.kind == "U" else "integer"
        if self._kind_of_ids not in (None, kind):
            raise ValueError(
                "image_ids must be given on every call or on none, and be all integers or all strings: "
                f"earlier calls had {self._kind_of_ids} ids, and this one has {kind} ids"
            )
        room = count if self._limit is None else self._limit - self.arrivals
        if room <= 0:
            self._warn_once(
                "limit",
                f"A whole batch came after num_images={self._limit} images and was left out. "
                "Call reset() between passes; with Module.fit, set num_images on validation_metric only.",
            )
        elif self._damage is None:
            self._kind_of_ids = kind
            self._stage_all(batches, ids, room)

    @_one_thread_at_a_time
    def begin_window(self) -> None:
        """Start afresh for ``scorecard(window=True)``, keeping everything for ``scorecard()``."""
        ledger = self.settle()
        earlier = merge_records([ledger.earlier, ledger.window])
        self._ledger = _Ledger(earlier, self._empty, ledger.findings, {})

    @_one_thread_at_a_time
    def scorecard(self, window: bool = False) -> Scorecard:
        """Match what is staged and score it all. With nothing new, the same object comes back."""
        ledger = self.settle()
        if self._damage is not None:
            raise RuntimeError(f"The metric's figures would be wrong, since {self._damage}. Call reset().")
        if ledger.findings.fault is not None:
            raise ValueError(ledger.findings.fault.cause)
        window = window or not ledger.earlier.num_images
        if window not in self._cards or self._cards[window][0] is not ledger:
            records = ledger.window if window else merge_records([ledger.earlier, ledger.window])
            card = Scorecard(self.rules, self.class_names, records)
            self._warn_about(card, ledger.findings)
            self._cards[window] = ledger, card
        return self._cards[window][1]

    @_one_thread_at_a_time
    def settle(self) -> _Ledger:
        """The ledger, with every stage matched and merged into it."""
        if self._damage is not None:
            return self._ledger
        for stage in self._stages.values():
            self._flush(stage)
        ledger = self._ledger
        if ledger.pending:
            records, findings = zip(*(part for _, parts in sorted(ledger.pending.items()) for part in parts))
            window = merge_records([ledger.window, *records])
            self._ledger = _Ledger(
                ledger.earlier, window, reduce(Findings.plus, findings, ledger.findings), {}
            )
        return self._ledger

    @_one_thread_at_a_time
    def __getstate__(self) -> dict[str, Any]:
        """Only what is on the host, so that a copy needs no device."""
        self.settle()
        return {**vars(self), "_stages": {}, "_cards": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _stage_all(self, batches: Sequence[Batch], ids: np.ndarray | None, room: int) -> None:
        # Stays set unless the whole call goes through: nobody could tell how much of it had counted.
        self._damage = "an update was interrupted or failed part way"
        was_recording = mx.autograd.set_recording(False)
        try:
            done = 0
            for batch in batches:
                for piece in self._pieces(batch, min(batch.num_images, room - done)):
                    piece_ids = None if ids is None else ids[done : done + piece.num_images]
                    stage = self._stage_for(piece)
                    stage.keep_pace(call=self.arrivals)
                    stage.add(piece, self.arrivals + done, piece_ids)
                    done += piece.num_images
            self.arrivals += done
        finally:
            mx.autograd.set_recording(was_recording)
        self._damage = None

    def _pieces(self, batch: Batch, count: int) -> list[Batch]:
        """The first ``count`` images, in pieces that fit a stage."""
        if count == batch.num_images == 1:
            return [batch]
        step = images_in_budget(batch, self._matcher.budget)
        return [batch.images(start, min(start + step, count)) for start in range(0, count, step)]

    def _stage_for(self, batch: Batch) -> Stage:
        """The stage of the batch's context, matched and emptied first if it has no room."""
        stage = self._stages.get(batch.ctx)
        if stage is not None:
            if stage.fits(batch):
                return stage
            self._flush(stage)
            if stage.suits(batch, self._matcher.budget):
                return stage
            del stage, self._stages[batch.ctx]
        self._stages[batch.ctx] = Stage(batch, self._matcher.budget)
        return self._stages[batch.ctx]

    def _flush(self, stage: Stage) -> None:
        if not stage.arrivals:
            return
        with matching_scope():
            try:
                ids = np.concatenate(stage.ids) if stage.ids else np.array(stage.arrivals, np.int64)
                self._ledger.pending[stage.arrivals[0]] = list(self._match(stage, ids, 0, len(ids)))
            except MXNetError:
                # MXNet raises a kernel's error once, and then hands out garbage.
                self._damage = "MXNet failed on some of its batches"
                raise
            before, self._damage = self._damage, "it was interrupted while emptying its stage"
            stage.clear()
            self._damage = before

    def _match(
        self, stage: Stage, ids: np.ndarray, first: int, stop: int
    ) -> Iterator[tuple[Records, Findings]]:
        """Match some of a stage's images, in as many chunks as their boxes need."""
        matcher, dataset, count = self._matcher, self._dataset, stop - first
        preds, labels = stage.preds.select(first, stop), stage.labels.select(first, stop)
        objects = len(labels.rows) if dataset is None else dataset.count(ids[first:stop])
        chunks = min(matcher.budget.chunks_for(len(preds.rows), objects), count)
        if chunks > 1:
            del preds, labels
            for i in range(chunks):
                yield from self._match(
                    stage, ids, first + count * i // chunks, first + count * (i + 1) // chunks
                )
            return
        rows = preds.gather(), labels.gather()
        if dataset is not None:
            rows = dataset.pair(rows[0], ids[first:stop], stage.ctx)
        records, findings = matcher.match(*rows, ids[first:stop], bool(stage.ids), preds.score_dtype)
        if findings.fault is not None:
            image = first + findings.fault.image
            name = f"id {ids[image].item()!r}" if stage.ids else f"{ids[image]} (counting from 0 since reset)"
            fault = Fault(stage.arrivals[image], f"In image {name}, {findings.fault.cause}")
            findings = findings._replace(fault=fault)
        yield records, findings

    def _warn_about(self, card: Scorecard, findings: Findings) -> None:
        for kind, message in findings.warnings(self.rules):
            self._warn_once(kind, message)
        unnamed = () if self.class_names is None else card.keys[len(self.class_names) :]
        if unnamed:
            listed = ", ".join(map(str, unnamed[:20])) + ", ..." * (len(unnamed) > 20)
            self._warn_once(
                "unnamed",
                f"Class ids beyond the {len(card.keys) - len(unnamed)} class_names: {listed}. "
                "They are scored, and count in the mean.",
            )

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warnings.warn(message, stacklevel=5)
