"""Variance components by Henderson's (1953) third method, which in a balanced design is the analysis of variance.

It needs no iteration and no matrix as wide as the number of batches.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.special import fdtrc

from rca.model.arrays import Floats, Ints
from rca.stats.background import summing
from rca.stats.basis import indicators

REST = "rest"
_POOLED_ABOVE = 0.05  # a source with a larger p-value is left to the others, or clipping at 0 would inflate it
_DRAWS = 2000


@dataclass(frozen=True)
class Components:
    """`variances` are those of the random-effects model. `shares` are of these very values' variance: two machines
    that differ by d add d²/4 to it, and not the d²/2 of a population of machines.

    `size` and `freedom` are what the mean and the variance are worth in independent values. `draws` has, for each
    source that is not tied, the variances that it may have added. Some are below 0.
    """

    variances: dict[str, float]
    shares: dict[str, float]
    tied: tuple[str, ...]  # sources that cannot be told from those before them
    size: float
    freedom: float
    draws: dict[str, Floats]


def components(values: Floats, crossed: Mapping[str, Ints], nested: Mapping[str, Ints]) -> Components:
    """Codes count from 0. `crossed` have few levels, which recur. Each of `nested` lies within the one before it."""
    y, sources = values - values.mean(), {**crossed, **nested}
    tied: list[str] = []
    draws: dict[str, Floats] = {}
    while True:
        names = list(sources)
        squares, expected, offsets = _reductions(y, sources, crossed)
        freedom = expected[:, -1]
        if len(empty := np.flatnonzero(freedom < 0.5)) and names:
            tied.append(names[min(empty[0], len(names) - 1)])
            del sources[tied[-1]]
            continue
        variances = solve_triangular(expected, squares)
        draws = draws or dict(
            zip([*names, REST], _draws(squares, expected, [n in crossed for n in names]), strict=True)
        )
        p_values = [_p_value(k, squares, expected) for k in range(len(names))]
        if not names or max(p_values) <= _POOLED_ABOVE:
            break
        del sources[names[int(np.argmax(p_values))]]
    variances = np.maximum(variances, 0)
    parts = variances * expected.sum(axis=0)
    random = [(variances[k], summing(sources[name])) for k, name in enumerate(names) if name in nested]
    size, worth = _worth([*random, (variances[-1], summing(np.arange(len(y))))], offsets, float(y @ y))
    keys = [*names, REST]
    shares = dict(zip(keys, (parts / parts.sum()).tolist(), strict=True))
    return Components(dict(zip(keys, variances.tolist(), strict=True)), shares, tuple(tied), size, worth, draws)


def _draws(squares: Floats, expected: Floats, is_fixed: list[bool]) -> Floats:
    """(sources, draws): Weerahandi's generalised pivots. A random source's sum of squares is chi-squared. The root of
    a fixed one's is nearly normal, with the noise that the later sources give it."""
    random, variances = np.random.default_rng(0), np.zeros((len(squares), _DRAWS))
    for k in reversed(range(len(squares))):
        noise, freedom = expected[k] @ variances, expected[k, -1]
        if k < len(is_fixed) and is_fixed[k]:
            each = np.maximum(noise, 0) / freedom
            own = np.maximum(np.sqrt(squares[k]) + np.sqrt(each) * random.normal(size=_DRAWS), 0) ** 2 - noise + each
        else:
            own = squares[k] * freedom / random.chisquare(freedom, _DRAWS) - noise
        variances[k] = own / expected[k, k]
    return np.asarray(variances * expected.sum(axis=0)[:, None] / expected[:, -1].sum())


def _reductions(y: Floats, sources: Mapping[str, Ints], crossed: Mapping[str, Ints]) -> tuple[Floats, Floats, Floats]:
    """Each source's sequential sum of squares, and the rest's; what each variance adds to their expectations; and
    the fit of the crossed sources."""
    n, sums = len(y), [summing(codes) for codes in sources.values()]
    design, offsets, within = np.empty((n, 0)), np.zeros(n), np.zeros(n, int)
    rows = []
    for name in (None, *sources):
        if name in crossed:
            design = np.hstack([design, indicators(sources[name or ""])])
        elif name is not None:
            within = sources[name]
        to_groups, counts = summing(within), np.maximum(np.bincount(within), 1)
        left = design - (to_groups @ design / counts[:, None])[within]
        sizes, axes = np.linalg.eigh(left.T @ left)
        basis = left @ (axes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6]))
        if name in crossed:
            offsets = basis @ (basis.T @ y)
        traces = [((to_groups @ z.T).power(2).sum(axis=1) / counts).sum() + ((z @ basis) ** 2).sum() for z in sums]
        fitted = ((to_groups @ y) ** 2 / counts).sum() + ((y @ basis) ** 2).sum()
        rows.append([fitted, *traces, len(np.unique(within)) + basis.shape[1]])
    steps = np.diff([*rows, [y @ y, *[n] * (len(sums) + 1)]], axis=0)
    return np.maximum(steps[:, 0], 0), np.triu(steps[:, 1:]), offsets


def _p_value(k: int, squares: Floats, expected: Floats) -> float:
    """Satterthwaite's F test, against the mix of later sums of squares that has the same expectation."""
    later = slice(k + 1, None)
    terms = solve_triangular(expected[later, later], expected[k, later], trans="T") * squares[later]
    if terms.sum() <= 0:
        return 0.0 if squares[k] > 0 else 1.0
    freedom = terms.sum() ** 2 / (terms**2 / expected[later, -1]).sum()
    return float(fdtrc(expected[k, -1], max(freedom, 1), squares[k] / terms.sum()))


def _worth(random: list[tuple[float, csr_array]], offsets: Floats, total: float) -> tuple[float, float]:
    """From the variances of a normal vector's mean and sum of squares, where its mean is `offsets`."""
    n = len(offsets)
    of_mean = sum(variance * (z.sum(axis=1) ** 2).sum() for variance, z in random) / n**2
    of_squares = 4 * sum(variance * ((z @ offsets) ** 2).sum() for variance, z in random)
    for first, z in random:
        for second, w in random:
            shared, rows, columns = z @ w.T, z.sum(axis=1), w.sum(axis=1)
            norm = (
                shared.power(2).sum() - 2 * rows @ (shared @ columns) / n + (rows @ rows) * (columns @ columns) / n**2
            )
            of_squares += 2 * first * second * norm
    if of_mean <= 0:
        return n, n - 1
    return float(min(total / (n - 1) / of_mean, n)), float(np.clip(2 * total**2 / of_squares, 1, n - 1))
