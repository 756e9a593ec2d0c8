"""mAP, each class's AP and native PR curves for TensorBoard: what ``tensorboard_path`` writes."""

from __future__ import annotations

import os
import socket
import struct
import time
import uuid
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np

from ...analysis.overview import scalars
from ...extras import require
from ...result import Result
from ...scoring.scorecard import Scorecard
from ...scoring.setting import Setting
from ...storage.atomic import writable_folder
from ...storage.names import tag_stems

# TensorBoard labels a curve's points with evenly spaced thresholds from 0 to 1.
_THRESHOLDS = np.arange(101) / 100


# The file that each process appends to, by folder, host and process.
_files: dict[tuple[Path, str, int], Path] = {}


class TensorBoardLog:
    """Appends to one event file for each process. ``aps`` may give other APs than the result's own.

    tensorboardX encodes the events, but its writer is not used: that has a thread, which would hide
    a failed write from the caller.
    """

    def __init__(self, folder: Path, aps: Callable[[Scorecard], np.ndarray] | None = None) -> None:
        self.folder, self._aps = folder, aps

    @staticmethod
    def checked(folder: Any) -> Path:
        require("tensorboardX", "tensorboard", "tensorboard_path")
        return writable_folder(folder, "tensorboard_path")

    @staticmethod
    def last_step(folder: Path) -> int | None:
        """The highest with an mAP. The folder may hold other logs, counted in batches."""
        from tensorboardX.proto.event_pb2 import Event

        payloads = (payload for path in folder.glob("*tfevents*") for payload in _payloads(path))
        events = (Event.FromString(payload) for payload in payloads if b"mAP" in payload)
        return max((e.step for e in events if any(v.tag == "mAP" for v in e.summary.value)), default=None)

    def __call__(self, step: int, result: Result) -> None:
        """Log one evaluation. It is on disk on return. Figures that are undefined are left out."""
        from tensorboardX.proto.event_pb2 import Event

        now, writer = time.time(), (self.folder, socket.gethostname(), os.getpid())
        aps = None if self._aps is None else self._aps(result._card)
        events = [Event(wall_time=now, step=step, summary=one) for one in _summaries(result._card, aps)]
        # Forgotten until the write succeeds: a reader stops at half a record, so nothing may follow one.
        path = _files.pop(writer, None)
        if path is None or not path.exists():
            path = self.folder / f"events.out.tfevents.{now:.0f}.{writer[1]}.{uuid.uuid4().hex[:8]}"
            events.insert(0, Event(wall_time=now, file_version="brain.Event:2"))
        records = b"".join(_record(event.SerializeToString()) for event in events)
        self.folder.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(records)
        _files[writer] = path


def _summaries(card: Scorecard, aps: np.ndarray | None) -> Iterator[Any]:
    from tensorboardX.summary import pr_curve_raw, scalar

    setting, tags = Setting.select(card), tag_stems(card.keys)
    for tag, value in scalars(card, aps).items():
        yield scalar(tag, value)
    scores = card.records.detections.scores
    probabilities = not ((scores < 0) | (scores > 1)).any()
    for place in np.flatnonzero(~np.isnan(setting.ap)).tolist():
        columns = _pr_columns(setting, place, probabilities)
        yield pr_curve_raw(f"PR/{tags[card.keys[place]]}", *columns, num_thresholds=len(_THRESHOLDS))


def _pr_columns(setting: Setting, place: int, probabilities: bool) -> tuple[np.ndarray, ...]:
    """TP, FP, TN, FN, precision and recall at each threshold.

    Where scores are not probabilities, TensorBoard's threshold stands for that quantile of the
    class's scores. The first keeps everything, NaN scores too.
    """
    rows = setting.counted_rows(place)
    scores = setting.card.records.detections.scores[rows]
    rising = scores[~np.isnan(scores)][::-1]
    cuts = _THRESHOLDS.astype(rising.dtype)
    if not probabilities and len(rising):
        cuts = rising[np.round(_THRESHOLDS * (len(rising) - 1)).astype(int)]
    kept = len(rising) - np.searchsorted(rising, cuts)  # (101,)
    kept[0] = len(rows)
    hits = np.append(0, np.cumsum(setting.true_positives[rows]))[kept]  # (101,)
    objects = setting.gt_counts[place]
    true_negatives = np.zeros_like(hits)  # detection has none to count
    return (
        hits,
        kept - hits,
        true_negatives,
        objects - hits,
        hits / np.maximum(kept, 1),
        hits / max(objects, 1),
    )


def _payloads(path: Path) -> Iterator[bytes]:
    """The whole records of an event file. A killed run can leave half of one at its end."""
    with path.open("rb") as file:
        while len(head := file.read(12)) == 12 and _checksummed(head[:8]) == head:
            (length,) = struct.unpack("<Q", head[:8])
            body = file.read(length + 4)
            if len(body) == length + 4:
                yield body[:length]


def _record(payload: bytes) -> bytes:
    """The TFRecord framing: the length and the payload, each followed by its checksum."""
    return _checksummed(struct.pack("<Q", len(payload))) + _checksummed(payload)


def _checksummed(part: bytes) -> bytes:
    from tensorboardX.record_writer import masked_crc32c

    return part + struct.pack("<I", masked_crc32c(part))
