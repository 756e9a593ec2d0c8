"""What goes wrong in each class at its own threshold, for all classes at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..scoring.setting import Setting
from .confusion import cells_among
from .errors import KINDS, NO_ERROR
from .questions import best_f1_threshold, det_class_indices, missed_objects


@dataclass(frozen=True, eq=False)
class Mistakes:
    """The outcomes in S groups: the classes, or one group of them all. Each is cut at its own best F1."""

    setting: Setting
    count: int  # S
    det_groups: np.ndarray  # (D,)
    gt_groups: np.ndarray  # (G,)
    kept: np.ndarray  # (D,) bool

    @classmethod
    def of(cls, setting: Setting, pooled: bool) -> Mistakes:
        """A group without a true positive keeps every score."""
        card = setting.card
        det_groups, gt_groups = det_class_indices(setting), card.gt_class_indices
        if pooled:
            det_groups, gt_groups = np.zeros_like(det_groups), np.zeros_like(gt_groups)
        thresholds = np.full(1 if pooled else len(card.keys), -np.inf)
        for group in np.unique(det_groups[setting.true_positives]).tolist():
            thresholds[group] = best_f1_threshold(setting, None if pooled else [group])
        kept = card.records.detections.scores >= thresholds[det_groups]
        return cls(setting, len(thresholds), det_groups, gt_groups, kept)

    @cached_property
    def true_positives(self) -> np.ndarray:
        """(D,) bool."""
        return self.setting.true_positives & self.kept

    @cached_property
    def false_positives(self) -> np.ndarray:
        """(D,) bool."""
        return self.setting.false_positives & self.kept

    @cached_property
    def misses(self) -> np.ndarray:
        """(G,) bool."""
        return missed_objects(self.setting, self.kept)

    def totals(self) -> np.ndarray:
        """(S, 4) TPs, FPs, misses, and those of the misses that a lower score finds."""
        lower = self.misses & (self.setting.matched_det >= 0)
        groups = (
            self.det_groups[self.true_positives],
            self.det_groups[self.false_positives],
            self.gt_groups[self.misses],
            self.gt_groups[lower],
        )
        return np.column_stack([np.bincount(column, minlength=self.count) for column in groups])

    def error_counts(self, det_kinds: np.ndarray, gt_kinds: np.ndarray) -> np.ndarray:
        """(S, 3, 6) of each kind: FPs at the threshold, FPs at any score, and objects never found.

        ``det_kinds`` is (D,), from `error_kinds`, and ``gt_kinds`` is (G,), from `kinds_of_misses`.
        """
        columns = (
            (self.det_groups, det_kinds, self.false_positives),
            (self.det_groups, det_kinds, det_kinds != NO_ERROR),
            (self.gt_groups, gt_kinds, gt_kinds != NO_ERROR),
        )
        counts = np.zeros((self.count, len(columns), len(KINDS)), np.int64)
        for column, (groups, kinds, rows) in enumerate(columns):
            np.add.at(counts[:, column], (groups[rows], kinds[rows]), 1)
        return counts

    def confusions(self) -> np.ndarray:
        """(n, 3) the true class's index, the detected one's, and how often; commonest first."""
        cells = np.column_stack(cells_among(self.setting, self.kept))
        cells = cells[(cells[:, 0] != cells[:, 1]) & (cells[:, :2].max(axis=1) < len(self.setting.card.keys))]
        return cells[np.argsort(-cells[:, 2], kind="stable")]

    def groups_and_images(self) -> tuple[np.ndarray, np.ndarray]:
        """(n,) twice: where each false positive and each miss is."""
        records = self.setting.card.records
        fps, misses = self.false_positives, self.misses
        return (
            np.concatenate([self.det_groups[fps], self.gt_groups[misses]]).astype(np.int64),
            np.concatenate([records.detections.images[fps], records.objects.images[misses]]),
        )

    def worst_images(self, limit: int) -> np.ndarray:
        """(n, 3) place, group and image: each group's images with the most mistakes, the worst first."""
        num_images = max(self.setting.card.records.num_images, 1)
        groups, images = self.groups_and_images()
        faulty, faults = np.unique(groups * num_images + images, return_counts=True)
        groups, images = np.divmod(faulty, num_images)
        order = np.lexsort((-faults, groups))
        places = np.arange(len(order)) - np.searchsorted(groups, groups)
        return np.column_stack([places, groups[order], images[order]])[places < limit]
