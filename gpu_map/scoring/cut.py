"""What a result was cut down to."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Sequence


class Cut(NamedTuple):
    """The limits that `Result.select` has applied. None stands for no cut of that kind."""

    of_images: int | None = None  # how many images there were before
    class_ids: tuple[int, ...] | None = None  # those that are left, ascending
    min_score: float | None = None
    max_dets: int | None = None  # for each image and class
    # Each class's key with its least score, which is None where nothing is kept.
    class_min_scores: tuple[tuple[str | int, float | None], ...] | None = None
    top_k: int | None = None  # for each image

    def with_min_scores(self, by_key: dict[str | int, float]) -> Cut:
        """The stricter of these and of any earlier ones. One that keeps every score is no cut."""
        scores = {key: math.inf if score is None else score for key, score in self.class_min_scores or ()}
        for key, score in by_key.items():
            scores[key] = max(score, scores.get(key, score))
        cutting = [
            (key, None if score == math.inf else score) for key, score in scores.items() if score > -math.inf
        ]
        return self._replace(class_min_scores=tuple(sorted(cutting, key=repr)) or None)

    def to_json(self) -> dict[str, Any]:
        """The keys that format 2 can lack are there only when they are set."""
        written: dict[str, Any] = {
            "of_images": self.of_images,
            "class_ids": None if self.class_ids is None else list(self.class_ids),
            "min_score": self.min_score,
            "max_dets": self.max_dets,
        }
        if self.class_min_scores is not None:
            written["class_min_scores"] = list(map(list, self.class_min_scores))
        if self.top_k is not None:
            written["top_k"] = self.top_k
        return written

    def in_words(self, num_images: int, keys: tuple[str | int, ...]) -> str:
        parts = []
        if self.of_images is not None:
            parts.append(f"{num_images:,} of {self.of_images:,} images")
        if self.class_ids is not None:
            parts.append(classes_in_words(keys))
        if self.min_score is not None:
            parts.append(f"score >= {self.min_score}")
        if self.class_min_scores is not None:
            parts.append("each class's threshold")
        if self.max_dets is not None:
            parts.append(f"at most {self.max_dets} per image and class")
        if self.top_k is not None:
            parts.append(f"at most {self.top_k} per image")
        return "; ".join(filter(None, parts))


def classes_in_words(keys: Sequence[str | int]) -> str:
    """A few classes by name, and many by their number."""
    return ", ".join(map(str, keys)) if 0 < len(keys) <= 5 else f"{len(keys):,} classes"
