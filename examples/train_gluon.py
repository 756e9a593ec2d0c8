"""Train a small SSD with Gluon, validate it after each epoch, and write its curves to output/."""

from __future__ import annotations

import argparse
import time

import gpu_map
from gpu_map.extras import require

from .shapes import CLASS_NAMES, validation_set
from .ssd import best_context, new_network
from .training import EPOCHS, OUTPUT, positive_integer, save_checkpoint, train, validate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=positive_integer, default=EPOCHS, help="default: %(default)s")
    epochs = parser.parse_args().epochs

    ctx = best_context()
    net, data = new_network(ctx), validation_set()
    metric = gpu_map.MApMetric(class_names=CLASS_NAMES)
    require("matplotlib", "plot", "The demo's picture")  # now, not after the training
    print(f"Training a small SSD on {ctx}, to find {', '.join(CLASS_NAMES)}", flush=True)

    started = time.monotonic()
    for epoch, loss in train(net, ctx, epochs):
        metric.reset()
        validate(net, data, metric, ctx)
        _, values = metric.get()  # each class's AP, then the mean
        save_checkpoint(net, epoch, epochs)
        seconds = time.monotonic() - started
        print(
            f"epoch {epoch:2}/{epochs}  loss {loss:.3f}  mAP {values[-1]:.3f}  {seconds:3.0f} s", flush=True
        )

    result = metric.result()
    print(f"\n{result}\n")
    result.plot().figure.savefig(OUTPUT / "curves.png", dpi=130, bbox_inches="tight")
    result.save(OUTPUT / "result.npz")
    print(f"Wrote curves.png, result.npz and checkpoints/ to {OUTPUT}")


if __name__ == "__main__":
    main()
