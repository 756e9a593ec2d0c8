"""Which of a run's steps can be ranked against each other, and which is the best.

An AP depends on its images, and a small set tends to score higher. So a pass that was cut short, or a quick
one on a subset, must not compete with the full passes.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Mapping

from ..storage.steps_folder import StepSummary

# A step on so many of the images was probably meant as a full pass.
_NEARLY_ALL = 0.9


def ranked_steps(summaries: Mapping[int, StepSummary]) -> list[int]:
    """The steps on the most images. If at least half of those share their images, only these."""
    image_sets = _largest_image_sets(summaries)
    counts = Counter(image_set for image_set in image_sets.values() if image_set is not None)
    usual, count = max(counts.items(), key=lambda item: item[1], default=(None, 0))
    if count < 2 or count < sum(counts.values()) / 2:
        return list(image_sets)
    return [step for step, image_set in image_sets.items() if image_set in (usual, None)]


def doubts(summaries: Mapping[int, StepSummary]) -> list[str]:
    """A sentence for each reason to doubt that the right steps are ranked."""
    notes = _mixed_images_note(summaries), _nearly_whole_note(summaries)
    return [note for note in notes if note is not None]


def _nearly_whole_note(summaries: Mapping[int, StepSummary]) -> str | None:
    """One such step may be a pass that was killed, or is still running. Several in a row are not."""
    ranked = ranked_steps(summaries)
    later = [step for step in _nearly_whole(summaries) if step > ranked[-1]]
    most = max((summary.num_images for summary in summaries.values()), default=0)
    smaller = [step for step in later if summaries[step].num_images < most]
    if len(smaller) < 2:
        return None
    return (
        f"The steps from {smaller[0]} on are not ranked: they have {summaries[smaller[0]].num_images:,} "
        f"images, and step {ranked[-1]} has {most:,}. If the set has changed, use another folder."
    )


def _mixed_images_note(summaries: Mapping[int, StepSummary]) -> str | None:
    """A sentence, if the steps on the most images are not all on the same ones."""
    image_sets = _largest_image_sets(summaries)
    if len(set(image_sets.values()) - {None}) < 2:
        return None
    ranked = ranked_steps(summaries)
    cause = f"The steps on {summaries[ranked[0]].num_images:,} images are not all on the same images."
    if len(ranked) == len(image_sets):
        return f"{cause} They are ranked together, so the best may just have had the easiest."
    return f"{cause} Only the {len(ranked):,} that share those of step {ranked[-1]} are ranked."


def best_step(values: Mapping[int, float]) -> int | None:
    """The first step with the highest value; None if all are NaN."""
    defined = (step for step, value in values.items() if not math.isnan(value))
    return max(defined, key=values.__getitem__, default=None)


def by_worth_keeping(summaries: Mapping[int, StepSummary]) -> list[int]:
    """The steps that could be a run's best, the highest first, and then the others, the latest first.

    The steps that have records are enough to tell: the best of each large image set comes first, whichever
    of those is ranked.
    """
    image_sets = _image_sets(_nearly_whole(summaries))
    mean_aps = {step: summaries[step].stats["mAP"] for step in image_sets}
    bests = {
        best_step({step: ap for step, ap in mean_aps.items() if image_sets[step] in (image_set, None)})
        for image_set in set(image_sets.values())
    }
    leaders = sorted(
        (step for step in mean_aps if step in bests),
        key=lambda step: (-summaries[step].num_images, -mean_aps[step]),
    )
    return leaders + sorted(set(summaries) - bests, reverse=True)


def _nearly_whole(summaries: Mapping[int, StepSummary], share: float = _NEARLY_ALL) -> dict[int, StepSummary]:
    most = max((summary.num_images for summary in summaries.values()), default=0)
    return {step: summary for step, summary in summaries.items() if summary.num_images >= share * most}


def _largest_image_sets(summaries: Mapping[int, StepSummary]) -> dict[int, int | None]:
    return _image_sets(_nearly_whole(summaries, share=1))


def _image_sets(summaries: Mapping[int, StepSummary]) -> dict[int, int | None]:
    """For each step, a checksum of its images: of their ids, or else of their ground truth."""
    known = [summary for summary in summaries.values() if summary.gts_checksum is not None]
    by_ids = all(summary.ids_checksum is not None for summary in known)
    return {
        step: summary.ids_checksum if by_ids else summary.gts_checksum for step, summary in summaries.items()
    }
