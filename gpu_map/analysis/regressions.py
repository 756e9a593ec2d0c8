"""Which classes are clearly worse than at their best."""

from __future__ import annotations

from statistics import NormalDist
from typing import Callable, Mapping

import numpy as np

from ..scoring.scorecard import ClassKey, Scorecard
from ..table import Table
from .bootstrap import resampled_ap
from .comparison import paired
from .questions import checked_fraction

# With fewer, the draws' spread says too little about the error of an AP.
_FEWEST_IMAGES_OF_A_CLASS = 10


def regressions(
    step: int,
    earlier_aps: Mapping[int, Mapping[ClassKey, float]],
    card_at: Callable[[int], Scorecard],
    level: float,
    seed: int,
    draws: int,
) -> Table:
    """``earlier_aps`` has the figures of the other steps, whose records are loaded one at a time."""
    level, card = checked_fraction(level, "level", allow_one=False), card_at(step)
    objects = card.records.objects
    seen = np.unique(np.stack([card.object_places, objects.images])[:, objects.counted[:, 0]], axis=1)
    common = np.flatnonzero(
        np.bincount(seen[0], minlength=len(card.keys)) >= _FEWEST_IMAGES_OF_A_CLASS
    ).tolist()

    # A class's best step is the luckiest of all, so every class at every step counts as one look.
    looks = max(len(common) * len(earlier_aps), 1)
    reach = NormalDist().inv_cdf(1 - (1 - level) / 2 / looks)
    at_their_best: dict[int, list[int]] = {}
    for place in common:
        aps = {other: figures.get(card.keys[place], np.nan) for other, figures in earlier_aps.items()}
        higher = [other for other, ap in aps.items() if ap > card.ap[place]]
        if higher:
            at_their_best.setdefault(max(higher, key=aps.__getitem__), []).append(place)

    rows = []
    for best, places in at_their_best.items():
        try:
            before = paired(card, card_at(best))
        except ValueError as error:
            raise ValueError(f"with step {step} as a and step {best} as b: {error}") from None
        theirs = [before.place_of(card.keys[place]) for place in places]
        now, then = (
            resampled_ap([one], draws, seed, places=some)[0]
            for one, some in ((card, places), (before, theirs))
        )
        for place, other, margin in zip(places, theirs, (reach * np.nanstd(now - then, axis=0)).tolist()):
            best_ap, ap = float(before.ap[other]), float(card.ap[place])
            if ap - best_ap + margin < 0:
                rows.append(
                    (
                        card.keys[place],
                        best,
                        best_ap,
                        ap,
                        ap - best_ap,
                        ap - best_ap - margin,
                        ap - best_ap + margin,
                    )
                )
    rare = int(np.count_nonzero(card.object_counts[:, 0])) - len(common)
    notes = [
        f"{len(rows):,} of {len(common):,} classes, each held against {len(earlier_aps):,} other steps",
        f"The intervals hold together at {level * 100:g}%, over all those comparisons",
        f"Not judged, with objects in under {_FEWEST_IMAGES_OF_A_CLASS} images: {rare:,} classes"
        * bool(rare),
    ]
    columns = ["class", "best step", "best AP", "AP", "delta", "low", "high"]
    title = f"Classes that are clearly worse at step {step} than at their best"
    return Table(columns, sorted(rows, key=lambda row: row[4]), title, filter(None, notes))
