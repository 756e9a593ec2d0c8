"""Which of a run's steps can be ranked against each other, and which is the best.

An AP depends on its images, and a small set tends to score higher. So a pass that was cut short, a quick one
on a subset, or a final test on more images must not compete with the run's validations.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Mapping

from ..storage.steps_folder import StepSummary

Summaries = Mapping[int, StepSummary]  # by ascending step

# A set that has gained or lost a few images is still the same validation set.
_NEARLY_ALL = 0.95


def ranked_steps(summaries: Summaries) -> list[int]:
    """The steps on the largest set of images that two of them share; until there is one, on the most."""
    sets = image_sets(summaries)
    shared = [steps for steps in sets if len(steps) > 1]
    if not shared:
        most = max((summary.num_images for summary in summaries.values()), default=0)
        return [step for step, summary in summaries.items() if summary.num_images == most]
    shared.sort(key=lambda steps: (summaries[steps[0]].num_images, len(steps), steps[-1]), reverse=True)
    ranked, largest = shared[0], summaries[shared[0][0]]
    for steps in shared[1:]:
        is_interleaved = any(steps[0] < step < steps[-1] for step in ranked)
        if not is_interleaved and _is_edit_of(summaries[steps[0]], largest):
            ranked = ranked + steps
    return sorted(ranked)


def image_sets(summaries: Summaries) -> list[list[int]]:
    """The steps of each set. Where a run draws its images anew each time, all draws count as one set."""
    by_size: dict[int, list[int]] = defaultdict(list)
    for step, summary in summaries.items():
        by_size[summary.num_images].append(step)
    sets = []
    for steps in by_size.values():
        alike: list[list[int]] = []
        for step in steps:
            same = next((known for known in alike if summaries[step].has_images_of(summaries[known[-1]])), [])
            if not same:
                alike.append(same)
            same.append(step)
        sets += alike if 2 * max(map(len, alike)) >= len(steps) else [steps]
    return sets


def doubts(summaries: Summaries) -> list[str]:
    """A sentence for each way in which a run may be deliberate, and yet has no sure best."""
    ranked, notes = ranked_steps(summaries), []
    for steps in image_sets(summaries):
        first = summaries[steps[0]]
        if steps[0] in ranked and not all(first.has_images_of(summaries[step]) for step in steps):
            notes.append(
                f"The steps on {first.num_images:,} images are not all on the same images. They are ranked "
                "together, so the best may just have had the easiest."
            )
        if steps[0] > ranked[-1] and len(steps) > len(ranked):
            notes.append(
                f"The steps from {steps[0]} on are not ranked: they have {first.num_images:,} images, and "
                f"step {ranked[-1]} has {summaries[ranked[-1]].num_images:,}. If the validation set has "
                "changed, use another folder."
            )
    return notes


def best_step(values: Mapping[int, float]) -> int | None:
    """The first step with the highest value; None if all are NaN."""
    defined = (step for step, value in values.items() if not math.isnan(value))
    return max(defined, key=values.__getitem__, default=None)


def steps_to_keep(summaries: Summaries, keep: int, running: int | None) -> set[int]:
    """The best and the latest of the ranked steps. Beside them, the best of each other set, and the last.

    The pass at step ``running`` may go on to more images, so the best that it has beaten stays.
    """
    finished = {step: summary for step, summary in summaries.items() if step != running}
    bests = {
        best_step({step: summaries[step].stats["mAP"] for step in steps})
        for steps in image_sets(summaries) + image_sets(finished)
    }
    ranked = ranked_steps(summaries)
    by_worth = sorted(ranked, key=lambda step: (step in bests, step), reverse=True)
    odd = [step for step in summaries if step not in ranked]
    return {*by_worth[:keep], *(step for step in bests if step is not None), *odd[-1:]}


def takes_the_step(new: StepSummary, step: int, summaries: Summaries) -> bool:
    """Whether a pass replaces the one at its step. One on other images does not replace a validation."""
    ranked, former = ranked_steps(summaries), summaries.get(step)
    if former is None or new.has_images_of(former):
        return True
    if any(new.num_images == summaries[other].num_images for other in ranked):
        return step in ranked_steps({**summaries, step: new})
    return new.num_images > former.num_images and not (step in ranked and len(ranked) > 1)


def killed_step(summaries: Summaries) -> int | None:
    """The last step, if it looks like a metric's pass that was cut short: smaller, and alone in its size."""
    if not summaries:
        return None
    step, last = max(summaries.items())
    ranked = [summaries[other] for other in ranked_steps(summaries)]
    is_alone = sum(summary.num_images == last.num_images for summary in summaries.values()) == 1
    was_added = last.pass_id is None and last.order is not None
    # Where each pass is written just once, no running `get` can have left a part of one.
    has_running_gets = any(summary.revision != 1 for summary in (*ranked, last))
    is_short = last.num_images < ranked[-1].num_images
    return step if is_short and is_alone and has_running_gets and not was_added else None


def _is_edit_of(summary: StepSummary, largest: StepSummary) -> bool:
    """As many images under other ids are another set. Without ids, they may have had a label corrected."""
    if summary.num_images == largest.num_images:
        return summary.ids_checksum is None
    return summary.num_images > _NEARLY_ALL * largest.num_images
