"""What goes wrong in each class at its own threshold, for all classes at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..scoring.setting import Setting
from .confusion import cells_among
from .errors import MISSED, NO_ERROR, missed_outright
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

    def error_counts(self, kinds: np.ndarray) -> np.ndarray:
        """(S, 2, 6) the errors of each kind at the threshold, and at any score. ``kinds`` is (D,)."""
        counts = np.zeros((self.count, 2, MISSED + 1), np.int64)
        for column, rows in enumerate((self.false_positives, kinds != NO_ERROR)):
            np.add.at(counts[:, column], (self.det_groups[rows], kinds[rows]), 1)
        missed = self.gt_groups[missed_outright(self.setting, kinds)]
        counts[:, :, MISSED] = np.bincount(missed, minlength=self.count)[:, None]
        return counts

    def confusions(self) -> np.ndarray:
        """(n, 3) the true class's index, the detected one's, and how often; commonest first."""
        cells = np.column_stack(cells_among(self.setting, self.kept))
        cells = cells[(cells[:, 0] != cells[:, 1]) & (cells[:, :2].max(axis=1) < len(self.setting.card.keys))]
        return cells[np.argsort(-cells[:, 2], kind="stable")]

    def worst_images(self, limit: int) -> np.ndarray:
        """(n, 6) rank, group, image, FPs, misses and TPs, in that order of columns and rows."""
        records = self.setting.card.records
        of_detections = self.det_groups * records.num_images + records.detections.images
        of_objects = self.gt_groups * records.num_images + records.objects.images
        outcomes = [
            of_detections[self.false_positives],
            of_objects[self.misses],
            of_detections[self.true_positives],
        ]
        faulty, faults = np.unique(np.concatenate(outcomes[:2]), return_counts=True)
        groups, images = np.divmod(faulty, max(records.num_images, 1))
        order = np.lexsort((-faults, groups))
        ranks = np.arange(len(order)) - np.searchsorted(groups, groups)
        order, ranks = order[ranks < limit], ranks[ranks < limit]
        counts = [
            np.searchsorted(keys, faulty[order], "right") - np.searchsorted(keys, faulty[order])
            for keys in map(np.sort, outcomes)
        ]
        rows = np.column_stack([ranks, groups[order], images[order], *counts])
        return rows[np.argsort(ranks, kind="stable")]
