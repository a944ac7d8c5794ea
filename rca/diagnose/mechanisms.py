"""How a value follows from its ancestors, unit by unit, so that a mended ancestor can be pushed through."""

from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import numpy as np

from rca.diagnose.departure import tracks_of
from rca.model.arrays import Floats, Ints
from rca.model.graph import CausalGraph
from rca.model.result import Edge
from rca.model.table import Column, Summary, UnitTable
from rca.stats.groups import group_means

Recut = Callable[[Column, float], Floats]
"""A signal's column again, from the raw series, over stays that many seconds earlier."""

_MOST_ANCESTORS = 16
_STRETCHES = 40
_TRAILS = (4, 16)  # earlier units whose average stands for a slow response, such as an oven's
_KNOTS = (-2.0, -1.0, 0.0, 1.0, 2.0)


@dataclass(frozen=True)
class Node:
    column: Column
    values: Floats
    tracks: dict[str | None, Ints]
    path: tuple[str, ...]  # from here to the value that was asked about


@dataclass(frozen=True)
class _Input:
    parent: str
    centre: float
    scale: float
    trails: list[Ints]

    def features(self, values: Floats) -> list[Floats]:
        z = np.nan_to_num((values - self.centre) / self.scale)
        features = [z, *(np.maximum(z * np.sign(knot + 0.1) - abs(knot), 0) for knot in _KNOTS)]
        for length in _TRAILS if self.trails else ():
            features.append(trail := np.zeros(len(z)))
            for rows in self.trails:
                sums = np.concatenate([np.zeros(length + 1), np.cumsum(z[rows])])
                trail[rows] = (sums[length:-1] - sums[: -length - 1]) / length
        return features


def firm_links(table: UnitTable, graph: CausalGraph) -> list[Edge]:
    """Those that may move the blame. Had one factor departed and moved another of its step, invariance would have
    shown it; the shape of their scatter alone is too weak a witness."""
    factors = {column.node for column in table.columns if column.origin == "factor"}
    return [edge for edge in graph.edges if edge.method != "anm" or edge.cause not in factors]


class Mechanisms:
    """Each node is its parents' doing plus a part of its `own`.

    The relations are fitted within short stretches of time, so that two signals which merely changed on the same
    day are not taken to explain each other.
    """

    def __init__(self, table: UnitTable, graph: CausalGraph, touch: Column, recut: Recut | None) -> None:
        self._table, self.touch = table, touch.node
        numbers = {c.node for c in table.columns if not c.levels and c.origin != "given"}
        links = [e for e in firm_links(table, graph) if {e.cause, e.effect} <= numbers]
        links = [e for e in links if graph.dag.has_edge(e.cause, e.effect)]
        links.sort(key=lambda edge: -(edge.strength or 1))
        self.nodes = {touch.node: Node(touch, touch.values.astype(np.float64), tracks_of(table, touch), (touch.node,))}
        delays, queue = {touch.node: 0.0}, [touch.node]
        for effect in queue:
            for edge in links:
                if edge.effect == effect and edge.cause not in self.nodes and len(self.nodes) <= _MOST_ANCESTORS:
                    column = self._column_of(edge.cause, self.nodes[effect].column)
                    same_step = column.step == self.nodes[effect].column.step
                    delays[edge.cause] = delay = (delays[effect] + (edge.lag_seconds or 0)) * same_step
                    late = column.origin == "signal" and delay > self._stay(column)
                    values = recut(column, delay) if recut and late else column.values
                    values = np.where(np.isnan(values), column.values, values).astype(np.float64)
                    path = (edge.cause, *self.nodes[effect].path)
                    self.nodes[edge.cause] = Node(column, values, tracks_of(table, column), path)
                    queue.append(edge.cause)
        self._dag: nx.DiGraph[str] = nx.DiGraph()
        self._dag.add_nodes_from(self.nodes)
        self._dag.add_edges_from((e.cause, e.effect) for e in links if {e.cause, e.effect} <= self.nodes.keys())
        self._fits: dict[str, tuple[list[_Input], Floats]] = {}
        self.own = {name: self._fit(name) for name in self.nodes}

    def pushed(self, name: str, own: Floats) -> Floats:
        """The touching value, had this node's own part been `own`."""
        values: dict[str, Floats] = {name: self.nodes[name].values + own - self.own[name]}
        for child in nx.topological_sort(self._dag):
            if child != name and any(parent in values for parent in self._dag.predecessors(child)):
                inputs, weights = self._fits[child]
                shift = self._features(inputs, values) - self._features(inputs, {})
                values[child] = self.nodes[child].values + weights @ shift
        return values[self.touch]

    def _stay(self, column: Column) -> float:
        stays = self._table.stays[column.step or ""]
        return float(np.nanmedian(np.append(stays.end - stays.start, 0.0)))

    def _column_of(self, parent: str, child: Column) -> Column:
        """A spike or a swing passes down a machine's signals as one; a unit carries only its mean to later steps."""
        plain = self._table.column(parent, "mean", child.step)
        summary: Summary = child.summary if plain.step == child.step else "mean"
        if summary in ("max", "min"):
            level = self._table.column(child.node, "mean", child.step)
            steps = [
                np.nan_to_num(np.diff(c.values[max(tracks_of(self._table, child).values(), key=len)]))
                for c in (plain, level)
            ]
            summary = summary if steps[0] @ steps[1] >= 0 else "min" if summary == "max" else "max"
        return self._table.column(parent, summary, child.step)

    def _features(self, inputs: list[_Input], changed: dict[str, Floats]) -> Floats:
        return np.array([f for i in inputs for f in i.features(changed.get(i.parent, self.nodes[i.parent].values))])

    def _fit(self, name: str) -> Floats:
        node, inputs = self.nodes[name], []
        for parent in sorted(self._dag.predecessors(name)):
            source = self.nodes[parent]
            logged = source.column.step == node.column.step and source.column.origin in ("signal", "ambient")
            centre, scale = float(np.nanmedian(source.values)), float(np.nanstd(source.values)) or 1.0
            inputs.append(_Input(parent, centre, scale, list(node.tracks.values()) if logged else []))
        stretch = np.zeros(len(node.values), int)
        for k, rows in enumerate(node.tracks.values()):
            count = int(np.clip(len(rows) // 40, 1, _STRETCHES)) if self._table.time is not None else 1
            stretch[rows] = 1 + k * _STRETCHES + np.arange(len(rows)) * count // len(rows)
        givens = [c for c in self._table.columns if c.origin == "given" and 1 < len(c.levels) <= 50]
        mix = np.array([c.codes == code for c in givens for code in range(1, len(c.levels))]).reshape(-1, len(stretch))
        features = np.vstack([self._features(inputs, {}).reshape(-1, len(stretch)), mix])
        if not len(features):
            return node.values
        local = np.array([f - group_means(f, stretch) for f in features]) * (stretch > 0)
        target = np.nan_to_num(node.values - group_means(node.values, stretch))
        weights = np.linalg.solve(local @ local.T + np.eye(len(local)), local @ target)
        self._fits[name] = inputs, weights[: len(weights) - len(mix)]
        own: Floats = node.values - weights @ features
        return own
