"""Our metrics and their peers, behind one interface. Preparing the input is never timed."""

from __future__ import annotations

import contextlib
import importlib
import io
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable, Iterable, Sequence, Union

import numpy as np

import gpu_map

from .data import Data
from .memory import in_fresh_process, process_peak
from .timing import Setup, Timing, time_once


def feed(metric: Any, calls: Sequence[Sequence[Any]]) -> Any:
    """From the first ``update`` to the end of ``get``. Returns the metric."""
    for arguments in calls:
        metric.update(*arguments)
    metric.get()
    return metric


def fresh(make_metric: Callable[[], Any], calls: Sequence[Sequence[Any]]) -> Setup:
    def setup() -> Callable[[], Any]:
        metric = make_metric()
        return lambda: feed(metric, calls)

    return setup


def reused(metric: Any, calls: Sequence[Sequence[Any]]) -> Setup:
    """One metric for all runs, as in training. Its ``reset`` is timed too."""

    def run() -> Any:
        metric.reset()
        return feed(metric, calls)

    return lambda: run


@dataclass(frozen=True)
class VOCContender:
    """A module's ``VOC07MApMetric``, with GluonCV's interface."""

    name: str
    module: str
    options: dict[str, Any] = field(default_factory=dict)
    is_reused: bool = False

    def prepare(self, data: Data, ctx: Any) -> Setup:
        metric = importlib.import_module(self.module).VOC07MApMetric
        make_metric = partial(metric, class_names=data.class_names, **self.options)
        calls = data.column_calls(ctx)
        return reused(make_metric(), calls) if self.is_reused else fresh(make_metric, calls)

    def values(self, metric: Any) -> np.ndarray:
        """Each class's AP, and the mean."""
        return np.array(metric.get()[1])


@dataclass(frozen=True)
class OurCOCO:
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    with_stats: bool = False

    def prepare(self, data: Data, ctx: Any) -> Setup:
        names = data.class_names
        calls = data.row_calls(ctx)

        def setup() -> Callable[[], Any]:
            metric = gpu_map.COCOMApMetric(names, **self.options)

            def run() -> Any:
                feed(metric, calls)
                stats = metric.result().stats if self.with_stats else None
                return metric, stats

            return run

        return setup

    def values(self, outcome: Any) -> np.ndarray:
        """The whole precision and recall arrays, then the twelve summary values."""
        result = outcome[0].result()
        parts = [*(array.ravel() for array in result.coco_arrays()), list(result.stats.values())]
        return np.nan_to_num(np.concatenate(parts), nan=-1)


@dataclass(frozen=True)
class COCOPeer:
    """A library with pycocotools' interface, timed from an array of results to the end of ``accumulate``."""

    name: str
    gts_class: str
    evaluation_class: str

    def prepare(self, data: Data, ctx: Any) -> Setup:
        gts = self.load_gts(data)
        results = self.result_rows(data.preds)
        return lambda: lambda: self.evaluate(gts, results)

    def values(self, evaluation: Any) -> np.ndarray:
        arrays = evaluation.eval["precision"], evaluation.eval["recall"], self.summary(evaluation)
        return np.concatenate([np.ravel(array) for array in arrays])

    def load_gts(self, data: Data) -> Any:
        with _quiet():
            if not self.name.endswith("pycocotools"):
                return _imported(self.gts_class)(_coco_gts(data))
            gts = _imported(self.gts_class)()
            gts.dataset = _coco_gts(data)
            gts.createIndex()
            return gts

    def result_rows(self, preds: np.ndarray, first_image: int = 0) -> np.ndarray:
        """(D, 7), as ``loadRes`` takes them."""
        images, rows = _valid_rows(preds)
        return np.c_[images + first_image, rows[:, 2:4], rows[:, 4:6] - rows[:, 2:4], rows[:, 1], rows[:, 0]]

    def evaluate(self, gts: Any, results: np.ndarray) -> Any:
        with _quiet():
            evaluation = _imported(self.evaluation_class)(gts, gts.loadRes(results), "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
        return evaluation

    def summary(self, evaluation: Any) -> np.ndarray:
        with _quiet():
            evaluation.summarize()
        return np.array(evaluation.stats)


class StreamingPeer:
    """hotcoco's ``StreamingEval``, which matches each batch as it comes. It has the ground truth ready."""

    name = "hotcoco, streaming"

    def __init__(self, data: Data) -> None:
        gts = _coco_gts(data)
        self._categories = gts["categories"]
        self._images = gts["images"]
        self._annotations = gts["annotations"]
        self._starts = np.append(0, np.cumsum((data.labels[..., 0] >= 0).sum(axis=1))).tolist()  # (I + 1,)

    def summary(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """The twelve values, for the padded predictions of consecutive images."""
        stream = _imported("hotcoco.StreamingEval")(self._categories)
        first = 0
        for preds in batches:
            stop = first + len(preds)
            annotations = self._annotations[self._starts[first] : self._starts[stop]]
            stream.update(self._images[first:stop], annotations, HOTCOCO.result_rows(preds, first))
            first = stop
        with _quiet():
            evaluation = stream.finalize()
            evaluation.accumulate()
        return HOTCOCO.summary(evaluation)


Contender = Union[VOCContender, OurCOCO, COCOPeer]

OUR_VOC = VOCContender("gpu_map", "gpu_map.gluoncv")
OUR_VOC_REUSED = VOCContender("gpu_map, reused", "gpu_map.gluoncv", is_reused=True)
GLUONCV = VOCContender("GluonCV", "gluoncv.utils.metrics.voc_detection")
OUR_COCO = OurCOCO("gpu_map")
OUR_COCO_WITH_STATS = OurCOCO("gpu_map, and `stats`", with_stats=True)
HOTCOCO = COCOPeer("hotcoco", "hotcoco.COCO", "hotcoco.COCOeval")
ULTRAFAST = COCOPeer("ultrafast-pycocotools", "ultrafast_pycocotools.COCO", "ultrafast_pycocotools.COCOeval")
FASTER_COCO_EVAL = COCOPeer("faster-coco-eval", "faster_coco_eval.COCO", "faster_coco_eval.COCOeval_faster")
PYCOCOTOOLS = COCOPeer("pycocotools", "pycocotools.coco.COCO", "pycocotools.cocoeval.COCOeval")


def run_alone(contender: Contender, data: Data, ctx: Any) -> tuple[float, Timing]:
    """One run in a process of its own: its peak memory, and its time with its values."""
    return in_fresh_process(_warm_and_run, contender, data, ctx)


def _warm_and_run(contender: Contender, data: Data, ctx: Any) -> tuple[float, Timing]:
    contender.prepare(data.first(2), ctx)()()
    run = contender.prepare(data, ctx)()
    peak, timing = process_peak(lambda: time_once(run))
    return peak, timing._replace(outcome=contender.values(timing.outcome))


def _coco_gts(data: Data) -> dict[str, Any]:
    images, rows = _valid_rows(data.labels)
    annotations = [
        {
            "id": number,
            "image_id": image,
            "category_id": int(class_id),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
            "iscrowd": int(crowd > 0),
        }
        for number, (image, (class_id, x1, y1, x2, y2, crowd)) in enumerate(
            zip(images.tolist(), rows.tolist()), 1
        )
    ]
    return {
        "info": {},
        "images": [{"id": image, "width": 640, "height": 480} for image in range(len(data))],
        "categories": [{"id": int(name), "name": name} for name in data.class_names],
        "annotations": annotations,
    }


def _valid_rows(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    images, rows = np.nonzero(padded[..., 0] >= 0)
    return images, padded[images, rows].astype(np.float64)


def _imported(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def _quiet() -> Any:
    return contextlib.redirect_stdout(io.StringIO())
