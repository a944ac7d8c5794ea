"""Explains a plant without serial numbers.

An outcome that can be counted goes through the same screen and tracer as a traced plant's. For a rare alarm, or with
no outcome, the roots are the signals whose own mechanism changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

import networkx as nx
import numpy as np

from rca.diagnose import diagnosis
from rca.diagnose.alarms import Firing, firings, serious
from rca.diagnose.breaks import Breaks
from rca.diagnose.leads import Lead
from rca.diagnose.mechanisms import Recut
from rca.diagnose.moves import Move, outcome_move
from rca.model.explained import Explained
from rca.model.graph import CausalGraph
from rca.model.panel import Panel
from rca.model.plant import Plant
from rca.model.result import Candidate, Cleared, Delay, Diagnosis, Finding, Happening
from rca.model.table import UnitTable
from rca.stats.surprise import LEAST_NORMAL

_MOST_SUSPECTS = 5
# An alarm's share of time is mostly zero, and in simulation the screen's p-values for it are about this much too small.
_ALARM_MARGIN = 5


def diagnose_slices(
    plant: Plant, table: UnitTable, panel: Panel, delays: tuple[Delay, ...], graph: CausalGraph, recut: Recut
) -> tuple[Explained, ...]:
    alpha = plant.false_alarm_rate / max(len(table.responses) + len(panel.alarms), 1)
    teller = _Teller(Breaks(plant, panel, graph, alpha), table)
    if not table.responses and not panel.alarms:
        return (teller.first_break(),)
    counted = diagnosis.diagnose(table, graph, alpha * len(table.responses), recut) if table.responses else ()
    explained = [*map(teller.alarm, panel.alarms), *(teller.counted(one, delays) for one in counted)]
    place = {outcome.name: k for k, outcome in enumerate(plant.outcomes)}
    return tuple(sorted(explained, key=lambda one: place[one.diagnosis.name or ""]))


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _chain(lead: Lead, node: str) -> list[str]:
    """From the lead to one of its symptoms."""
    before, path = dict(lead.symptoms), [node]
    while path[0] in before:
        path.insert(0, before[path[0]])
    return path


def _confirmed(finding: Finding, lead: Lead, harm: Move | None, delay: float, alpha: float) -> Finding:
    """The screen takes one step in the outcome for drift. It is a cause if both broke, and one just after the other."""
    if finding.verdict == "cause" or harm is None or harm.p_value >= alpha:
        return finding
    if lead.earliest > harm.latest or lead.latest + delay < harm.earliest:
        return finding
    return finding.model_copy(update={"verdict": "cause", "p_value": max(harm.p_value, lead.p_value)})


def _along(finding: Finding, lead: Lead | None, moves: dict[str, Move]) -> dict[str, Happening]:
    what = lead.what if lead and lead.node == finding.node else "changed"
    found = {finding.node: Happening(node=finding.node, role="cause", onset=finding.onset, what=what)}
    for cause, node in pairwise(finding.path):
        onset, what = (_time(moves[node].onset), moves[node].what) if node in moves else (None, "")
        role: Literal["outcome", "symptom"] = "outcome" if node == finding.path[-1] else "symptom"
        found[node] = Happening(node=node, role=role, onset=onset, what=what, follows=cause)
    return found


@dataclass(frozen=True)
class _Teller:
    breaks: Breaks
    table: UnitTable

    def first_break(self) -> Explained:
        if np.count_nonzero(self.breaks.panel.normal) < LEAST_NORMAL:
            note = f"At least {LEAST_NORMAL} readings of normal running are needed, before the window"
            return Explained(Diagnosis(name=None, note=note), ())
        if not self.table.in_window.all():
            return self._told(None, *self.breaks.first(), [])
        # With no window, a late fault is seen more sharply against a longer normal.
        panel, alpha = self.breaks.panel, self.breaks.alpha / 2
        for since in (panel.since, float(panel.time[2 * len(panel.time) // 3])):
            breaks = replace(self.breaks, panel=replace(panel, since=since), alpha=alpha)
            if (found := breaks.first())[0]:
                break
        return _Teller(breaks, self.table)._told(None, *found, [])

    def alarm(self, name: str) -> Explained:
        if not (fired := firings(self.breaks.panel.alarms[name], self.breaks.panel)):
            return Explained(Diagnosis(name=name, note="No alarm fired in the window"), ())
        return self._told(name, *self.breaks.before(name, fired), fired)

    def counted(self, explained: Explained, delays: tuple[Delay, ...]) -> Explained:
        """The screen and the tracer work on slices and an acyclic graph. The raw series then date each departure, and
        take it further back through control loops."""
        told, findings, sequence = explained.diagnosis, [], dict[str, Happening]()
        is_alarm = any(o.name == told.name and (o.bad or o.good) for o in self.breaks.plant.outcomes)
        for rank, finding in enumerate(told.findings):
            if is_alarm:
                p_value = min(_ALARM_MARGIN * finding.p_value, 1.0)
                verdict = finding.verdict if p_value < self.breaks.plant.false_alarm_rate else "suspect"
                finding = finding.model_copy(update={"p_value": p_value, "verdict": verdict})
            if finding.onset and finding.node in self.breaks.panel.rows and (finding.verdict == "cause" or not rank):
                breaks = self._from(finding.onset_low or finding.onset)
                harm = outcome_move(breaks.panel, finding.path[-1], breaks.alpha)
                first, later = breaks.first()
                leads = [lead for lead in (*first, *later) if lead.p_value < breaks.alpha and not lead.follows]
                if lead := next((one for one in leads if finding.node in (one.node, *dict(one.symptoms))), None):
                    delay = next((d.seconds for d in delays if d.step == self._candidate(lead.node).step), 0.0)
                    finding = self._rooted(finding, lead)
                    finding = _confirmed(finding, lead, harm, delay, breaks.alpha) if lead in first else finding
                if finding.verdict == "cause":
                    sequence = _along(finding, lead, {**breaks.moves, **({harm.node: harm} if harm else {})}) | sequence
            findings.append(finding.model_copy(update={"holds": self._holds(finding.node)}))
        order = sorted(range(len(findings)), key=lambda k: findings[k].verdict != "cause")
        findings, roots = [findings[k] for k in order], {finding.node for finding in findings}
        cleared = tuple(item for item in told.cleared if item.node not in roots)
        more = {"findings": tuple(findings), "cleared": cleared, "delays": delays, "sequence": (*sequence.values(),)}
        exposed = tuple(explained.exposed[k] for k in order)
        without = explained.without and tuple(explained.without[k] for k in order)
        return replace(explained, diagnosis=told.model_copy(update=more), exposed=exposed, without=without)

    def _from(self, onset: datetime) -> Breaks:
        """With normal running up to a little before the onset; for an onset in the window, up to the window."""
        panel = self.breaks.panel
        since = float(panel.time[int(0.9 * np.searchsorted(panel.time, onset.timestamp()))])
        if not self.table.in_window.all() and onset.timestamp() >= panel.since:
            since = panel.since
        return replace(self.breaks, panel=replace(panel, since=since, alarms={}))

    def _rooted(self, finding: Finding, lead: Lead) -> Finding:
        root = self._finding(lead, True, None)
        update = {"onset": root.onset, "onset_low": root.onset_low, "onset_high": root.onset_high}
        if finding.node in (lead.node, *lead.twins):
            return finding.model_copy(update=update)
        path = tuple(dict.fromkeys([*_chain(lead, finding.node), *finding.path]))
        moved = {"path": path, "limit": None, "twins": root.twins, "pattern": root.pattern}
        return finding.model_copy(update=update | dict(self._candidate(lead.node)) | moved)

    def _told(self, name: str | None, causes: list[Lead], others: list[Lead], fired: Sequence[Firing]) -> Explained:
        moves = self.breaks.moves
        symptoms = {node: cause for lead in causes[::-1] for node, cause in lead.symptoms}
        leads = [*causes, *[lead for lead in others if lead.follows or lead.node not in symptoms][:_MOST_SUSPECTS]]
        findings = [self._finding(lead, lead in causes, name) for lead in leads]
        named = {lead.node for lead in leads}
        symptoms = {node: cause for node, cause in symptoms.items() if node not in named}
        twins = {twin for lead in causes for twin in lead.twins}
        sequence = [
            Happening(node=f.node, role=f.verdict, onset=f.onset, what=a.what, against=a.against, follows=a.follows)
            for f, a in zip(findings, leads, strict=True)
        ]
        sequence += [
            Happening(node=node, role="symptom", onset=_time(moves[node].onset), what=moves[node].what, follows=cause)
            for node, cause in symptoms.items()
        ]
        sequence += [
            Happening(node=one.node, role="outcome", onset=_time(one.time), what="fired") for one in serious(fired)
        ]
        cleared = [
            Cleared(**dict(self._candidate(node)), reason="symptom", because_of=cause, crude_z=moves[node].z)
            for node, cause in symptoms.items()
            if node not in twins
        ]
        sequence.sort(key=lambda happening: happening.onset or _time(0))
        told = Diagnosis(name=name, findings=tuple(findings), cleared=tuple(cleared), sequence=tuple(sequence))
        time = np.asarray(self.table.time)
        return Explained(told, tuple((time >= lead.earliest) & (time <= (lead.ended or np.inf)) for lead in leads))

    def _candidate(self, node: str) -> Candidate:
        signal = self.breaks.panel.signals[self.breaks.panel.rows[node]]
        stays = self.table.stays.get(signal.step or "")
        return signal.model_copy(update={"machine": stays and stays.machines[0]})

    def _holds(self, output: str) -> str | None:
        found = {edge.effect: edge.cause for edge in self.breaks.graph.edges if edge.method == "controller"}
        return (found | {loop.output: loop.measurement for loop in self.breaks.plant.knowledge.loops}).get(output)

    def _finding(self, lead: Lead, is_cause: bool, outcome: str | None) -> Finding:
        """The path runs to the alarm, or else to the symptom that is furthest on."""
        links, alarm = self.breaks.links, lead.outcome
        path = _chain(lead, [lead.node, *(node for node, _ in lead.symptoms if node not in lead.twins)][-1])
        if alarm:
            linked = lead.node in links and alarm in links and nx.has_path(links, lead.node, alarm)
            path = nx.shortest_path(links, lead.node, alarm) if linked else [lead.node, alarm]
        return Finding(
            **dict(self._candidate(lead.node)),
            verdict="cause" if is_cause else "suspect",
            pattern=lead.pattern,
            avoidable=None,
            p_value=min(lead.p_value, 1.0),
            onset=_time(lead.onset),
            onset_low=_time(lead.earliest),
            onset_high=_time(lead.latest),
            ended=None if lead.ended is None else _time(lead.ended),
            path=tuple(dict.fromkeys([*path, *filter(None, [outcome])])),
            twins=tuple(map(self._candidate, lead.twins)),
            holds=self._holds(lead.node),
        )
