"""Weights for sampled inspection, where the choice of units to test depends on what was recorded about them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from rca.model.arrays import Floats, Ints, Mask
from rca.model.errors import ConfigError, did_you_mean
from rca.model.table import Column, Response, UnitTable

FEWEST_TESTED = 10  # on each side of a split, which bounds the weights
LEAST_EVIDENCE = 20.0  # log likelihood ratio of a split
DEEPEST = 4
MOST_ROWS = 50_000  # that a split is chosen on
BINS = 200


def reweighted(table: UnitTable, finished: Mask, sampled_by: dict[str, tuple[str, ...]]) -> UnitTable:
    """Gives each tested unit the inverse of the share that was tested among finished units like it.

    "Like it" is a leaf of a small tree, grown on the outcome's `sampled_by` columns, or else on all of them.
    """
    notes, weights = list(table.notes), dict[str, Floats]()
    for whole in (response for response in table.responses if response.name == response.outcome):
        tested = ~np.isnan(whole.values)
        rows = _while_testing(finished, tested)
        if not len(rows) or (share := tested[rows].mean()) > 0.98:
            continue
        columns = _columns(table, whole, sampled_by.get(whole.outcome, ()), rows)
        weights[whole.outcome] = weight = np.ones(len(table))
        deciding = _grow(columns, tested, rows, weight, DEEPEST)
        picking = f"The picking depends on {', '.join(sorted(deciding))}, so they are reweighted" if deciding else ""
        notes.append(
            f"{share:.0%} of the finished units were tested for {whole.name}; the others count as neither good nor "
            f"bad. {picking or 'Nothing that was recorded decides the picking'}. Losses are scaled to all units."
        )
    responses = [
        replace(r, weights=weights.get(r.outcome) if r.name.startswith(r.outcome) else None) for r in table.responses
    ]
    return replace(table, responses=tuple(responses), notes=tuple(notes))


def _while_testing(finished: Mask, tested: Mask) -> Ints:
    """The finished units, but for long stretches with no result at all: a missing export is not a sample."""
    rows = np.flatnonzero(finished | tested)
    if not tested.any():
        return rows[:0]
    stretch = np.cumsum(tested[rows])
    lengths = np.bincount(stretch)
    usual = np.quantile(lengths[1:], 0.99)
    return rows[tested[rows] | (lengths[stretch] <= max(20, 10 * usual))]


def _columns(table: UnitTable, response: Response, names: Sequence[str], rows: Ints) -> list[Column]:
    for name in names:
        if not any(name in (column.node, column.factor) for column in table.columns):
            nodes = {column.node for column in table.columns}
            raise ConfigError(
                f"`sampled_by` of outcome '{response.name}': '{name}' is no usable signal, factor or `given` column. "
                + did_you_mean(name, sorted(nodes))
            )
    named = [column for column in table.columns if not names or {column.node, column.factor} & set(names)]
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    tested = ~np.isnan(response.values[rows])

    def known_before_testing(column: Column) -> bool:
        present = ~np.isnan(column.values[rows])
        return bool(present[~tested].sum() * tested.sum() >= 0.5 * present[tested].sum() * (~tested).sum())

    clock = [] if table.time is None else [Column.of(None, "time", "given", table.time - table.time[0])]
    return [*filter(known_before_testing, named), *clock]


def _grow(columns: Sequence[Column], tested: Mask, rows: Ints, weights: Floats, depth: int) -> set[str]:
    """Fills in the weights of `rows`, and returns the nodes that it split on."""
    weights[rows] = len(rows) / max(tested[rows].sum(), 1)
    if not depth or not columns:
        return set()
    some = rows[:: len(rows) // MOST_ROWS + 1]
    splits = [_best_split(column, tested, some) for column in columns]
    best = int(np.argmax([evidence for evidence, _ in splits]))
    evidence, side = splits[best]
    if evidence < LEAST_EVIDENCE:
        return set()
    left = side[_bins(columns[best], some, rows)]
    below = (_grow(columns, tested, rows[part], weights, depth - 1) for part in (left, ~left))
    return {columns[best].node}.union(*below)


def _bins(column: Column, some: Ints, rows: Ints) -> Ints:
    if column.levels:
        return column.codes[rows] + 1
    values = column.values
    edges = np.sort(values[some])[np.arange(1, BINS) * len(some) // BINS]
    return np.searchsorted(edges, values[rows], "right")


def _best_split(column: Column, tested: Mask, rows: Ints) -> tuple[float, Mask]:
    """The evidence for the column's best split, and which of its bins go left."""
    bins, size = _bins(column, rows, rows), len(column.levels) + 1 if column.levels else BINS
    units, picked = np.bincount(bins, minlength=size), np.bincount(bins, tested[rows], size)
    order = np.argsort(picked / np.maximum(units, 1), kind="stable") if column.levels else np.arange(size)
    n, k = np.cumsum(units[order]), np.cumsum(picked[order], dtype=float)

    def likelihood(k: Floats, n: Ints) -> Floats:
        return np.asarray(xlogy(k, k) + xlogy(n - k, n - k) - xlogy(n, n))

    evidence = likelihood(k, n) + likelihood(k[-1] - k, n[-1] - n) - likelihood(k[-1], n[-1])
    evidence[np.minimum(k, k[-1] - k) < FEWEST_TESTED] = 0
    # Levels were sorted by their outcome, which earns about half a unit of evidence each by chance.
    return float(evidence.max()) - len(column.levels) / 2, np.isin(np.arange(size), order[: evidence.argmax() + 1])
