"""Mix-ups of poses and rotated boxes."""

import numpy as np
import pytest

from gpu_map import COCOKeypointMetric, DetectionMetric, InputError, InputWarning

from .scenes import as_format, scene

pytestmark = pytest.mark.filterwarnings("error::gpu_map.GpuMapWarning")

RNG = np.random.default_rng(0)
LABELS = scene(classes=1)[0][:, :1]
HEADS = np.tile([0, 0.9], (len(LABELS), 1, 1))
POINTS = RNG.uniform(LABELS[:, :, None, 1:3], LABELS[:, :, None, 3:5], (len(LABELS), 1, 17, 2))
TURNED = np.dstack([as_format(LABELS, "cxcywh"), RNG.uniform(-90, 90, (len(LABELS), 1))])


def of_poses(labels=LABELS, points=POINTS, found=POINTS, **options):
    metric = COCOKeypointMetric(**options)
    metric.update(labels, HEADS, np.insert(points, 2, 2, axis=3), found)
    return metric.get()[1]


def of_turned(factors, box_format="cxcywh-deg-cw"):
    metric = DetectionMetric("dota", box_format=box_format)
    metric.update(TURNED, np.dstack([HEADS, TURNED[..., 1:] * factors]))
    return metric.get()[1]


def test_a_poses_box_with_sizes_is_not_put_in_order():
    with pytest.raises(InputError, match="box_format='xywh'"):
        of_poses(as_format(LABELS, "xywh"))
    assert of_poses(as_format(LABELS, "xywh"), box_format="xywh") == of_poses() == 1


def test_points_at_the_scale_of_a_heat_map_are_refused():
    with pytest.raises(InputError, match="another scale"):
        of_poses(found=POINTS / 4)


def test_normalised_points_beside_boxes_in_pixels_are_refused():
    with pytest.raises(InputError, match="any pose would match"):
        of_poses(points=POINTS / 640, found=POINTS / 640)


def test_rotated_boxes_at_another_scale_are_refused():
    with pytest.raises(InputError, match="factor of about 2"):
        of_turned([0.5, 0.5, 0.5, 0.5, 1])


def test_radians_on_one_side_get_the_format_that_fits():
    radians = [1, 1, 1, 1, np.pi / 180]
    with pytest.warns(InputWarning, match="'cxcywh-deg-cw', 'cxcywh-rad-cw'"):
        of_turned(radians)
    assert of_turned(radians, ("cxcywh-deg-cw", "cxcywh-rad-cw")) == pytest.approx(1)
