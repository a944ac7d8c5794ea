"""Sums and ranks by group, on arrays with gaps."""

from collections.abc import Iterable

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.stats import basis


def group_means(values: Floats, codes: Ints) -> Floats:
    """For each value, the mean of its group. Codes count from 0; NaN is skipped."""
    rows = slice(None) if (present := ~np.isnan(values)).all() else np.flatnonzero(present)
    own, groups = codes[rows], codes.max(initial=0) + 1
    means = np.bincount(own, values[rows], groups) / np.maximum(np.bincount(own, minlength=groups), 1)
    return means[codes]


def group_medians(values: Floats, codes: Ints, groups: int) -> Floats:
    """The lower median of each group along the first axis, or 0 for one with no value."""
    medians, sizes = np.zeros((groups, *values.shape[1:])), np.bincount(codes, minlength=groups)
    for code, rows in enumerate(np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])):
        if len(rows):
            ordered = np.sort(values[rows], axis=0)
            middle = (np.count_nonzero(~np.isnan(ordered), axis=0, keepdims=True) - 1) // 2
            medians[code] = np.nan_to_num(np.take_along_axis(ordered, middle, axis=0)[0])
    return medians


def crossed(labels: Iterable[Ints | Floats], size: int) -> Ints:
    """One code, from 0, for each combination of the labels that occurs."""
    codes: Ints = np.zeros(size, np.int64)
    for label in labels:
        kinds, own = np.unique(label, return_inverse=True)
        codes = np.unique(codes * len(kinds) + own, return_inverse=True)[1]
    return codes


def normal_scores(values: Floats) -> Floats:
    """Ranks, as quantiles of a standard normal. Ties share a score; NaN stays."""
    present = ~np.isnan(values)
    scores = np.full(len(values), np.nan)
    scores[present] = basis.normal_scores(values[present])
    return scores


def equal_bins(time: Floats, count: int) -> Ints:
    """Bins with about equal numbers of values. Equal times share a bin; NaN falls in the last."""
    known = np.sort(time[~np.isnan(time)])
    edges = np.unique(known[np.linspace(0, len(known), count + 1).astype(int)[1:-1]])
    return np.searchsorted(edges[edges > known[0]], time, side="right")
