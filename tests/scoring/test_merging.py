import pytest

from gpu_map import COCOMApMetric, MApMetric, VOC07MApMetric, merge

from ..scenes import NAMES, assert_same_records, feed, random_scene

LABELS, PREDS = random_scene(3)


@pytest.mark.parametrize("kind", [MApMetric, COCOMApMetric])
def test_parts_without_ids_follow_each_other(kind, ctx):
    parts = [feed(kind(), LABELS[rows], PREDS[rows], ctx).result() for rows in (slice(5), slice(5, 12))]
    merged = merge([kind().result(), parts[0], kind().result(), parts[1]])
    assert_same_records(merged, feed(kind(), LABELS, PREDS, ctx).result())
    assert merge([merged, merged]).num_images == 24


def test_diagnostics_survive_only_if_every_part_has_them(ctx):
    rich, plain = (feed(MApMetric(diagnostics=on), LABELS, PREDS, ctx).result() for on in (True, False))
    assert merge([rich, rich, MApMetric().result()])._card.records.has_diagnostics
    assert_same_records(merge([rich, plain]), merge([plain, plain]))


@pytest.mark.parametrize(
    ("other", "ids", "message"),
    [
        (VOC07MApMetric, None, "protocol: 'voc' and 'voc07'"),
        (lambda: MApMetric(0.7), None, "iou_threshold: 0.5 and 0.7"),
        (lambda: MApMetric(class_names=NAMES), None, "class_names: 0 names and 3"),
        (MApMetric, range(12), "integer image ids with others that have no image ids"),
    ],
)
def test_refusals_name_the_difference(other, ids, message, ctx):
    parts = [feed(MApMetric(), LABELS, PREDS, ctx), feed(other(), LABELS, PREDS, ctx, image_ids=ids)]
    with pytest.raises(ValueError, match=message):
        merge(part.result() for part in parts)
