"""Draw the README's picture from the demo's detector: its curves, its errors, and one image."""

from __future__ import annotations

import matplotlib.pyplot as plt

from .shapes import validation_set
from .training import OUTPUT, demo_result

IMAGE_ID = 19  # two TPs, and a diamond taken for a circle


def main() -> None:
    result = demo_result()
    plt.rcParams["font.size"] = 9
    figure, (curves, errors, image) = plt.subplots(
        1, 3, figsize=(13, 4), layout="constrained", gridspec_kw={"width_ratios": (1.25, 1.1, 1)}
    )
    result.plot(ax=curves)
    result.errors().plot(ax=errors)
    result.draw(IMAGE_ID, validation_set().picture(IMAGE_ID), ax=image)
    figure.savefig(OUTPUT.parent / "docs" / "images" / "curves.png", dpi=120)


if __name__ == "__main__":
    main()
