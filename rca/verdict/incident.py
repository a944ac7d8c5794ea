"""Detection and tracing on the raw clock of a plant without serial numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from rca.attribute.alarms import Firing, spells, triggers
from rca.attribute.cascade import cascades, chain, first_to_break, following, set_off, unique
from rca.attribute.excursion import behind, pusher
from rca.attribute.following import followed, lagged_links, noise_term, pushers
from rca.attribute.operating import off_their_curves
from rca.detect.change import BRIEF, change, outcome_change
from rca.detect.rarity import rarities
from rca.graph.process import ProcessOrder
from rca.model.arrays import Floats
from rca.model.graph import CausalGraph
from rca.model.hypothesis import Hypothesis
from rca.model.panel import LEAST_NORMAL, Panel
from rca.model.plant import Plant
from rca.model.result import Objection

_SUSPECT = 0.5  # p-value
_SMALL = 0.2  # standard deviations of normal running: Cohen's small effect
_EXACT = 0.9  # of the variance
_LAST_RESORT = 20  # it gets a twentieth of the error budget
_FEWEST_LISTED = 3


@dataclass(frozen=True)
class Incident:
    """Each question gives its hypotheses in rank order."""

    plant: Plant
    panel: Panel
    graph: CausalGraph
    alpha: float
    is_asked: bool = False  # the user gave the window

    @cached_property
    def links(self) -> "nx.DiGraph[str]":
        return lagged_links(self.graph)

    @cached_property
    def moves(self) -> dict[str, Hypothesis]:
        """With no alarm to explain, a signal that switches often is also judged by how much of the time it is on."""
        panel = self.panel
        busy = {node for node, log in panel.states.items() if np.searchsorted(log.time, panel.since) > LEAST_NORMAL}
        nodes = [node for node in panel.rows if node not in panel.states or (node in busy and not panel.alarms)]

        def changed(node: str, values: Floats | None, tests: int = 2) -> Hypothesis | None:
            return None if values is None else change(panel, panel.signal(node), values, self.alpha, tests * len(nodes))

        def unlinked(node: str, left: Floats | None, tests: int) -> dict[str, Hypothesis]:
            """A signal may keep to its usual range and yet stop answering to its causes."""
            if left is None or not (move := changed(node, left, tests)) or move.p_value >= self.alpha:
                return {}
            self._left[node] = left
            usual = [np.nanstd(values[panel.normal]) for values in (left, panel.values[panel.rows[node]])]
            is_small = move.anomaly.z * usual[0] < _SMALL * usual[1]
            return {node: replace(move, objections=(Objection(ground="small"),)) if is_small else move}

        stirred = {node: move for node in nodes if (move := changed(node, panel.values[panel.rows[node]]))}
        moves = dict(stirred)
        for node in nodes:
            own, lags = stirred.get(node), pushers(self.links, node, stirred)
            if own and lags:
                moves[node] = followed(panel, own, lags, stirred)
                if not moves[node].follows and (cause := pusher(panel, self._certain, stirred, own, self.alpha)):
                    moves[node] = replace(own, follows=(cause,))
            elif not lags and not (own and own.p_value < self.alpha):
                moves |= unlinked(node, noise_term(panel, self.links, node), 2)
        # A signal that left the curve takes its neighbours' predictions with it, so this is the last thing to try.
        if not any(move.p_value < self.alpha for move in moves.values()):
            for node, left in off_their_curves(panel):
                moves |= unlinked(node, left, _LAST_RESORT)
        return moves

    @cached_property
    def _left(self) -> dict[str, Floats]:
        """The series in which `moves` saw a change, where that is not the signal itself."""
        return {}

    @cached_property
    def first(self) -> list[Hypothesis]:
        """What broke first."""
        roots = self._roots()
        likely = first_to_break(
            [root for root in roots if root.p_value < _SUSPECT], self.links, self._order, self.alpha
        )
        # Someone who asks about a window has seen something, so what stirred most is listed in any case.
        return unique([*likely, *roots])[: max(len(likely), _FEWEST_LISTED * self.is_asked)]

    def before(self, outcome: str, fired: Sequence[Firing]) -> list[Hypothesis]:
        """What set off rare alarms. The times in which they were on before are not normal running."""
        logs = self.panel.alarms[outcome]
        unwell = [spell for one in fired if not one.usual for spell in spells(logs[one.node], self.panel.since)]
        roots = [
            root
            for root in self._roots(unwell)
            if root.node in self.panel.states or (root.p_value < self.alpha and not root.follows)
        ]
        return triggers(fired, roots, self._declared, self.panel.period / 2, self.alpha)

    def behind(self, outcome: str) -> list[Hypothesis]:
        """What changed an outcome in the window. It must have changed too, and one root is enough."""
        panel = self.panel
        stirred = (
            change(panel, signal, row, self.alpha, 1) for signal, row in zip(panel.signals, panel.values, strict=True)
        )
        moves = {move.node: move for move in stirred if move}
        links = self.links.copy()
        links.remove_edges_from(list(links.out_edges(outcome)) if outcome in links else [])
        if outcome in self._declared and self._declared.in_degree(outcome):
            links = self._declared  # the config gives the graph, and few readings cannot improve on it
        harm, ranked = outcome_change(panel, outcome, self.alpha), behind(panel, outcome, moves, links, self.alpha)
        is_open = harm and harm.p_value < self.alpha and np.count_nonzero(~panel.normal) >= BRIEF
        if is_open and not any(root.p_value * len(panel.signals) < self.alpha for root in ranked):
            # What kept to its range but left its relation, as a dose may leave the feed, is judged by that.
            hidden = {node: move for node, move in self.moves.items() if node in self._left and not move.objections}
            values = np.array(
                [self._left[node] if node in hidden else panel.values[k] for node, k in panel.rows.items()]
            )
            ranked = behind(replace(panel, values=values), outcome, moves | hidden, links, self.alpha)
        roots = [replace(r, p_value=max(r.p_value * len(panel.signals), harm.p_value if harm else 1)) for r in ranked]
        return roots[:1] + [root if root.objections else following(root, roots[0].node) for root in roots[1:]]

    def around(self, onset: float) -> "Incident":
        """With normal running up to a little before the onset; for an onset in the window, up to the window."""
        panel = self.panel
        since = float(panel.time[int(0.9 * np.searchsorted(panel.time, onset))])
        since = panel.since if self.is_asked and onset >= panel.since else since
        return self._around.setdefault(since, replace(self, panel=replace(panel, since=since, alarms={})))

    @cached_property
    def _around(self) -> dict[float, "Incident"]:
        """Outcomes that broke together share the work."""
        return {}

    def rooted(self, found: Hypothesis, outcome: str) -> Hypothesis:
        """Slices go only so far. The raw series date a departure, and take it back through control loops."""
        roots = [root for root in self.first if root.p_value < self.alpha and not root.follows]
        if (root := next((one for one in roots if found.node in (one.node, *dict(one.symptoms))), None)) is None:
            return found
        harm = outcome_change(self.panel, outcome, self.alpha)
        delay = next((one.seconds for one in self.panel.delays if one.step == root.candidate.step), 0.0)
        in_step = harm and root.earliest <= harm.latest and root.latest + delay >= harm.earliest
        if harm and in_step and not root.objections:
            # The search takes one step in the outcome for drift. Here both broke, and one just after the other.
            found = replace(found, p_value=min(found.p_value, max(harm.p_value, root.p_value)))
        if root.onset > (found.timing.ended or np.inf):  # what broke then was the fault's end
            return found
        found = replace(found, timing=replace(found.timing, onset=root.timing.onset), anomaly=root.anomaly)
        if found.node in (root.node, *(twin.node for twin in root.twins)):
            return found
        path = tuple(dict.fromkeys([*chain(root, found.node), *found.path]))
        timing = replace(found.timing, pattern=root.timing.pattern)
        candidate = root.candidate.model_copy(update={"machine": self._machine(root.candidate.step)})
        return replace(found, candidate=candidate, path=path, limit=None, twins=root.twins, timing=timing)

    def _machine(self, step: str | None) -> str | None:
        return next((one.machines[0] for one in self.plant.steps if one.name == step and len(one.machines) == 1), None)

    def _roots(self, unwell: Sequence[Sequence[float]] = ()) -> list[Hypothesis]:
        """Of the signals that vary, then of those that switch. Where there are both, each kind has half the budget."""
        panel, switched = self.panel, rarities(self.panel, unwell)
        varied = [
            set_off(root, switched, self._declared, self.links, self._order, panel.window)
            if root.p_value < self.alpha and not root.follows
            else root
            for root in cascades(panel, self.moves, self.links, self.alpha)
        ]
        kinds = 1 + (0 < len(panel.states) < len(panel.signals))
        return [self._with_path(replace(root, p_value=root.p_value * kinds)) for root in (*varied, *switched)]

    def _with_path(self, root: Hypothesis) -> Hypothesis:
        """To the symptom that is furthest on."""
        twins = {twin.node for twin in root.twins}
        return replace(root, path=tuple(chain(root, [root.node, *(n for n, _ in root.symptoms if n not in twins)][-1])))

    @cached_property
    def _declared(self) -> "nx.DiGraph[str]":
        return nx.DiGraph([(edge.cause, edge.effect) for edge in self.graph.edges if edge.method == "declared"])

    @cached_property
    def _certain(self) -> "nx.DiGraph[str]":
        """The links that are declared, or as exact as a value that a machine computes from another."""
        edges = (e for e in self.graph.edges if e.method == "declared" or (e.confirmed and (e.strength or 0) > _EXACT))
        return nx.DiGraph([(edge.cause, edge.effect) for edge in edges])

    @cached_property
    def _order(self) -> ProcessOrder:
        return ProcessOrder(self.plant, {signal.node: (signal.step, "signal") for signal in self.panel.signals})
