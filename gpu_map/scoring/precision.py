"""Average precision from running counts."""

from __future__ import annotations

import numpy as np


def average_precision(
    hits: np.ndarray, counted: np.ndarray, objects: np.ndarray, recall_grid: np.ndarray | None
) -> np.ndarray:
    """Integrate L precision-recall curves at once.

    A curve needs a point at each true positive. Further points, at false positives, change nothing.

    Parameters
    ----------
    hits : (L, K) integers
        True positives so far, at each point in score order.
    counted : (L, K) integers
        True and false positives so far.
    objects : (L,) integers
        The ground truth that counts toward recall.
    recall_grid : (R,) or None
        The recalls at which to average the envelope; None for the area under it.

    Returns
    -------
    (L,) AP, NaN where there are no objects.

    Examples
    --------
    >>> average_precision(np.array([[1, 2]]), np.array([[1, 4]]), np.array([2]), None)
    array([0.75])
    """
    if recall_grid is not None:
        return precision_at(hits, counted, objects, recall_grid).mean(axis=1)
    area = (_envelope(hits, counted)[:, :-1] * np.diff(hits, axis=1, prepend=0)).sum(axis=1)  # (L,)
    return np.where(objects > 0, area / np.maximum(objects, 1), np.nan)


def precision_at(
    hits: np.ndarray, counted: np.ndarray, objects: np.ndarray, recall_grid: np.ndarray
) -> np.ndarray:
    """The envelope at each recall of the grid, (L, R). Arguments are as for `average_precision`."""
    curves = np.arange(len(hits))[:, None]  # (L, 1)
    # Lifting each curve above the one before lets a single search serve them all.
    lift = curves * (int(objects.max(initial=0)) + 2)
    found = np.searchsorted((hits + lift).ravel(), hits_needed(objects, recall_grid) + lift)  # (L, R)
    # Past its last point, a curve lands on the zero that ends its row of the envelope.
    precision = _envelope(hits, counted).ravel()[found + curves]
    precision[objects == 0] = np.nan
    return precision


def curve_ap(recall: np.ndarray, precision: np.ndarray, recall_grid: np.ndarray | None) -> float:
    """The AP of one curve that is given as ratios, not as counts."""
    envelope = np.maximum.accumulate(np.append(precision, 0.0)[::-1])[::-1]
    if recall_grid is None:
        return float((np.diff(recall, prepend=0) * envelope[:-1]).sum())
    return float(envelope[np.searchsorted(recall, recall_grid)].mean())


def mean_of_defined(values: np.ndarray) -> float:
    """The mean without NaNs; NaN, and no warning, if nothing is left."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else float("nan")


def _envelope(hits: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The best precision from each point on, and a final zero: (L, K + 1)."""
    precision = np.zeros((hits.shape[0], hits.shape[1] + 1))
    np.divide(hits, np.maximum(counted, 1), out=precision[:, :-1])
    np.maximum.accumulate(precision[:, ::-1], axis=1, out=precision[:, ::-1])
    return precision


def hits_needed(objects: np.ndarray, recall_grid: np.ndarray) -> np.ndarray:
    """The least n with ``n / objects >= recall`` as floating point has it: (L, R)."""
    distinct, inverse = np.unique(np.maximum(objects, 1), return_inverse=True)
    total = distinct[:, None]
    needed = np.ceil(recall_grid * total).astype(np.int64)
    needed -= (needed - 1) / total >= recall_grid
    needed += needed / total < recall_grid
    return needed[inverse]
