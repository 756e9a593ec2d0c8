"""A protocol, a kind of detection, a file format and an output each take one new thing and one line."""

from dataclasses import dataclass

import numpy as np
import pytest

import gpu_map
from gpu_map import protocol
from gpu_map.device import similarity
from gpu_map.device.similarity.boxes import BoxIoU

TRUTH = {
    "images": [{"id": 1}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}],
}
HALF = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 6], "score": 0.5}]


class Dice(BoxIoU):
    def overlaps(self, detections, objects, crowds):
        ious = super().overlaps(detections, objects, crowds)
        return ious * 2 / (ious + 1)


@dataclass(frozen=True)
class DiceRules(protocol.Rules):
    iou_thresholds: tuple = (0.7, 0.8)
    protocol, iou_type, matcher = "dice", "dice", "coco"
    area_ranges = max_dets = ()
    pixel_offset = 0


def test_a_protocol_with_a_similarity_of_its_own(monkeypatch):
    monkeypatch.setitem(similarity.SIMILARITIES, "dice", Dice)
    monkeypatch.setitem(protocol.PROTOCOLS, "dice", protocol.Protocol(DiceRules, ()))
    result = gpu_map.evaluate(TRUTH, HALF, "dice")  # IoU 0.6, and so Dice 0.75
    assert result.mean_ap == 0.5 and result.curve("cat", iou=0.7).recall.tolist() == [1]


def test_an_output_gets_each_evaluation_once_and_again_if_it_failed():
    metric, calls = gpu_map.MApMetric(), []

    def output(step, result):
        calls.append((step, result.num_images))
        if len(calls) == 1:
            raise OSError("No space left on device")

    metric._outputs = lambda *_: {"my output": output}
    for _ in range(2):
        metric.update(np.zeros((3, 1, 5)), np.zeros((3, 1, 6)))
        if not calls:
            with pytest.warns(UserWarning, match="my output.*No space left"):
                metric.get()
        metric.get(), metric.get(), metric.reset()
    assert calls == [(0, 3), (0, 3), (1, 3)]
