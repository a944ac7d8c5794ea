"""Links between the signals of one step, from its machines' raw series.

Each signal gets a conditional Granger test against the others, with siblings pooling their evidence. Links faster
than the sampling show as correlated innovations, and get their direction from the additive-noise test.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rca.discover.anm import anm
from rca.discover.covariances import COARSE, LONGEST_LAG, SHORT_LAGS, LaggedCovariances
from rca.model.arrays import Floats, Mask
from rca.model.graph import Links
from rca.model.result import Edge
from rca.stats.basis import standardised
from rca.stats.ftest import f_test
from rca.stats.lagged import lagged_gram
from rca.stats.stepwise import Chosen, choose

_ALPHA = 1e-3  # over all pairs of a step
_FLOOR = 0.0007
_ECHO = 0.008
_OWN_LAGS = 6
_MOST_SOURCES = 16
_INSTANT_FLOOR = 0.03
_COPY = 0.995
_LEANING = 0.1  # z; an unconfirmed direction decides nothing, so it need only beat a coin
STRONG = 0.1
_APART = 3.0  # standard errors between a correlation and the nearest that the other direction allows
EXACT = 0.98  # correlation; a value that is as close to another, or to a sum of others, says nothing more


def is_direct(chosen: Chosen) -> bool:
    """A noisy sensor lets a trace of its own cause through, however well it screens that cause off."""
    return chosen.strength >= 0.7 * STRONG or chosen.kept >= 0.15


def colliding(r: Floats, rows: float) -> Mask:
    """For each (a, b) of a correlation matrix: whether some third value goes with b and yet not with a. Were b a cause
    of a, the third would go with a too."""
    implied = ((np.abs(row), np.abs(row[:, None] * r)) for row in r)
    return np.array(
        [((seen < due / 2) & (due * np.sqrt(rows) > 2 * _APART)).any(axis=1) for seen, due in implied], bool
    )


@dataclass(frozen=True)
class _Pool:
    nodes: tuple[str, ...]
    period: float
    ticks: Floats
    products: Floats
    covariances: Sequence[LaggedCovariances]


def links_within(covariances: Sequence[LaggedCovariances], may_cause: Callable[[str, str], bool]) -> Links:
    """`covariances` are of one step's machines."""
    alike: dict[tuple[object, ...], list[LaggedCovariances]] = defaultdict(list)
    for one in covariances:
        alike[one.coarse, round(np.log(one.period), 1), one.nodes, one.products.shape].append(one)
    found: dict[tuple[str, str], Edge] = {}
    unsure: dict[tuple[str, str], Edge] = {}
    for group in sorted(alike.values(), key=lambda group: (group[0].coarse, -len(group))):
        first = group[0]
        ticks, products = np.sum([d.ticks for d in group], axis=0), np.sum([d.products for d in group], axis=0)
        pool = _Pool(first.nodes, first.period, ticks, products, group)
        if first.coarse:
            shortest = 0.9 * LONGEST_LAG / COARSE
            quick = tuple(edge for edge in found.values() if (edge.lag_seconds or 0) < pool.period)
            late = _lagged(pool, may_cause, Links(quick, ()), shortest)
            edges = [e for e in late if (e.strength or 0) >= STRONG and (e.lag_seconds or 0) >= shortest * pool.period]
        else:
            instant = _instant(pool, may_cause)
            edges = _lagged(pool, may_cause, instant, 0)
            unsure |= {(e.cause, e.effect): e for e in instant.undecided}
        found = {(e.cause, e.effect): e for e in edges} | found
    settled = {frozenset(pair) for pair in found}
    return Links(tuple(found.values()), tuple(e for pair, e in unsure.items() if frozenset(pair) not in settled))


def _instant(pool: _Pool, may_cause: Callable[[str, str], bool]) -> Links:
    live = np.flatnonzero(pool.ticks >= 50)
    count = len(live)
    if count < 2:
        return Links((), ())
    order = int(np.clip(pool.ticks[live].min() // (10 * count), 1, SHORT_LAGS))
    gram = lagged_gram(pool.products, np.tile(live, order + 1), np.repeat(np.arange(order + 1), count))
    gram += np.diag(1e-4 * np.diag(gram) + 1e-9)
    weights = np.linalg.solve(gram[count:, count:], gram[count:, :count])
    shocks = gram[:count, :count] - gram[:count, count:] @ weights
    # A pair must be related both alone and given the rest: the first drops two causes of one effect.
    precision = np.linalg.inv(shocks)
    r, given = (m / np.sqrt(np.outer(np.diag(m), np.diag(m))) for m in (shocks, precision))
    strength, is_fixed = np.minimum(r**2, given**2), np.diag(shocks) * np.diag(precision) > 1 / (1 - EXACT**2)
    # Values that a machine computes stand in for each other's inputs. The inputs are those that vary independently.
    collides, fixed = np.zeros((count, count), bool), np.ix_(is_fixed, is_fixed)
    collides[fixed] = colliding(r[fixed], pool.ticks[live].min()).reshape(r[fixed].shape)
    is_main_input = collides & ~np.c_[collides.any(axis=0)] & (r**2 > 1 / 2)
    strength = np.where(is_main_input | is_main_input.T, r**2, strength)
    recent = np.concatenate([d.recent[:, : order + 1, live] for d in pool.covariances])
    innovations = recent[:, 0] - np.nan_to_num(recent[:, 1:]).reshape(len(recent), -1) @ weights
    levels = np.concatenate([d.levels[:, live] for d in pool.covariances])
    skew = float(np.nansum(levels**2 * levels) / levels.size)
    edges, undecided = list[Edge](), list[Edge]()
    for a, b in combinations(range(count), 2):
        if strength[a, b] < _INSTANT_FLOOR:
            continue
        rows = max(pool.ticks[live[[a, b]]].min() - len(gram), 1)
        p_value = float(f_test(1.0, max(1 - strength[a, b], 1e-12), 1, rows)[1])
        names = pool.nodes[live[a]], pool.nodes[live[b]]
        ways = may_cause(*names), may_cause(*names[::-1])
        # Schwarz's criterion. On long series the floor above asks for more.
        if -rows * np.log1p(-min(strength[a, b], 1 - 1e-12)) < np.log(rows) or not any(ways):
            continue
        way = ways[0] - ways[1] or int(is_main_input[a, b]) - int(is_main_input[b, a])
        way = way or direction(innovations[:, [a, b]], levels[:, [a, b]])
        cause, effect = names if way >= 0 else names[::-1]
        edge = Edge(cause=cause, effect=effect, method="anm", lag_seconds=0, strength=strength[a, b], p_value=p_value)
        if not way and (likelier := skew_direction(levels[:, [a, b]], skew)):
            cause, effect = names[::likelier]
            edge = edge.model_copy(update={"cause": cause, "effect": effect, "confirmed": False})
        (edges if way else undecided).append(edge)
    return Links(tuple(edges), tuple(undecided))


def direction(*views: Floats, strict: bool = False) -> int:
    """1 if the first column causes the second, -1 for the reverse, and 0 where no view decides or they disagree.

    `strict` takes only a noise model that fits one way alone.
    """
    votes = set()
    for view in views:
        x, y = view[np.isfinite(view).all(axis=1)].T.astype(np.float64)
        if len(x) >= 50 and x.std() > 0 and y.std() > 0 and abs(np.corrcoef(x, y)[0, 1]) < _COPY:
            found = anm(x, y)
            votes.add(int(np.sign(found.score)) * (found.verdict != "undecided" and abs(found.score) > strict))
    return sum(votes)


def skew_direction(pair: Floats, usual_skew: float) -> int:
    """The likelier direction of a straight link with skewed noise (Hyvärinen and Smith, 2013), or 0.

    The effect is the cause plus other things, and so is less skewed along the link than the cause is. A short pair
    hardly shows which way it is skewed, so the `usual_skew` of its step's signals has the weight of a few pairs.
    """
    x, y = pair[np.isfinite(pair).all(axis=1)].T.astype(np.float64)
    if len(x) < 50 or not (x.std() and y.std()) or abs(r := np.corrcoef(x, y)[0, 1]) > _COPY:
        return 0
    x, y = standardised(x), np.sign(r) * standardised(y)
    gaps = np.sign(np.mean(standardised(x + y) ** 3) + 3 * usual_skew * (r > 0)) * x * y * (x - y)
    return int(np.sign(gaps.mean())) if abs(gaps.mean()) > _LEANING * gaps.std() / np.sqrt(len(x)) else 0


def leaning(links: Links) -> Links:
    """With the undecided links that have a likelier direction among the edges. They stay unconfirmed."""
    likelier = [edge for edge in links.undecided if not edge.confirmed]
    return Links((*links.edges, *likelier), tuple(edge for edge in links.undecided if edge.confirmed))


def _lagged(pool: _Pool, may_cause: Callable[[str, str], bool], instant: Links, shortest: float) -> list[Edge]:
    nodes, products = pool.nodes, pool.products
    count, longest = len(nodes), len(products) - 1
    size = np.sqrt(np.diag(products[0])[:count] + 1e-30)
    bends = products.shape[1] // count
    channel_size = np.sqrt(np.diag(products[0]) + 1e-30)
    correlation = np.abs(products[:, :count]) / np.outer(size, channel_size)
    correlation = correlation.reshape(longest + 1, count, bends, count).max(axis=2)
    peak_lag, closeness = correlation[1:].argmax(axis=0) + 1, correlation.max(axis=0)
    at_once = {(e.cause, e.effect): e for e in instant.edges}
    unsure = {pair for e in instant.undecided for pair in ((e.cause, e.effect), (e.effect, e.cause))}
    edges = []
    for target, effect in enumerate(nodes):
        allowed = [
            k for k, cause in enumerate(nodes) if pool.ticks[k] >= 50 and k != target and may_cause(cause, effect)
        ]
        if pool.ticks[target] < 50 or not (peak_lag[target, allowed] >= shortest).any():
            continue
        sources = sorted(allowed, key=lambda k: -round(float(closeness[target, k]), 4))[:_MOST_SOURCES]
        columns = [(target, lag) for lag in range(_OWN_LAGS + 1)]
        for k in sources:
            now = (nodes[k], effect) in at_once or (nodes[k], effect) in unsure
            lag = 0 if now else min(int(peak_lag[target, k]), longest - 1)
            columns += [(k, at) for at in (*range(1, SHORT_LAGS + 1), max(lag - 1, int(not now)), lag, lag + 1)]
            columns += [(bend * count + k, at) for bend in range(1, bends) for at in (lag, lag + 1)]
        channels, lags = np.array(columns).T
        groups = np.arange(_OWN_LAGS + 1, len(columns)).reshape(len(sources), -1)
        gram, rows = lagged_gram(products, channels, lags), pool.ticks[target]
        for chosen in choose(
            gram, np.arange(1, _OWN_LAGS + 1), groups, rows, _ALPHA / count**2 / longest, _FLOOR, is_direct
        ):
            k = sources[chosen.group]
            pair = nodes[k], effect
            # What this step cannot act on, such as the hall's air, cannot be an echo, however weak.
            weak = chosen.strength < _ECHO and may_cause(effect, nodes[k])
            if weak or pair in unsure:
                continue
            edge = Edge(cause=nodes[k], effect=effect, method="granger", lag_seconds=peak_lag[target, k] * pool.period)
            edges.append(at_once.get(pair, edge).model_copy(update=chosen.evidence))
    return edges
