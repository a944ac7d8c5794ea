"""Explains a plant without serial numbers.

An outcome that can be counted goes through the same screen and tracer as a traced plant's. For a rare alarm, or with
no outcome, the roots are the signals whose own mechanism changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

import networkx as nx
import numpy as np

from rca.diagnose import diagnosis
from rca.diagnose.alarms import Firing, firings, spells, triggers
from rca.diagnose.leads import Lead, from_moves, from_oddity, held_by, lagged_links, unique
from rca.diagnose.mechanisms import Recut
from rca.diagnose.moves import Move, moves
from rca.diagnose.rare import RARE, oddities
from rca.graph.process import ProcessOrder
from rca.model.arrays import Floats
from rca.model.explained import Explained
from rca.model.graph import CausalGraph
from rca.model.panel import Panel
from rca.model.plant import Plant
from rca.model.result import Candidate, Cleared, Delay, Diagnosis, Finding, Happening
from rca.model.table import UnitTable
from rca.stats.surprise import LEAST_NORMAL

_MOST_SUSPECTS = 5
_SUSPECT = 0.5


def diagnose_slices(
    plant: Plant,
    table: UnitTable,
    panel: Panel,
    delays: tuple[Delay, ...],
    graph: CausalGraph,
    alpha: float,
    recut: Recut,
) -> tuple[Explained, ...]:
    share = alpha / max(len(table.responses) + len(panel.alarms), 1)
    search = _Search(plant, table, panel, graph, share)
    if not table.responses and not panel.alarms:
        return (search.first_break(),)
    explained = [search.alarm(name) for name in panel.alarms]
    for one in diagnosis.diagnose(table, graph, share * len(table.responses), recut) if table.responses else ():
        findings = tuple(f.model_copy(update={"holds": held_by(plant).get(f.node)}) for f in one.diagnosis.findings)
        told = one.diagnosis.model_copy(update={"findings": findings, "delays": delays})
        explained.append(replace(one, diagnosis=told))
    place = {outcome.name: k for k, outcome in enumerate(plant.outcomes)}
    return tuple(sorted(explained, key=lambda one: place[one.diagnosis.name or ""]))


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


@dataclass(frozen=True)
class _Search:
    plant: Plant
    table: UnitTable
    panel: Panel
    graph: CausalGraph
    alpha: float

    @cached_property
    def links(self) -> "nx.DiGraph[str]":
        return lagged_links(self.graph)

    @cached_property
    def declared(self) -> "nx.DiGraph[str]":
        return nx.DiGraph([(edge.cause, edge.effect) for edge in self.graph.edges if edge.method == "declared"])

    @cached_property
    def order(self) -> ProcessOrder:
        return ProcessOrder(self.plant, {signal.node: (signal.step, "signal") for signal in self.panel.signals})

    @cached_property
    def moves(self) -> dict[str, Move]:
        """With no outcome, a signal that switches often is also judged by how much of the time it is on."""
        panel = self.panel
        busy = {node for node, log in panel.states.items() if np.searchsorted(log.time, panel.since) > LEAST_NORMAL}
        varying = [node for node in panel.rows if node not in panel.states or (node in busy and not panel.alarms)]
        return moves(panel, varying, self.links, self.alpha)

    def leads(self, unwell: Floats) -> tuple[list[Lead], list[Lead]]:
        """Of the signals that vary, and of those that switch. Where both are searched, each has half the budget."""
        panel = self.panel
        switched = [from_oddity(o, panel.window, panel.recordings[-1, 1]) for o in oddities(panel, unwell)]
        varied = from_moves(self.moves, self.links, max(panel.watched, panel.period), self.alpha)
        kinds = 1 + (0 < len(panel.states) < len(panel.signals))
        varied, switched = ([replace(one, p_value=one.p_value * kinds) for one in each] for each in (varied, switched))
        return varied, switched

    def first_break(self) -> Explained:
        if np.count_nonzero(self.panel.normal) < LEAST_NORMAL:
            note = f"At least {LEAST_NORMAL} readings of normal running are needed, before the window"
            return Explained(Diagnosis(name=None, note=note), ())
        varied, switched = self.leads(np.empty((0, 2)))
        leads = [self.set_off(lead, switched) for lead in varied if lead.p_value < _SUSPECT]
        leads += sorted((lead for lead in switched if lead.p_value < _SUSPECT), key=lambda lead: lead.onset)
        strong = [lead for lead in leads if lead.p_value < self.alpha]
        # What broke first further up the line outranks what it may have reached, however large that is.
        strong.sort(key=lambda lead: any(self.upstream(a, lead) and a.latest < lead.earliest for a in leads[: len(strong)] if a.p_value < self.alpha))
        leads = unique([*strong, *leads])
        causes: list[Lead] = []
        for lead in unique(strong):
            causes += [] if lead.follows or any(self.may_reach(cause, lead) for cause in causes) else [lead]
        return self.explained(None, causes, [lead for lead in leads if lead not in causes], [])

    def alarm(self, name: str) -> Explained:
        panel, logs = self.panel, self.panel.alarms[name]
        if not (fired := firings(logs, panel)):
            return Explained(Diagnosis(name=name, note=None), ())
        earlier = np.vstack([spells(logs[firing.node], panel.since) for firing in fired if not firing.usual] or [np.empty((0, 2))])
        varied, switched = self.leads(earlier[earlier[:, 0] < panel.since])
        varied = [self.set_off(lead, switched) for lead in varied if lead.p_value < self.alpha and not lead.follows]
        leads = triggers(fired, [*varied, *switched], self.declared, panel.period / 2, self.alpha)
        causes = [lead for lead in leads if lead.outcome and lead.p_value < self.alpha]
        return self.explained(name, causes, [lead for lead in leads if lead not in causes], fired)

    def upstream(self, first: Lead, second: Lead) -> bool:
        return self.order.may_cause(first.node, second.node) and not self.order.may_cause(second.node, first.node)

    def may_reach(self, cause: Lead, other: Lead) -> bool:
        """Whether `other` could be the cause's doing, by a link that the models of normal running do not hold."""
        either = self.links.to_undirected(as_view=True)
        linked = cause.node in either and other.node in either and nx.has_path(either, cause.node, other.node)
        return linked or (self.order.may_cause(cause.node, other.node) and cause.earliest <= other.latest)

    def set_off(self, lead: Lead, switched: Sequence[Lead]) -> Lead:
        """A setting that changed just before, or that the config says acts on it, takes the lead's place."""
        known = nx.ancestors(self.declared, lead.node) if lead.node in self.declared else set()
        for one in switched:
            near = abs(lead.onset - one.onset) < RARE / 2 * self.panel.window and self.order.may_cause(one.node, lead.node)
            if one.telling and one.onset <= lead.latest and (one.node in known or near):
                symptoms = ((lead.node, one.node), *lead.symptoms)
                return replace(one, p_value=min(one.p_value, lead.p_value), size=lead.size, symptoms=symptoms)
        return lead

    def explained(self, name: str | None, causes: list[Lead], others: list[Lead], fired: list[Firing]) -> Explained:
        symptoms = {node: cause for lead in causes[::-1] for node, cause in lead.symptoms if node not in lead.twins}
        suspects = [lead for lead in others if lead.follows or lead.node not in symptoms][:_MOST_SUSPECTS]
        findings = [self.finding(lead, lead in causes, name) for lead in (*causes, *suspects)]
        symptoms = {n: c for n, c in symptoms.items() if n in self.moves and n not in {f.node for f in findings}}
        sequence = [
            Happening(node=f.node, role=f.verdict, onset=f.onset, what=lead.what, against=lead.against, follows=lead.follows)
            for f, lead in zip(findings, (*causes, *suspects), strict=True)
        ]
        sequence += [
            Happening(node=n, role="symptom", onset=_time(self.moves[n].onset), what=self.moves[n].what, follows=cause)
            for n, cause in symptoms.items()
        ]
        sequence += [Happening(node=f.node, role="outcome", onset=_time(f.time), what="fired") for f in fired]
        cleared = [
            Cleared(**dict(self.candidate(n)), reason="symptom", because_of=cause, crude_z=self.moves[n].z)
            for n, cause in symptoms.items()
        ]
        told = Diagnosis(
            name=name,
            findings=tuple(findings),
            cleared=tuple(cleared),
            sequence=tuple(sorted(sequence, key=lambda happening: happening.onset or _time(0))),
        )
        time = self.table.time
        assert time is not None
        return Explained(told, tuple((time >= a.earliest) & (time <= (a.ended or np.inf)) for a in (*causes, *suspects)))

    def candidate(self, node: str) -> Candidate:
        signal = self.panel.signals[self.panel.rows[node]]
        stays = self.table.stays.get(signal.step or "")
        return signal.model_copy(update={"machine": stays and stays.machines[0]})

    def finding(self, lead: Lead, is_cause: bool, outcome: str | None) -> Finding:
        """The path runs to the alarm, or else to the symptom that is furthest on."""
        before, path = dict(lead.symptoms), [node for node, _ in lead.symptoms if node not in lead.twins][-1:]
        while path and path[0] in before:
            path.insert(0, before[path[0]])
        alarm = lead.outcome
        if alarm and {lead.node, alarm} <= set(self.links) and nx.has_path(self.links, lead.node, alarm):
            path = nx.shortest_path(self.links, lead.node, alarm)
        elif alarm:
            path = [lead.node, alarm]
        return Finding(
            **dict(self.candidate(lead.node)),
            verdict="cause" if is_cause else "suspect",
            pattern=lead.pattern,
            avoidable=None,
            p_value=min(lead.p_value, 1.0),
            onset=_time(lead.onset),
            onset_low=_time(lead.earliest),
            onset_high=_time(lead.latest),
            ended=None if lead.ended is None else _time(lead.ended),
            path=tuple(dict.fromkeys([*(path or [lead.node]), *filter(None, [outcome])])),
            twins=tuple(map(self.candidate, lead.twins)),
            holds=held_by(self.plant).get(lead.node),
        )
