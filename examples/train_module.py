"""Train the same SSD with Module.fit, the way that mxnet-ssd does, and write each class's curve."""

from __future__ import annotations

import argparse
import logging
import sys
from typing import Any

import gpu_map
from gpu_map.device.runtime import mx

from .shapes import CLASS_NAMES, Shapes, training_set, validation_set
from .ssd import SSD, best_context, detections, targets
from .training import BATCH_SIZE, OUTPUT, optimizer_for, positive_integer

DETECTIONS = 2  # their place among the symbol's outputs


def training_symbol() -> Any:
    """The outputs are the class loss, the box loss and the detections."""
    anchors, logits, offsets = SSD()(mx.sym.var("data"))
    wanted_offsets, mask, classes = targets(mx.sym, anchors, logits, mx.sym.var("label"))
    class_loss = mx.sym.SoftmaxOutput(
        logits, classes, multi_output=True, use_ignore=True, ignore_label=-1, normalization="valid"
    )
    box_errors = mx.sym.smooth_l1((offsets - wanted_offsets) * mask, scalar=1)
    box_loss = mx.sym.MakeLoss(box_errors, normalization="valid")
    rows = mx.sym.BlockGrad(detections(mx.sym, anchors, logits, offsets))
    return mx.sym.Group([class_loss, box_loss, rows])


def iterator(data: Shapes, shuffle: bool = False) -> Any:
    return mx.io.NDArrayIter(data.images, data.labels, BATCH_SIZE, shuffle, label_name="label")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=positive_integer, default=4, help="default: %(default)s")
    epochs = parser.parse_args().epochs
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    mx.random.seed(0)

    training, validation = training_set(), validation_set()
    validation_metric = gpu_map.VOC07MApMetric(
        class_names=CLASS_NAMES,
        pred_idx=DETECTIONS,
        roc_output_path=OUTPUT / "roc",
        num_images=len(validation),  # Module pads the last batch with images that it has shown already
    )
    optimizer = optimizer_for(epochs * len(training) // BATCH_SIZE)
    optimizer.rescale_grad = 1 / BATCH_SIZE  # Module expects it; Adam does not mind the scale
    module = mx.mod.Module(training_symbol(), label_names=["label"], context=best_context())
    module.fit(
        iterator(training, shuffle=True),
        iterator(validation),
        eval_metric=gpu_map.VOC07MApMetric(pred_idx=DETECTIONS),
        validation_metric=validation_metric,
        batch_end_callback=mx.callback.Speedometer(BATCH_SIZE, frequent=50),
        optimizer=optimizer,
        initializer=mx.init.Xavier(),
        num_epoch=epochs,
    )
    print(f"\n{validation_metric.result()}\n\nWrote each class's curve to {OUTPUT / 'roc'}")


if __name__ == "__main__":
    main()
