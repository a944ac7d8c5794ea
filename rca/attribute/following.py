"""Which changed signals only followed their causes, on the raw clock."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np

from rca.attribute.mechanism import Mechanism, features
from rca.model.arrays import Floats, Ints
from rca.model.graph import CausalGraph
from rca.model.hypothesis import Hypothesis
from rca.model.panel import LEAST_NORMAL, Panel
from rca.stats.surprise import ARModel, earlier

_TRAILS = (4, 16, 64)
_MOST_PARENTS = 6
_GAIN = 3.0  # noise in a cause's sensor makes its fitted effect too small, by up to this factor
_OWN_SHARE = 0.3
_EARLY_NOISE = 3.0


def lagged_links(graph: CausalGraph) -> "nx.DiGraph[str]":
    """With the feedback that the acyclic graph drops, and undecided links both ways."""
    links: nx.DiGraph[str] = nx.DiGraph()
    for edge in (*graph.undecided, *graph.edges):
        links.add_edge(edge.cause, edge.effect, lag=edge.lag_seconds or 0.0)
    unconfirmed = (edge for edge in graph.edges if not edge.confirmed)
    links.add_edges_from(((edge.effect, edge.cause) for edge in (*graph.undecided, *unconfirmed)), lag=0.0)
    return links


def pushers(links: "nx.DiGraph[str]", node: str, stirred: Mapping[str, Hypothesis]) -> dict[str, float]:
    """The node's causes that stirred in time to have moved it, with their lags, the most surprising first."""
    own, lags = stirred.get(node), _causes(links, node)
    found = [c for c in lags if c in stirred and (own is None or stirred[c].earliest <= own.latest)]
    found = sorted(found, key=lambda cause: -stirred[cause].anomaly.surprise.sum())[:_MOST_PARENTS]
    # What is seen to move later has its turn only if nothing moved in time: a noisy cause is seen late.
    in_time = [cause for cause in found if own is None or stirred[cause].onset <= own.latest]
    return {cause: lags[cause] for cause in in_time or found}


def _causes(links: "nx.DiGraph[str]", node: str) -> dict[str, float]:
    """Its parents and theirs, with their lags: a disturbance reaches a controller's output through a measurement
    that hardly moves."""
    parents = {cause: data["lag"] for cause, data in links.pred.get(node, {}).items()}
    further = {c: data["lag"] + parents[parent] for parent in parents for c, data in links.pred[parent].items()}
    return {cause: lag for cause, lag in (parents | further | parents).items() if cause != node}


def _features(panel: Panel, cause: str, lag_seconds: float) -> Floats:
    """(features, ticks): the cause about its lag."""
    values, lag = panel.values[panel.rows[cause]].astype(np.float64), round(lag_seconds / panel.period)
    normal = panel.normal_for(values)
    if np.isnan(values[normal]).all():
        return np.zeros((1, len(values)))
    z = (values - np.nanmean(values[normal])) / (np.nanstd(values[normal]) or np.inf)
    near = [earlier(z, at, panel.stretch) for at in range(max(lag - 1, 0), lag + 3) if at != lag]
    return np.vstack([*near, features(earlier(z, lag, panel.stretch), [np.arange(len(z))], _TRAILS, is_flexible=False)])


def _mechanism(panel: Panel, node: str, lags: Mapping[str, float]) -> tuple[Mechanism, Ints, Ints] | None:
    """With the ticks of normal running, and of the window, at which all is known."""
    values = panel.values[panel.rows[node]]
    normal = panel.normal_for(values)
    if not lags or np.count_nonzero(~np.isnan(values[normal])) < LEAST_NORMAL:
        return None
    innovations = partial(ARModel.of(values, normal, panel.stretch).innovations, normal=normal)
    mechanism = Mechanism.of(values, [_features(panel, *pair) for pair in lags.items()], innovations)
    usual, now = np.flatnonzero(mechanism.known & normal), np.flatnonzero(mechanism.known & ~normal)
    return (mechanism, usual, now) if len(usual) >= 4 * len(mechanism.features) and len(now) else None


def _parents(panel: Panel, links: "nx.DiGraph[str]", node: str) -> dict[str, float]:
    return dict([(c, data["lag"]) for c, data in links.pred.get(node, {}).items() if c in panel.rows][:_MOST_PARENTS])


def noise_term(panel: Panel, links: "nx.DiGraph[str]", node: str) -> Floats | None:
    """What its causes leave of it."""
    fitted = _mechanism(panel, node, _parents(panel, links, node))
    return None if fitted is None else left_by(fitted[0], panel.values[panel.rows[node]], fitted[1])


def left_by(mechanism: Mechanism, values: Floats, usual: Ints) -> Floats:
    """Each half of normal running is predicted from the other, so that it fits no better than the window can."""
    centred = mechanism.features - mechanism.features[:, usual].mean(axis=1, keepdims=True)
    first, second = (mechanism.weights(half) @ centred for half in np.array_split(usual, 2))
    middle, last = usual[len(usual) // 2], usual[-1]
    predicted = np.concatenate([second[:middle], first[middle:last], (first + second)[last:] / 2])
    predicted[[middle, last]] = np.nan  # no lag may reach from one fit to another
    return np.asarray(values - predicted)


def followed(
    panel: Panel, move: Hypothesis, lags: Mapping[str, float], stirred: Mapping[str, Hypothesis]
) -> Hypothesis:
    """Adds the causes that account for most of the signal's surprise, both at its onset and throughout."""
    if (fitted := _mechanism(panel, move.node, lags)) is None:
        return move
    mechanism, before, window = fitted
    late = {cause for cause in lags if stirred[cause].onset > move.onset}
    series = np.vstack([mechanism.innovations, mechanism.contributions(mechanism.weights(before))])
    now, usual = _two_scales(series[:, window]), _two_scales(series[:, before])
    seen, pushes, gains = now[0], now[1:], np.ones(len(lags))
    for k in [*range(len(lags))] * 8:
        gains[k] = np.clip(gains[k] + (seen - gains @ pushes) @ pushes[k] / (pushes[k] @ pushes[k] + 1e-12), 0, _GAIN)

    def accounted(gains: Floats, span: Floats, usual: Floats, margin: float) -> bool:
        """`margin` is what the rest may have by chance, in multiples of its normal variance."""
        left, calm = (np.mean((part[0] - gains @ part[1:]) ** 2) for part in (span, usual))
        return bool(left - margin * calm <= _OWN_SHARE * (np.mean(span[0] ** 2) - np.mean(usual[0] ** 2)))

    times = panel.time[window]
    early = series[:, window[(times >= move.onset - panel.period) & (times < move.latest)]]
    # What moves later cannot lend its larger gain to the onset.
    at_onset = np.where([cause in late for cause in lags], np.minimum(gains, 1), gains)
    if not accounted(gains, now, usual, 1):
        return move
    if early.size and not accounted(at_onset, early, series[:, before], _EARLY_NOISE):
        return move
    shares = gains * (pushes @ seen / len(seen) - usual[1:] @ usual[0] / usual.shape[1])
    follows = [list(lags)[k] for k in np.argsort(-shares, kind="stable") if shares[k] > _OWN_SHARE * max(*shares, 0)]
    cleared = accounted(np.ones(len(lags)), now, usual, 1)
    if not cleared and move.timing.pattern != "ramp" and late.issuperset(follows):
        return move  # it moved suddenly, and before all that might explain it
    return replace(move, follows=tuple(follows), anomaly=replace(move.anomaly, is_explained=cleared))


def _two_scales(series: Floats) -> Floats:
    """Single ticks carry swings, and averages a lasting shift. Both are scaled to weigh the same in white noise."""
    return np.hstack([series, [np.convolve(row, np.ones(16) / 4)[: len(row)] for row in series]])
