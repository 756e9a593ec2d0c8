"""Train a small SSD with Gluon, validate it after each epoch, and write its history and curves to output/.

A run that was stopped goes on after its last validated epoch.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import shutil
import time
from typing import Sequence

import gpu_map
from gpu_map.extras import require

from .shapes import CLASS_NAMES, validation_set
from .ssd import best_context, new_network
from .training import (
    EPOCHS,
    OUTPUT,
    checkpoint,
    history_folder,
    positive_integer,
    save_checkpoint,
    train,
    validate,
)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=positive_integer, default=EPOCHS, help="default: %(default)s")
    epochs = parser.parse_args(arguments).epochs

    ctx = best_context()
    net, data = new_network(ctx), validation_set()
    history = gpu_map.History(history_folder(epochs))
    done = max(history.steps, default=0)
    if 0 < done < epochs and checkpoint(done, epochs).exists():
        print(f"Going on after epoch {done}")
        net.load_parameters(str(checkpoint(done, epochs)), ctx)
    else:
        done = 0
        shutil.rmtree(history.folder, ignore_errors=True)
    # Left to itself, the step goes on from the last in the history. Epochs here count from 1.
    metric = gpu_map.MApMetric(
        class_names=CLASS_NAMES, diagnostics=True, history=history, step=None if done else 1
    )
    require("matplotlib", "plot", "The demo's picture")  # now, not after the training
    print(f"Training a small SSD on {ctx}, to find {', '.join(CLASS_NAMES)}", flush=True)

    started = time.monotonic()
    for epoch, loss in train(net, ctx, epochs, done):
        save_checkpoint(net, epoch, epochs)
        metric.reset()
        validate(net, data, metric, ctx)
        _, values = metric.get()  # each class's AP, then the mean. It also adds to the history.
        seconds = time.monotonic() - started
        print(
            f"epoch {epoch:2}/{epochs}  loss {loss:.3f}  mAP {values[-1]:.3f}  {seconds:3.0f} s", flush=True
        )

    result = metric.result()
    print(f"\n{result}\n")
    result.plot().figure.savefig(OUTPUT / "curves.png", dpi=130, bbox_inches="tight")
    result.save(OUTPUT / "result.npz")
    history.plot().figure.savefig(OUTPUT / "history.png", dpi=130, bbox_inches="tight")
    print(f"The best epoch is {history.best().step}. To list them all: gpu-map show {history.folder}")
    print(f"Wrote curves.png, history.png, result.npz and checkpoints/ to {OUTPUT}")


def demo_history() -> gpu_map.History:
    """The history of the demo's run, which is made or finished first if need be."""
    if EPOCHS not in gpu_map.History(history_folder()):
        with contextlib.redirect_stdout(io.StringIO()):
            main([])
        pyplot = require("matplotlib.pyplot", "plot", "The demo's picture")
        pyplot.close("all")  # or a notebook would show the demo's figures
    return gpu_map.History(history_folder())


if __name__ == "__main__":
    main()
