"""Sums and ranks by group, on arrays with gaps."""

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.stats import basis


def group_means(values: Floats, codes: Ints) -> Floats:
    """For each value, the mean of its group. Codes count from 0; NaN is skipped."""
    present = values == values
    means = np.bincount(codes, np.where(present, values, 0)) / np.maximum(np.bincount(codes, present), 1)
    return means[codes]


def normal_scores(values: Floats) -> Floats:
    """Ranks, as quantiles of a standard normal. Ties share a score; NaN stays."""
    present = values == values
    scores = np.full(len(values), np.nan)
    scores[present] = basis.normal_scores(values[present])
    return scores


def equal_bins(time: Floats, count: int) -> Ints:
    """Bins with about equal numbers of values. Equal times share a bin; NaN falls in the last."""
    known = np.sort(time[time == time])
    edges = np.unique(known[np.linspace(0, len(known), count + 1).astype(int)[1:-1]])
    return np.searchsorted(edges[edges > known[0]], time, side="right")
