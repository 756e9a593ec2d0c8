"""What a result was cut down to."""

from __future__ import annotations

from typing import NamedTuple


class Cut(NamedTuple):
    """None stands for no cut of that kind."""

    of_images: int | None = None  # how many images there were before
    class_ids: tuple[int, ...] | None = None  # those that are left, ascending
    min_score: float | None = None
    max_dets: int | None = None  # for each image and class

    def in_words(self, num_images: int, keys: tuple[str | int, ...]) -> str:
        classes = ", ".join(map(str, keys)) if 0 < len(keys) <= 5 else f"{len(keys):,} classes"
        parts = (
            self.of_images is not None and f"{num_images:,} of {self.of_images:,} images",
            self.class_ids is not None and classes,
            self.min_score is not None and f"score >= {self.min_score:g}",
            self.max_dets is not None and f"at most {self.max_dets} per image and class",
        )
        return "; ".join(part for part in parts if part)
