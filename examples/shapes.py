"""Generated pictures of coloured shapes on a noisy ground, with their boxes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

import numpy as np

SIZE = 64
MAX_OBJECTS = 4

# Which points (x, y) of the square from -1 to 1 each shape covers.
_COVERS = {
    "circle": lambda x, y: np.hypot(x, y) <= 1,
    "square": lambda x, y: np.maximum(abs(x), abs(y)) <= 1,
    "triangle": lambda x, y: 2 * abs(x) <= y + 1,
    "diamond": lambda x, y: abs(x) + abs(y) <= 1.1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.75) <= 0.25,
    "cross": lambda x, y: np.minimum(abs(x), abs(y)) <= 0.3,
}
CLASS_NAMES = tuple(_COVERS)
_SHARES = (0.26, 0.22, 0.2, 0.07, 0.12, 0.13)  # uneven, as in real data


@dataclass(frozen=True)
class Shapes:
    """Pictures and labels. An image's id is its index."""

    images: np.ndarray  # (n, 3, SIZE, SIZE) float32 in [0, 1]
    labels: np.ndarray  # (n, MAX_OBJECTS, 5): id, x1, y1, x2, y2 in [0, 1]; padded with -1

    def __len__(self) -> int:
        return len(self.images)

    def picture(self, image_id: int) -> np.ndarray:
        """One image as (height, width, 3), the way that plots take it."""
        return self.images[image_id].transpose(1, 2, 0)

    def batches(
        self, image_ids: np.ndarray | None = None, size: int = 32
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield ids, images and labels for those images, by default all of them in order."""
        image_ids = np.arange(len(self)) if image_ids is None else image_ids
        for start in range(0, len(image_ids), size):
            ids = image_ids[start : start + size]
            yield ids, self.images[ids], self.labels[ids]


def training_set(count: int = 4800) -> Shapes:
    return generate(count, seed=0)


def validation_set(count: int = 500) -> Shapes:
    return generate(count, seed=1)


def generate(count: int, seed: int) -> Shapes:
    """Draw ``count`` images with one to four shapes each, which may hide each other in part."""
    random = np.random.default_rng(seed)
    images = np.empty((count, 3, SIZE, SIZE), np.float32)
    labels = np.full((count, MAX_OBJECTS, 5), -1, np.float32)
    for image, rows in zip(images, labels):
        image[:] = random.uniform(0.05, 0.35, (3, 1, 1))
        for row in rows[: random.integers(1, MAX_OBJECTS + 1)]:
            row[:] = _draw_shape(image, random)
        image += 0.06 * random.standard_normal(image.shape, np.float32)
    return Shapes(images.clip(0, 1, out=images), labels)


def _draw_shape(image: np.ndarray, random: np.random.Generator) -> list[float]:
    class_id = random.choice(len(CLASS_NAMES), p=_SHARES)
    width, height = (random.uniform(11, 28) * random.uniform(0.85, 1.15, 2)).astype(int)
    left, top = random.integers(0, SIZE - width + 1), random.integers(0, SIZE - height + 1)
    x, y = np.meshgrid(_pixel_centres(width), _pixel_centres(height))  # (height, width) each
    covered = _COVERS[CLASS_NAMES[class_id]](x, y)
    image[:, top : top + height, left : left + width][:, covered] = random.uniform(0.3, 1, (3, 1))
    return [class_id, left / SIZE, top / SIZE, (left + width) / SIZE, (top + height) / SIZE]


def _pixel_centres(count: int) -> np.ndarray:
    return (2 * np.arange(count) + 1) / count - 1
