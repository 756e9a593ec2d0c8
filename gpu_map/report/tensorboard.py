"""mAP, each class's AP and native PR curves for TensorBoard: what ``tensorboard_path`` writes."""

from __future__ import annotations

import os
import socket
import struct
import time
import uuid
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np

from ..extras import require
from ..scoring.matching import Matching
from ..scoring.scorecard import ClassKey
from .outputs import tag_stems, writable_folder

# TensorBoard labels a curve's points with evenly spaced thresholds from 0 to 1.
_THRESHOLDS = np.arange(101) / 100


class TensorBoardLog:
    """Appends to one event file per process.

    tensorboardX encodes the events, but its writer is not used: that has a thread, which would hide
    a failed write from the caller, and an open file, which could not be pickled.
    """

    def __init__(self, folder: Any) -> None:
        require("tensorboardX", "tensorboard", "tensorboard_path")
        self.folder = writable_folder(folder, "tensorboard_path")
        self._files: dict[tuple[str, int], Path] = {}  # by host and process

    def write(self, step: int, mean_ap: float, ap: Mapping[ClassKey, float], matching: Matching) -> None:
        """Log one evaluation. It is on disk on return. Classes whose AP is undefined are left out."""
        from tensorboardX.proto.event_pb2 import Event

        now, writer = time.time(), (socket.gethostname(), os.getpid())
        events = [Event(wall_time=now, step=step, summary=one) for one in _summaries(mean_ap, ap, matching)]
        # Forgotten until the write succeeds: a reader stops at half a record, so nothing may follow one.
        path = self._files.pop(writer, None)
        if path is None or not path.exists():
            path = self.folder / f"events.out.tfevents.{now:.0f}.{writer[0]}.{uuid.uuid4().hex[:8]}"
            events.insert(0, Event(wall_time=now, file_version="brain.Event:2"))
        records = b"".join(_record(event.SerializeToString()) for event in events)
        self.folder.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(records)
        self._files[writer] = path


def _summaries(mean_ap: float, ap: Mapping[ClassKey, float], matching: Matching) -> Iterator[Any]:
    from tensorboardX.summary import pr_curve_raw, scalar

    card = matching.card
    tags = tag_stems(tuple(dict.fromkeys([*card.keys, *ap])))
    yield scalar("mAP", float(mean_ap))
    for key, value in ap.items():
        if not np.isnan(value):
            yield scalar(f"AP/{tags[key]}", float(value))
    scores = card.records.detections.scores
    probabilities = not ((scores < 0) | (scores > 1)).any()
    for place in np.flatnonzero(~np.isnan(matching.ap)).tolist():
        columns = _pr_columns(matching, place, probabilities)
        yield pr_curve_raw(f"PR/{tags[card.keys[place]]}", *columns, num_thresholds=len(_THRESHOLDS))


def _pr_columns(matching: Matching, place: int, probabilities: bool) -> tuple[np.ndarray, ...]:
    """TP, FP, TN, FN, precision and recall at each threshold.

    Where scores are not probabilities, TensorBoard's threshold stands for that quantile of the
    class's scores. The first keeps everything, NaN scores too.
    """
    rows = matching.counted_rows(place)
    scores = matching.card.records.detections.scores[rows]
    rising = scores[~np.isnan(scores)][::-1]
    cuts = _THRESHOLDS.astype(rising.dtype)
    if not probabilities and len(rising):
        cuts = rising[np.round(_THRESHOLDS * (len(rising) - 1)).astype(int)]
    kept = len(rising) - np.searchsorted(rising, cuts)  # (101,)
    kept[0] = len(rows)
    hits = np.append(0, np.cumsum(matching.true_positives[rows]))[kept]  # (101,)
    objects = matching.object_counts[place]
    true_negatives = np.zeros_like(hits)  # detection has none to count
    return (
        hits,
        kept - hits,
        true_negatives,
        objects - hits,
        hits / np.maximum(kept, 1),
        hits / max(objects, 1),
    )


def _record(payload: bytes) -> bytes:
    """The TFRecord framing: the length and the payload, each followed by its checksum."""
    from tensorboardX.record_writer import masked_crc32c

    parts = (struct.pack("<Q", len(payload)), payload)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
