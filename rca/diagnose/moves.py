"""Which varying signals left their normal behaviour, and which of them only followed their causes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import networkx as nx
import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.panel import Panel
from rca.model.result import Pattern
from rca.stats.linear import least_squares
from rca.stats.surprise import LEAD_IN, LEAST_NORMAL, Memory, earlier, surprise

_STIRRED = 0.2  # p-value; too weak to report, yet enough to have pushed a sharper sensor
_TRAILS = (4, 16, 64)  # ticks whose average stands for a slow response
_MOST_PARENTS = 6
_GAIN = 3.0  # noise in a cause's sensor makes its fitted effect too small, by up to this factor
_OWN_SHARE = 0.3
_EARLY_NOISE = 3.0


@dataclass(frozen=True)
class Move:
    """A signal's departure. Times are in seconds; it had begun by `latest`."""

    node: str
    p_value: float
    pattern: Pattern
    onset: float
    earliest: float
    latest: float
    ended: float | None
    witnessed: bool  # False if it was off from the start of a recording
    what: str
    z: float  # how far it moved, in standard deviations of normal running
    tick: int  # of the onset, counted in the window
    news: Floats  # the squared innovations, at each tick of the window
    follows: tuple[str, ...] = ()  # the causes that account for it, the main one first
    cleared: bool = False  # they do so even by their effects as fitted, with no allowance for noisy sensors


@dataclass(frozen=True)
class _Regression:
    """A signal on its causes' features, both whitened by the signal's memory. `usual` and `now` are ticks."""

    news: Floats
    features: Floats
    white: Floats
    starts: Ints  # of each cause's features
    usual: Ints
    now: Ints

    def weights(self, ticks: Ints) -> Floats:
        return least_squares(self.white[:, ticks].T, self.news[ticks])


def moves(panel: Panel, nodes: Iterable[str], links: "nx.DiGraph[str]", alpha: float) -> dict[str, Move]:
    """The signals that stirred. P-values allow for all that were searched. `links` carry a `lag` in seconds."""
    nodes, rows = list(nodes), panel.rows
    assess = partial(_assess, panel, alpha=alpha, tests=2 * len(nodes))
    stirred = {node: move for node in nodes if (move := assess(node, panel.values[rows[node]]))}
    result = dict(stirred)
    for node in nodes:
        own, values = stirred.get(node), panel.values[rows[node]]
        lags = {cause: lag for cause, lag in _causes(links, node).items() if cause in rows}
        pushed_by = [c for c in lags if c in stirred and (own is None or stirred[c].earliest <= own.latest)]
        if own and pushed_by:
            pushed_by = sorted(pushed_by, key=lambda cause: -stirred[cause].news.sum())[:_MOST_PARENTS]
            # What is seen to move later has its turn only if nothing moved in time: a noisy cause is seen late.
            pushed_by = [cause for cause in pushed_by if stirred[cause].onset <= own.latest] or pushed_by
            late = {cause for cause in pushed_by if stirred[cause].onset > own.onset}
            result[node] = _followed(panel, own, {cause: lags[cause] for cause in pushed_by}, late)
        elif not pushed_by and not (own and own.p_value < alpha):
            # A signal may keep to its usual range and yet stop answering to its causes.
            direct = dict([(c, lag) for c, lag in lags.items() if links.has_edge(c, node)][:_MOST_PARENTS])
            rest = _unexplained(panel, values, direct) if direct else None
            if rest is not None and (move := assess(node, rest)) and move.p_value < alpha:
                result[node] = move
    return result


def outcome_move(panel: Panel, name: str, alpha: float) -> Move | None:
    """An outcome's own departure, from reading to reading."""
    read = ~np.isnan(panel.outcomes[name])
    values, stretch = panel.outcomes[name][read], panel.stretch[read] * (read.mean() > 0.5)
    sparse = replace(panel, time=panel.time[read], stretch=stretch)
    return _assess(sparse, name, values, alpha, 1)


def _assess(panel: Panel, node: str, values: Floats, alpha: float, tests: int) -> Move | None:
    normal = _normal(panel, values)
    found = surprise(values, normal, panel.stretch, alpha / tests)
    if found is None or found.p_value >= _STIRRED:
        return None
    start, earliest, latest = (float(panel.time[tick]) for tick in (found.start, found.earliest, found.latest))
    ended = None if found.end is None else float(panel.time[found.end]) + panel.period
    z = (values[found.start : found.end] - np.nanmean(values[normal])) / (np.nanstd(values[normal]) or 1.0)
    news = Memory.of(values, normal, panel.stretch).innovations(values, normal)
    what = "rose" if np.nanmean(z) > 0 else "fell"
    if found.kind == "spread":
        what = "became unsteady" if np.nanmean(news[found.start : found.end] ** 2) > 1 else "became unusually steady"
    return Move(
        node=node,
        p_value=min(found.p_value * tests, 1.0),
        pattern="episode" if ended else found.kind,
        onset=start,
        earliest=earliest,
        latest=latest + panel.period,
        ended=ended,
        witnessed=bool(panel.stretch[max(found.start - LEAD_IN, 0)] == panel.stretch[found.start]),
        what=what,
        z=float(np.sqrt(np.nanmean(z**2))),
        tick=max(found.start - int(panel.normal.sum()), 0),
        news=np.nan_to_num(news[~panel.normal]) ** 2,
    )


def _normal(panel: Panel, values: Floats) -> Mask:
    """A signal first seen in the window is compared with its own first third."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known) or np.count_nonzero(panel.normal[known]) >= LEAST_NORMAL:
        return panel.normal
    return np.asarray(panel.normal | (np.arange(len(values)) < known[len(known) // 3]))


def _causes(links: "nx.DiGraph[str]", node: str) -> dict[str, float]:
    """Its parents and theirs, with their lags: a disturbance reaches a controller's output through a measurement
    that hardly moves."""
    parents = {cause: data["lag"] for cause, data in links.pred.get(node, {}).items()}
    further = {c: data["lag"] + parents[parent] for parent in parents for c, data in links.pred[parent].items()}
    return {cause: lag for cause, lag in (parents | further | parents).items() if cause != node}


def _features(panel: Panel, cause: str, lag_seconds: float) -> Floats:
    """(features, ticks): the cause about its lag, averaged over the time before, and bent."""
    values, lag = panel.values[panel.rows[cause]].astype(np.float64), round(lag_seconds / panel.period)
    normal = _normal(panel, values)
    if np.isnan(values[normal]).all():
        return np.zeros((1, len(values)))
    z = (values - np.nanmean(values[normal])) / (np.nanstd(values[normal]) or np.inf)
    near = [earlier(z, at, panel.stretch) for at in range(max(lag - 1, 0), lag + 3)]
    lagged = earlier(z, lag, panel.stretch)
    sums = np.concatenate([np.zeros(max(_TRAILS)), np.cumsum(np.nan_to_num(lagged))])
    trails = [(sums[max(_TRAILS) :] - sums[max(_TRAILS) - n : -n]) / n for n in _TRAILS]
    return np.array([*near, *trails, np.sqrt(1 + lagged**2)])


def _regression(panel: Panel, values: Floats, lags: dict[str, float]) -> _Regression | None:
    normal = _normal(panel, values)
    if np.count_nonzero(~np.isnan(values[normal])) < LEAST_NORMAL:
        return None
    memory, blocks = Memory.of(values, normal, panel.stretch), [_features(panel, *pair) for pair in lags.items()]
    features, news = np.vstack(blocks), memory.innovations(values, normal)
    white = np.array([memory.innovations(feature, normal) for feature in features])
    known = ~np.isnan(white).any(axis=0) & ~np.isnan(news)
    usual, now = np.flatnonzero(known & normal), np.flatnonzero(known & ~normal)
    starts = np.cumsum([0, *map(len, blocks[:-1])])
    return _Regression(news, features, white, starts, usual, now) if len(usual) >= 4 * len(white) and len(now) else None


def _unexplained(panel: Panel, values: Floats, lags: dict[str, float]) -> Floats | None:
    """Each half of normal running is predicted from the other, so that it fits no better than the window can."""
    if (fit := _regression(panel, values, lags)) is None:
        return None
    features = fit.features - fit.features[:, fit.usual].mean(axis=1, keepdims=True)
    first, second = (fit.weights(half) @ features for half in np.array_split(fit.usual, 2))
    middle, last = fit.usual[len(fit.usual) // 2], fit.usual[-1]
    predicted = np.concatenate([second[:middle], first[middle:last], (first + second)[last:] / 2])
    predicted[[middle, last]] = np.nan  # no lag may reach from one fit to another
    return np.asarray(values - predicted)


def _followed(panel: Panel, move: Move, lags: dict[str, float], late: set[str]) -> Move:
    """Adds the causes that account for most of the signal's surprise, both at its onset and throughout."""
    if (fit := _regression(panel, panel.values[panel.rows[move.node]], lags)) is None:
        return move
    series = np.vstack([fit.news, np.add.reduceat(fit.weights(fit.usual)[:, None] * fit.white, fit.starts)])
    now, usual = _two_scales(series[:, fit.now]), _two_scales(series[:, fit.usual])
    seen, pushes, gains = now[0], now[1:], np.ones(len(lags))
    for k in [*range(len(lags))] * 8:
        gains[k] = np.clip(gains[k] + (seen - gains @ pushes) @ pushes[k] / (pushes[k] @ pushes[k] + 1e-12), 0, _GAIN)

    def accounted(gains: Floats, span: Floats, usual: Floats, margin: float) -> bool:
        """`margin` is what the rest may have by chance, in multiples of its normal variance."""
        left, calm = (np.mean((part[0] - gains @ part[1:]) ** 2) for part in (span, usual))
        return bool(left - margin * calm <= _OWN_SHARE * (np.mean(span[0] ** 2) - np.mean(usual[0] ** 2)))

    times = panel.time[fit.now]
    early = series[:, fit.now[(times >= move.onset - panel.period) & (times < move.latest)]]
    # What moves later cannot lend its larger gain to the onset.
    at_onset = np.where([cause in late for cause in lags], np.minimum(gains, 1), gains)
    if not accounted(gains, now, usual, 1):
        return move
    if early.size and not accounted(at_onset, early, series[:, fit.usual], _EARLY_NOISE):
        return move
    shares = gains * (pushes @ seen / len(seen) - usual[1:] @ usual[0] / usual.shape[1])
    follows = [list(lags)[k] for k in np.argsort(-shares, kind="stable") if shares[k] > _OWN_SHARE * max(*shares, 0)]
    cleared = accounted(np.ones(len(lags)), now, usual, 1)
    if not cleared and move.pattern != "ramp" and late.issuperset(follows):
        return move  # it moved suddenly, and before all that might explain it
    return replace(move, follows=tuple(follows), cleared=cleared)


def _two_scales(series: Floats) -> Floats:
    """Single ticks carry swings, and averages a lasting shift. Both are scaled to weigh the same in white noise."""
    return np.hstack([series, [np.convolve(row, np.ones(16) / 4)[: len(row)] for row in series]])
