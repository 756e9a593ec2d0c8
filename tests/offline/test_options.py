"""The options of a protocol or a kind that is registered elsewhere reach it with no edit here."""

import inspect
import json
from dataclasses import dataclass

import pytest
from PIL import Image

import gpu_map
from gpu_map.cli import main
from gpu_map.kinds.boxes import Boxes
from gpu_map.offline.evaluate import split_options
from gpu_map.offline.rescore import rescore
from gpu_map.protocol.voc import VOCRules
from gpu_map.structures.kind import KINDS
from gpu_map.structures.rules import PROTOCOLS

TRUTH = {
    "images": [{"id": 1}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 100, 100]}],
}
DETECTIONS = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 100, 62], "score": 0.5}]


@dataclass(frozen=True)
class WeightedRules(VOCRules):
    ap_weight: float = 1.0
    protocol = "weighted"

    def average_precision(self, curves):
        return super().average_precision(curves) * self.ap_weight

    def options(self):
        return {"ap_weight": self.ap_weight}

    defaults_for_rescoring = options


def weighted_rules(ap_weight=1.0):
    return WeightedRules(**vars(PROTOCOLS["voc"]()), ap_weight=ap_weight + 0.0)


@dataclass(frozen=True)
class TaggedBoxes(Boxes):
    tag: str = "none"
    name = "tagged"


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "weighted", weighted_rules)
    monkeypatch.setitem(KINDS, "tagged", TaggedBoxes)


def test_evaluate_and_rescore_pass_them_on():
    options = {"iou_type": "tagged", "tag": "x", "ap_weight": 0.25}
    result = gpu_map.evaluate(TRUTH, DETECTIONS, "weighted", diagnostics=True, **options)
    assert (result.mean_ap, result.rules.kind) == (0.25, TaggedBoxes("x"))

    def rescored(**options):
        card = rescore(result._card, None, None, None, 256, True, options)
        return card.mean_ap, card.rules.iou_type, card.rules.kind.options()

    assert rescored(ap_weight=0.5, tag=None, iou_type=None) == (0.5, "tagged", {"tag": "x"})
    assert rescored(tag="y") == (0.25, "tagged", {"tag": "y"})
    assert rescored(iou_type="bbox") == (0.25, "bbox", {})
    with pytest.raises(TypeError, match=r"rescore\(\) got an unexpected keyword argument 'tga'"):
        rescored(tga="y")


def test_the_command_has_a_flag_for_each(tmp_path, capsys):
    files = [tmp_path / "truth.json", tmp_path / "detections.json"]
    for path, content in zip(files, (TRUTH, DETECTIONS)):
        path.write_text(json.dumps(content))
    command = ["evaluate", *map(str, files), "--json", "--protocol", "weighted"]
    assert main([*command, "--ap-weight", "0.25", "--iou-type", "tagged", "--tag", "x"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["mAP"], printed["rules"]["tag"]) == (0.25, "x")
    assert main([*command, "--ap-weight", "heavy"]) == 1
    assert capsys.readouterr().err.startswith("gpu-map: error: ")
    assert main([*command[:-2], "--area-ranges", '{"huge": [5000, 1e10]}']) == 0
    assert json.loads(capsys.readouterr().out)["rules"]["area_ranges"]["huge"] == [5000, 1e10]


def test_a_keyword_is_honoured_or_refused():
    for value in (0.5, None):
        with pytest.raises(TypeError, match=r"evaluate\(\) got an unexpected keyword argument 'iou'"):
            gpu_map.evaluate(TRUTH, DETECTIONS, iou=value)
    with pytest.raises(ValueError, match="protocol 'coco' does not take ap_weight"):
        gpu_map.evaluate(TRUTH, DETECTIONS, ap_weight=0.5)


def test_every_parameter_of_evaluate_has_a_use():
    parameters = dict.fromkeys(inspect.signature(gpu_map.evaluate).parameters)
    rule_options, reading = split_options(parameters)
    others = parameters.keys() - rule_options.keys() - set(reading._fields)
    own = {"truth", "detections", "protocol", "ctx", "diagnostics", "memory_mb", "rule_options"}
    assert others == own


@pytest.mark.parametrize("protocol", ["voc", "voc07", "coco"])
def test_iou_threshold_serves_every_protocol(protocol):
    maps = [gpu_map.evaluate(TRUTH, DETECTIONS, protocol, iou_threshold=iou).mean_ap for iou in (0.6, 0.65)]
    assert maps == pytest.approx([1, 0])


def test_classes_names_the_ids_of_arrays():
    arrays = [[[1, 0, 0, 90, 90]]], [[[1, 0.9, 0, 0, 90, 90]]]
    assert gpu_map.evaluate(*arrays, classes=["cat", "dog"]).ap["dog"] == 1


def test_a_function_for_images_gets_the_id():
    truth = {**TRUTH, "images": [{"id": 1, "file_name": "cat.jpg"}]}
    pictures = {1: Image.new("RGB", (200, 100))}
    assert gpu_map.evaluate(truth, [[[1, 0.9, 0, 0, 0.5, 1]]], images=pictures.__getitem__).mean_ap == 1
