"""What a result was cut down to."""

from __future__ import annotations

from typing import NamedTuple, Sequence


class Cut(NamedTuple):
    """The limits that `Result.select` has applied. None stands for no cut of that kind."""

    of_images: int | None = None  # how many images there were before
    class_ids: tuple[int, ...] | None = None  # those that are left, ascending
    min_score: float | None = None
    max_dets: int | None = None  # for each image and class

    def in_words(self, num_images: int, keys: tuple[str | int, ...]) -> str:
        parts = []
        if self.of_images is not None:
            parts.append(f"{num_images:,} of {self.of_images:,} images")
        if self.class_ids is not None:
            parts.append(classes_in_words(keys))
        if self.min_score is not None:
            parts.append(f"score >= {self.min_score:g}")
        if self.max_dets is not None:
            parts.append(f"at most {self.max_dets} per image and class")
        return "; ".join(filter(None, parts))


def classes_in_words(keys: Sequence[str | int]) -> str:
    """A few classes by name, and many by their number."""
    return ", ".join(map(str, keys)) if 0 < len(keys) <= 5 else f"{len(keys):,} classes"
