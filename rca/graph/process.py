"""What process order and the config's knowledge allow, and the causal graph that the found links make within it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import networkx as nx

from rca.model.graph import CausalGraph, Links
from rca.model.plant import Plant
from rca.model.result import Edge
from rca.model.table import Origin

TIME = "time"
# A link that closes a cycle is feedback only if it is this strong; weaker ones are echoes of sensor noise.
_FEEDBACK = 0.1
_WITHIN_STEP = {"machine": 0, "wait": 1, "event": 1, "factor": 2, "signal": 2}


class ProcessOrder:
    """`nodes` gives each node's step and origin."""

    def __init__(self, plant: Plant, nodes: Mapping[str, tuple[str | None, Origin]]) -> None:
        steps: nx.DiGraph[str] = nx.DiGraph()
        steps.add_nodes_from(step.name for step in plant.steps)
        steps.add_edges_from((earlier, step.name) for step in plant.steps for earlier in plant.before(step.name))
        self.nodes = nodes
        self.upstream = {step: nx.ancestors(steps, step) for step in steps}
        self.knowledge = plant.knowledge
        declared = set(plant.knowledge.causes)
        self._forbidden = set(plant.knowledge.never) | ({(b, a) for a, b in declared} - declared)

    def may_cause(self, cause: str, effect: str) -> bool:
        """Nothing points back in time, and ambient signals, `given` columns and events are causes only."""
        if cause == effect or (cause, effect) in self._forbidden or not self.nodes.keys() >= {cause, effect}:
            return False
        (first, cause_origin), (second, effect_origin) = self.nodes[cause], self.nodes[effect]
        if second is None or effect_origin in ("ambient", "given", "event"):
            return False
        if first is None or cause_origin in ("ambient", "given"):
            return True
        if first == second:
            return _WITHIN_STEP[cause_origin] <= _WITHIN_STEP[effect_origin]
        return first in self.upstream[second]

    def graph(self, found: Sequence[Links], outcomes: Iterable[str], timed: bool) -> CausalGraph:
        dag: nx.DiGraph[str] = nx.DiGraph()
        dag.add_nodes_from(self.nodes)
        dag.add_edges_from(self._assumed(timed))
        seen = {(e.cause, e.effect): e for links in found for e in links.edges}
        declared = [
            seen.pop(pair, Edge(cause=pair[0], effect=pair[1], method="declared")).model_copy(
                update={"method": "declared"}
            )
            for pair in self._declared()
        ]
        edges = []
        for edge in declared + sorted(seen.values(), key=lambda e: (-round(e.strength or 0, 4), e.cause, e.effect)):
            dag.add_nodes_from((edge.cause, edge.effect))
            if not nx.has_path(dag, edge.effect, edge.cause):
                dag.add_edge(edge.cause, edge.effect)
            elif edge.method != "declared" and (edge.strength or 0) < _FEEDBACK:
                continue
            edges.append(edge)
        names = set(outcomes)
        causes = [node for node in dag if node not in names and node not in self.knowledge.hidden]
        for outcome in sorted(names):
            dag.add_node(outcome)
            never = {cause for cause, effect in self._forbidden if effect == outcome} | nx.descendants(dag, outcome)
            dag.add_edges_from((cause, outcome) for cause in causes if cause not in never)
        settled = {frozenset((e.cause, e.effect)) for e in edges}
        undecided = [e for links in found for e in links.undecided if frozenset((e.cause, e.effect)) not in settled]
        outputs = frozenset(loop.output for loop in self.knowledge.loops)
        return CausalGraph(dag, _in_order(edges), _in_order(undecided), outputs)

    def _declared(self) -> list[tuple[str, str]]:
        pairs = list(self.knowledge.causes)
        for loop in self.knowledge.loops:
            pairs += [(loop.measurement, loop.output), (loop.output, loop.measurement)]
            pairs += [(loop.set_point, loop.output)] if loop.set_point else []
        return list(dict.fromkeys(pairs))

    def _assumed(self, timed: bool) -> list[tuple[str, str]]:
        given = [node for node, (_, origin) in self.nodes.items() if origin == "given"]
        choices = [node for node, (_, origin) in self.nodes.items() if origin == "machine"]
        pairs = list(product(given, self.nodes))
        for choice, (node, (step, origin)) in product(choices, self.nodes.items()):
            if origin == "machine" or step == self.nodes[choice][0]:
                pairs.append((choice, node))
        return [pair for pair in pairs if self.may_cause(*pair)] + [(TIME, node) for node in self.nodes if timed]


def _in_order(edges: list[Edge]) -> tuple[Edge, ...]:
    return tuple(sorted(edges, key=lambda edge: (edge.effect, edge.cause)))
