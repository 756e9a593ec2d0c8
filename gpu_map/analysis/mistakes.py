"""What goes wrong in each class at its own threshold, for all classes at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..scoring.setting import Setting
from .confusion import cells_among
from .errors import MISSED, NO_ERROR, missed_outright
from .questions import det_class_indices, missed_objects
from .thresholds import best_point


@dataclass(frozen=True, eq=False)
class Mistakes:
    """The outcomes in S groups: the classes, or one group of them all. Each is cut at its own best F1."""

    setting: Setting
    count: int  # S
    detection_groups: np.ndarray  # (D,)
    object_groups: np.ndarray  # (G,)
    kept: np.ndarray  # (D,) bool

    @classmethod
    def of(cls, setting: Setting, pooled: bool) -> Mistakes:
        """A group without a single hit keeps every score."""
        card, places = setting.card, det_class_indices(setting)
        groups = [None] if pooled else [[place] for place in range(len(card.keys))]
        found, truth = (0 * places, 0 * card.gt_class_indices) if pooled else (places, card.gt_class_indices)
        thresholds = np.full(len(groups), -np.inf)
        for group in np.unique(found[setting.true_positives]).tolist():
            best = best_point(setting, groups[group])
            thresholds[group] = best.threshold if best else -np.inf
        return cls(setting, len(groups), found, truth, card.records.detections.scores >= thresholds[found])

    @cached_property
    def hits(self) -> np.ndarray:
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
        """(S, 4) hits, false positives, misses, and those of the misses that a lower score finds."""
        lower = self.misses & (self.setting.matched_det >= 0)
        masks = self.detection_groups[self.hits], self.detection_groups[self.false_positives]
        groups = *masks, self.object_groups[self.misses], self.object_groups[lower]
        return np.column_stack([np.bincount(of, minlength=self.count) for of in groups])

    def error_counts(self, kinds: np.ndarray) -> np.ndarray:
        """(S, 2, 6) the errors of each kind at the threshold, and at any score. ``kinds`` is (D,)."""
        counts = np.zeros((self.count, 2, MISSED + 1), np.int64)
        for column, rows in enumerate((self.false_positives, kinds != NO_ERROR)):
            np.add.at(counts[:, column], (self.detection_groups[rows], kinds[rows]), 1)
        missed = self.object_groups[missed_outright(self.setting, kinds)]
        counts[:, :, MISSED] = np.bincount(missed, minlength=self.count)[:, None]
        return counts

    def mix_ups(self) -> np.ndarray:
        """(n, 3) the true class's place, the detected one's, and how often; commonest first."""
        cells = np.column_stack(cells_among(self.setting, self.kept))
        cells = cells[(cells[:, 0] != cells[:, 1]) & (cells[:, :2].max(axis=1) < len(self.setting.card.keys))]
        return cells[np.argsort(-cells[:, 2], kind="stable")]

    def worst_images(self, limit: int) -> np.ndarray:
        """(n, 6) rank, group, image, false positives, misses and hits, in that order of columns and rows."""
        records = self.setting.card.records
        of_detections = self.detection_groups * records.num_images + records.detections.images
        of_objects = self.object_groups * records.num_images + records.objects.images
        outcomes = [of_detections[self.false_positives], of_objects[self.misses], of_detections[self.hits]]
        faulty, faults = np.unique(np.concatenate(outcomes[:2]), return_counts=True)
        groups, images = np.divmod(faulty, max(records.num_images, 1))
        order = np.lexsort((-faults, groups))
        ranks = np.arange(len(order)) - np.searchsorted(groups, groups)
        order, ranks = order[ranks < limit], ranks[ranks < limit]
        counts = [
            np.searchsorted(keys, faulty[order], "right") - np.searchsorted(keys, faulty[order])
            for keys in map(np.sort, outcomes)
        ]
        return np.column_stack([ranks, groups[order], images[order], *counts])[
            np.argsort(ranks, kind="stable")
        ]
