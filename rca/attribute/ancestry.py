"""The ancestors of what touches the outcome, unit by unit, so that a counterfactual can be pushed through them."""

from dataclasses import dataclass

import networkx as nx
import numpy as np

from rca.attribute.mechanism import Mechanism, features
from rca.model.arrays import Floats, Ints
from rca.model.graph import CausalGraph
from rca.model.result import Edge
from rca.model.table import Column, Recut, Summary, UnitTable
from rca.stats.groups import group_means

_MOST_ANCESTORS = 16
_STRETCHES = 40
_TRAILS = (4, 16)


@dataclass(frozen=True)
class Node:
    column: Column
    values: Floats
    rows: dict[str | None, Ints]
    path: tuple[str, ...]  # from here to the value that was asked about


def firm_links(table: UnitTable, graph: CausalGraph) -> list[Edge]:
    """Those that may move the blame. Had one factor departed and moved another of its step, invariance would have
    shown it; the shape of their scatter alone is too weak a witness."""
    factors = {column.node for column in table.columns if column.origin == "factor"}
    return [edge for edge in graph.edges if edge.confirmed and (edge.method != "anm" or edge.cause not in factors)]


class Ancestry:
    """`noise` has each node's noise term, and `gain` the most by which its parents' effect may be understated."""

    def __init__(self, table: UnitTable, graph: CausalGraph, touch: Column, recut: Recut | None) -> None:
        self._table, self.touch = table, touch.node
        numbers = {c.node for c in table.columns if not c.levels and c.origin != "given"}
        links = [e for e in firm_links(table, graph) if {e.cause, e.effect} <= numbers]
        links = [e for e in links if graph.dag.has_edge(e.cause, e.effect)]
        links.sort(key=lambda edge: -(edge.strength or 1))
        self.nodes = {
            touch.node: Node(touch, touch.values.astype(np.float64), table.rows_by_machine(touch), (touch.node,))
        }
        delays, queue = {touch.node: 0.0}, [touch.node]
        for effect in queue:
            for edge in links:
                if edge.effect == effect and edge.cause not in self.nodes and len(self.nodes) <= _MOST_ANCESTORS:
                    column = self._column_of(edge.cause, self.nodes[effect].column)
                    same_step = column.step == self.nodes[effect].column.step
                    delays[edge.cause] = delay = (delays[effect] + (edge.lag_seconds or 0)) * same_step
                    late = column.origin == "signal" and delay > self._stay(column)
                    stays = table.stays[column.step or ""] if late else None
                    values = recut(column, stays.start - delay, stays.end - delay) if recut and stays else column.values
                    values = np.where(np.isnan(values), column.values, values).astype(np.float64)
                    path = (edge.cause, *self.nodes[effect].path)
                    self.nodes[edge.cause] = Node(column, values, table.rows_by_machine(column), path)
                    queue.append(edge.cause)
        self._dag: nx.DiGraph[str] = nx.DiGraph()
        self._dag.add_nodes_from(self.nodes)
        self._dag.add_edges_from((e.cause, e.effect) for e in links if {e.cause, e.effect} <= self.nodes.keys())
        self._weights: dict[str, Floats] = {}
        self.gain: dict[str, float] = {}
        self._scales = {n: (np.nanmedian(one.values), np.nanstd(one.values) or 1.0) for n, one in self.nodes.items()}
        self.noise = {name: self._fit(name) for name in self.nodes}

    def leads_to(self, first: str, then: str) -> bool:
        return first != then and bool(nx.has_path(self._dag, first, then))

    def pushed(self, name: str, noise: Floats) -> Floats:
        """The touching value, had this node's noise term been `noise`."""
        values: dict[str, Floats] = {name: self.nodes[name].values + noise - self.noise[name]}
        for child in nx.topological_sort(self._dag):
            if child != name and any(parent in values for parent in self._dag.predecessors(child)):
                shift = np.vstack(self._features(child, values)) - np.vstack(self._features(child, {}))
                values[child] = self.nodes[child].values + self._weights[child][: len(shift)] @ shift
        return values[self.touch]

    def _stay(self, column: Column) -> float:
        stays = self._table.stays[column.step or ""]
        return float(np.nanmedian(np.append(stays.end - stays.start, 0.0)))

    def _column_of(self, parent: str, child: Column) -> Column:
        """A spike or a swing passes down a machine's signals as one; a unit carries only its mean to later steps."""
        plain = self._table.column(parent, "mean", child.step)
        summary: Summary = child.summary if plain.step == child.step and not child.part else "mean"
        if summary in ("max", "min"):
            level = self._table.column(child.node, "mean", child.step)
            steps = [
                np.nan_to_num(np.diff(c.values[max(self._table.rows_by_machine(child).values(), key=len)]))
                for c in (plain, level)
            ]
            summary = summary if steps[0] @ steps[1] >= 0 else "min" if summary == "max" else "max"
        return self._table.column(parent, summary, child.step)

    def _features(self, name: str, changed: dict[str, Floats]) -> list[Floats]:
        node, found = self.nodes[name], []
        for parent in sorted(self._dag.predecessors(name)):
            source = self.nodes[parent]
            is_logged = source.column.step == node.column.step and source.column.origin in ("signal", "ambient")
            z = (changed.get(parent, source.values) - self._scales[parent][0]) / self._scales[parent][1]
            found.append(features(np.nan_to_num(z), node.rows.values() if is_logged else (), _TRAILS, is_flexible=True))
        return found

    def _fit(self, name: str) -> Floats:
        node, table = self.nodes[name], self._table
        stretch = np.zeros(len(node.values), int)
        for k, rows in enumerate(node.rows.values()):
            count = int(np.clip(len(rows) // 40, 1, _STRETCHES)) if table.sequence is not None else 1
            stretch[rows] = 1 + k * _STRETCHES + np.arange(len(rows)) * count // len(rows)
        givens = [column for column in table.of_origin("given") if 1 < len(column.levels) <= 50]
        mix = [1.0 * (column.codes == np.arange(1, len(column.levels))[:, None]) for column in givens]
        if not (parents := [*self._features(name, {}), *mix]):
            return node.values
        mechanism = Mechanism.of(node.values, parents, lambda values: values - group_means(values, stretch))
        rows = np.flatnonzero((stretch > 0) & mechanism.known)
        weights = self._weights[name] = mechanism.weights(rows)
        self.gain[name] = mechanism.largest_gain(weights, rows)
        return np.asarray(node.values - weights @ mechanism.features)
