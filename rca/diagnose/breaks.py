"""What broke first in a window, or what set off its rare alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from rca.diagnose.alarms import Firing, spells, triggers
from rca.diagnose.leads import Lead, from_moves, from_oddity, lagged_links, unique
from rca.diagnose.moves import Move, moves
from rca.diagnose.rare import RARE, oddities
from rca.graph.process import ProcessOrder
from rca.model.graph import CausalGraph
from rca.model.panel import Panel
from rca.model.plant import Plant
from rca.stats.surprise import LEAST_NORMAL

SUSPECT = 0.5  # p-value


@dataclass(frozen=True)
class Breaks:
    """Each question gives the causes in rank order, and then the other leads."""

    plant: Plant
    panel: Panel
    graph: CausalGraph
    alpha: float

    @cached_property
    def links(self) -> "nx.DiGraph[str]":
        return lagged_links(self.graph)

    @cached_property
    def moves(self) -> dict[str, Move]:
        """With no alarm to explain, a signal that switches often is also judged by how much of the time it is on."""
        panel = self.panel
        busy = {node for node, log in panel.states.items() if np.searchsorted(log.time, panel.since) > LEAST_NORMAL}
        varying = [node for node in panel.rows if node not in panel.states or (node in busy and not panel.alarms)]
        return moves(panel, varying, self.links, self.alpha)

    def first(self) -> tuple[list[Lead], list[Lead]]:
        leads = [lead for lead in self.leads() if lead.p_value < SUSPECT]
        strong = [lead for lead in leads if lead.p_value < self.alpha]
        # Of those that had begun by the time the first was certain, the largest comes first. The rest go by size.
        certain = min((lead.latest for lead in strong if not lead.follows), default=np.inf)
        strong = [*[lead for lead in strong if lead.onset <= certain and not lead.follows][:1], *strong]
        causes: list[Lead] = []
        for lead in unique(strong):
            if not lead.follows and not any(self._may_reach(cause, lead) for cause in causes):
                causes.append(lead)
        return causes, unique([*causes, *strong, *leads])[len(causes) :]

    def before(self, outcome: str, fired: Sequence[Firing]) -> tuple[list[Lead], list[Lead]]:
        """The times in which these alarms were on before are not normal running."""
        logs = self.panel.alarms[outcome]
        unwell = [spell for one in fired if not one.usual for spell in spells(logs[one.node], self.panel.since)]
        leads = [
            lead
            for lead in self.leads(unwell)
            if lead.node in self.panel.states or (lead.p_value < self.alpha and not lead.follows)
        ]
        leads = triggers(fired, leads, self._declared, self.panel.period / 2, self.alpha)
        causes = [lead for lead in leads if lead.outcome and lead.p_value < self.alpha]
        return causes, [lead for lead in leads if lead not in causes]

    def leads(self, unwell: Sequence[Sequence[float]] = ()) -> list[Lead]:
        """Of the signals that vary, then of those that switch. Where there are both, each kind has half the budget."""
        panel = self.panel
        switched = [from_oddity(oddity, panel) for oddity in oddities(panel, unwell)]
        varied = from_moves(self.moves, self.links, max(panel.watched, panel.period), self.alpha)
        kinds = 1 + (0 < len(panel.states) < len(panel.signals))
        leads = [*(self._set_off(lead, switched) for lead in varied), *switched]
        return [replace(lead, p_value=lead.p_value * kinds) for lead in leads]

    @cached_property
    def _declared(self) -> "nx.DiGraph[str]":
        return nx.DiGraph([(edge.cause, edge.effect) for edge in self.graph.edges if edge.method == "declared"])

    @cached_property
    def _order(self) -> ProcessOrder:
        return ProcessOrder(self.plant, {signal.node: (signal.step, "signal") for signal in self.panel.signals})

    def _may_reach(self, cause: Lead, other: Lead) -> bool:
        """Whether `other` could be the cause's doing, by a link that normal running does not show."""
        either = self.links.to_undirected(as_view=True)
        linked = cause.node in either and other.node in either and nx.has_path(either, cause.node, other.node)
        return linked or (self._order.may_cause(cause.node, other.node) and cause.earliest <= other.latest)

    def _set_off(self, lead: Lead, switched: Sequence[Lead]) -> Lead:
        """A setting that changed just then, or that the config says acts on it, takes the lead's place."""
        known = nx.ancestors(self._declared, lead.node) if lead.node in self._declared else set()
        for one in switched if lead.p_value < self.alpha and not lead.follows else ():
            near = abs(lead.onset - one.onset) < RARE / 2 * self.panel.window
            linked = one.node in known or (near and self._order.may_cause(one.node, lead.node))
            if one.telling and one.onset <= lead.latest and linked:
                symptoms = ((lead.node, one.node), *lead.symptoms)
                return replace(one, p_value=min(one.p_value, lead.p_value), size=lead.size, symptoms=symptoms)
        return lead
