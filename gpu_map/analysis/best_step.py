"""Which of a run's steps can be ranked against each other, and which is the best.

An AP depends on its images, and a small set tends to score higher. So a pass that was cut short, or a quick
one on a subset, must not compete with the full passes.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Mapping

from ..storage.steps_folder import StepSummary


def ranked_steps(figures: Mapping[int, StepSummary]) -> list[int]:
    """The steps on the most images. If at least half of those share their images, only these."""
    image_sets = _largest_image_sets(figures)
    counts = Counter(image_set for image_set in image_sets.values() if image_set is not None)
    usual, count = max(counts.items(), key=lambda item: item[1], default=(None, 0))
    if count < 2 or count < sum(counts.values()) / 2:
        return list(image_sets)
    return [step for step, image_set in image_sets.items() if image_set in (usual, None)]


def mixed_images_note(figures: Mapping[int, StepSummary]) -> str | None:
    """A sentence, if the steps on the most images are not all on the same ones."""
    image_sets = _largest_image_sets(figures)
    if len(set(image_sets.values()) - {None}) < 2:
        return None
    ranked = ranked_steps(figures)
    cause = f"The steps on {figures[ranked[0]].num_images:,} images are not all on the same images."
    if len(ranked) == len(image_sets):
        return f"{cause} They are ranked together, so the best may just have had the easiest."
    return f"{cause} Only the {len(ranked):,} that share those of step {ranked[-1]} are ranked."


def best_step(values: Mapping[int, float]) -> int | None:
    """The first step with the highest value; None if all are NaN."""
    defined = (step for step, value in values.items() if not math.isnan(value))
    return max(defined, key=values.__getitem__, default=None)


def by_worth_keeping(figures: Mapping[int, StepSummary]) -> list[int]:
    """The steps that could be a run's best, the highest first, and then the others, the latest first.

    The steps that have records are enough to tell: the best of each of the largest image sets comes first,
    whichever of those is ranked.
    """
    image_sets = _largest_image_sets(figures)
    mean_aps = {step: figures[step].stats["mAP"] for step in image_sets}
    bests = {
        best_step({step: ap for step, ap in mean_aps.items() if image_sets[step] in (image_set, None)})
        for image_set in set(image_sets.values())
    }
    leaders = sorted((step for step in mean_aps if step in bests), key=lambda step: -mean_aps[step])
    return leaders + sorted(set(figures) - bests, reverse=True)


def _largest_image_sets(figures: Mapping[int, StepSummary]) -> dict[int, int | None]:
    """For each step on the most images, a checksum of them: of their ids, or else of their ground truth."""
    most = max((one.num_images for one in figures.values()), default=0)
    largest = {step: one for step, one in figures.items() if one.num_images == most}
    by_ids = all(one.ids_checksum is not None for one in largest.values() if one.gts_checksum is not None)
    return {step: one.ids_checksum if by_ids else one.gts_checksum for step, one in largest.items()}
