"""What process order and the config's knowledge allow, and the causal graph that the found links make within it."""

from collections.abc import Mapping, Sequence
from itertools import product

import networkx as nx
import numpy as np

from rca.model.arrays import Mask
from rca.model.graph import TIME, CausalGraph, Links
from rca.model.kinds import KINDS, Origin
from rca.model.plant import Plant
from rca.model.result import Edge

# A link that closes a cycle is feedback only if it is this strong; weaker ones are echoes of sensor noise.
_FEEDBACK = 0.1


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
        for outcome in (outcome for outcome in plant.outcomes if outcome.step):
            reached = {None, outcome.step, *self.upstream[outcome.step or ""]}
            self._forbidden |= {(node, outcome.name) for node, (step, _) in nodes.items() if step not in reached}

    def may_cause(self, cause: str, effect: str) -> bool:
        """Nothing points back in time, and ambient signals, `given` columns and events are causes only."""
        if cause == effect or (cause, effect) in self._forbidden or not self.nodes.keys() >= {cause, effect}:
            return False
        return self._precedes(self.nodes[cause], self.nodes[effect])

    def allowed(self, nodes: Sequence[str]) -> Mask:
        """`may_cause` for each pair, as (causes, effects)."""
        kinds = list(dict.fromkeys(self.nodes[node] for node in nodes))
        kind, names = [kinds.index(self.nodes[node]) for node in nodes], np.array(nodes)
        allowed = np.array([[self._precedes(a, b) for b in kinds] for a in kinds])[np.ix_(kind, kind)]
        for cause, effect in self._forbidden:
            allowed[np.ix_(names == cause, names == effect)] = False
        return np.asarray(allowed & (names[:, None] != names))

    def _precedes(self, cause: tuple[str | None, Origin], effect: tuple[str | None, Origin]) -> bool:
        (first, cause_origin), (second, effect_origin) = cause, effect
        earlier, later = KINDS[cause_origin].order, KINDS[effect_origin].order
        if second is None or later is None:
            return False
        if first is None or first == second:
            return first is None or (1 if earlier is None else earlier) <= later
        return first in self.upstream[second]

    def graph(self, found: Sequence[Links], outcomes: Mapping[str, str], timed: bool) -> CausalGraph:
        """`outcomes` gives the config's outcome behind each response."""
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
            elif edge.method not in ("declared", "controller", "feedback") and (edge.strength or 0) < _FEEDBACK:
                continue
            edges.append(edge)
        names = set(outcomes)
        causes = [node for node in dag if node in self.nodes or node == TIME]
        for outcome in sorted(names):
            dag.add_node(outcome)
            never = {cause for cause, effect in self._forbidden if effect in (outcome, outcomes[outcome])}
            never |= nx.descendants(dag, outcome)
            dag.add_edges_from((cause, outcome) for cause in causes if cause not in never)
        settled = {frozenset((e.cause, e.effect)) for e in edges}
        undecided = [e for links in found for e in links.undecided if frozenset((e.cause, e.effect)) not in settled]
        holds = {edge.effect: edge.cause for edge in edges if edge.method == "controller"}
        holds |= {loop.output: loop.measurement for loop in self.knowledge.loops}
        context = {node for node, (_, origin) in self.nodes.items() if origin == "given"} | ({TIME} & set(dag))
        hidden = frozenset(dag) - {*causes, *names}
        return CausalGraph(dag, _in_order(edges), _in_order(undecided), holds, frozenset(context), hidden)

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
        machine_of = {self.nodes[choice][0]: choice for choice in choices}
        pairs += [(machine_of[step], node) for node, (step, _) in self.nodes.items() if step in machine_of]
        return [pair for pair in pairs if self.may_cause(*pair)] + [(TIME, node) for node in self.nodes if timed]


def _in_order(edges: list[Edge]) -> tuple[Edge, ...]:
    return tuple(sorted(edges, key=lambda edge: (edge.effect, edge.cause)))
