"""Explains each outcome of a plant, by the detectors that suit it."""

from dataclasses import replace

import numpy as np

from rca.attribute.alarms import firings
from rca.detect.change import BRIEF, outcome_change
from rca.detect.comparable import comparable
from rca.detect.pairs import Pairs
from rca.detect.space import search_space
from rca.discover.feedback import reaction
from rca.effects.machines import machine_effects
from rca.effects.outcome import why_not
from rca.model.analysis import Analysis, Explained
from rca.model.hypothesis import Hypothesis
from rca.model.names import is_listed
from rca.model.panel import LEAST_NORMAL
from rca.model.plant import Plant
from rca.model.result import Diagnosis, Happening, Undecided
from rca.model.table import Recut, Response, UnitTable
from rca.verdict import sequence
from rca.verdict.counted import Examiner
from rca.verdict.gates import Inquiry
from rca.verdict.incident import Incident
from rca.verdict.shortlist import shortlist


def diagnose(analysis: Analysis, plant: Plant, recut: Recut | None = None) -> Analysis:
    """The plant's `false_alarm_rate` is the chance that a healthy plant gets any cause named, over all its outcomes."""
    table, panel = analysis.table, analysis.panel
    reasons = [why_not(table, response) for response in table.responses]
    share = 1 / max(reasons.count(None) + len(panel.alarms if panel else ()), 1)
    alpha, is_asked = plant.false_alarm_rate * share, not table.in_window.all()
    incident = None if panel is None else Incident(plant, panel, analysis.graph, alpha, is_asked)
    compared = comparable(table)
    families = search_space(compared.table) if None in reasons else []
    pairs = Pairs.of(compared.table) if families else Pairs([])
    listed = {step.name: step.settings for step in plant.steps}
    settings = {c.node for c in map(table.column, table.nodes) if is_listed(c.factor, listed.get(c.step or "", ()))}
    found: list[Explained] = []
    for response, reason in zip(table.responses, reasons, strict=True):
        has_results = not np.isnan(response.values[table.in_window]).all()
        if (
            incident
            and has_results
            and np.count_nonzero(table.in_window) < BRIEF < np.count_nonzero(incident.panel.normal)
        ):
            # So few results can show what changed in them, but no loss can be counted.
            found.append(sequence.explained(incident, table, response.name, incident.behind(response.name)))
            continue
        if reason:
            found.append(_no_verdict(table, response, reason))
            continue
        inquiry = Inquiry(
            analysis, compared.table, response, plant.false_alarm_rate, recut and compared.recut(recut), settings
        )
        raw = _RawClock(incident, response)
        one, inquiry, causes = Examiner(inquiry, compared, families, pairs, share, raw.rooted).explain()
        if incident and is_asked and not any(cause.timing.onset for cause in causes):
            # No usual variation accounts for a change of the outcome, so what changed with it comes first.
            roots = [
                root for root in incident.behind(response.name)[:1] if root.p_value < alpha and not root.objections
            ]
            one = sequence.first(incident, table, roots[0], one) if roots else one
        analysis = inquiry.analysis
        effects = machine_effects(analysis, response.name, {node for cause in causes for node in cause.path})
        more = {"effects": effects, "sequence": raw.sequence(causes), "delays": panel.delays if panel else ()}
        is_open = all(finding.verdict != "cause" for finding in one.diagnosis.findings)
        ruled_out = table.nodes.keys() - analysis.graph.dag.pred[response.name].keys()
        leads = {"shortlist": shortlist(compared.table, response, ruled_out=ruled_out) if is_open else None}
        found.append(replace(one, diagnosis=one.diagnosis.model_copy(update=more | leads)))
    if incident:
        found += [_alarm(incident, table, name) for name in incident.panel.alarms]
        found = found or [_first_break(incident, table)]
        place = {outcome.name: k for k, outcome in enumerate(plant.outcomes)}
        found.sort(key=lambda one: place.get(one.diagnosis.name or "", 0))
    return replace(analysis, explained=tuple(_with_unsearched(one, table) for one in found))


def _no_verdict(table: UnitTable, response: Response, reason: str) -> Explained:
    values = response.values[table.in_window]
    loss = None if response.kind == "measure" else float(np.nansum(values))
    tested = int(np.count_nonzero(~np.isnan(values)))
    return Explained(Diagnosis(name=response.name, tested=tested, loss=loss, note=reason), ())


def _with_unsearched(one: Explained, table: UnitTable) -> Explained:
    diagnosis = one.diagnosis
    columns = (table.column(node) for node in sorted(table.nodes)) if diagnosis.note else ()
    unsearched = [Undecided(**dict(c.candidate()), reason="not_searched") for c in columns if c.origin != "given"]
    unsearched += [Undecided(**dict(item.candidate), reason=item.kind) for item in table.left_out if item.candidate]
    return replace(one, diagnosis=diagnosis.model_copy(update={"undecided": (*diagnosis.undecided, *unsearched)}))


def _alarm(incident: Incident, table: UnitTable, name: str) -> Explained:
    if not (fired := firings(incident.panel.alarms[name], incident.panel)):
        return Explained(Diagnosis(name=name, note="No alarm fired in the window"), ())
    return sequence.explained(incident, table, name, incident.before(name, fired), fired)


def _first_break(incident: Incident, table: UnitTable) -> Explained:
    panel = incident.panel
    if np.count_nonzero(panel.normal) < LEAST_NORMAL:
        note = f"At least {LEAST_NORMAL} readings of normal running are needed, before the window"
        return Explained(Diagnosis(name=None, note=note), ())
    if table.in_window.all():
        # With no window, a late fault is seen more sharply against a longer normal.
        incident = replace(incident, alpha=incident.alpha / 2)
        if not any(root.p_value < incident.alpha and not root.objections for root in incident.first):
            incident = replace(incident, panel=replace(panel, since=float(panel.time[2 * len(panel.time) // 3])))
    return sequence.explained(incident, table, None, incident.first)


class _RawClock:
    """What the raw series add to a counted outcome's hypotheses. With serial numbers, nothing."""

    def __init__(self, incident: Incident | None, response: Response) -> None:
        self._incident, self._outcome, self._seen = incident, response.name, dict[str, Incident]()
        self._sign = response.sign * (response.aim is None)

    def rooted(self, found: Hypothesis) -> Hypothesis:
        if self._incident and found.timing.pattern == "chronic":
            return self._foretelling(self._incident, found)
        if not (self._incident and found.timing.onset and found.node in self._incident.panel.rows):
            return found
        incident = self._incident.around(found.earliest)
        root = incident.rooted(found, self._outcome)
        self._seen[root.node] = incident
        return root

    def _foretelling(self, incident: Incident, found: Hypothesis) -> Hypothesis:
        """Slices average a quick signal away. Granger's test on the raw clock can prove what they only suggest."""
        panel, limit, tests = incident.panel, found.limit, 2 * len(incident.panel.signals)
        is_plain = limit and limit.summary == "mean" and (limit.low is None) != (limit.high is None)
        if found.p_value < incident.alpha or not (limit and is_plain and self._sign and found.node in panel.rows):
            return found
        pair = np.array([panel.values[panel.rows[found.node]], self._sign * panel.outcomes[self._outcome]])
        _, p_value, sign = reaction([pair], incident.alpha / tests)
        agrees = sign == (1 if limit.low is None else -1)
        return replace(found, p_value=min(found.p_value, p_value * tests)) if agrees else found

    def sequence(self, causes: list[Hypothesis]) -> tuple[Happening, ...]:
        events: dict[str, Happening] = {}
        for cause in (cause for cause in causes if cause.node in self._seen and cause.timing.onset):
            incident = self._seen[cause.node]
            harm = outcome_change(incident.panel, self._outcome, incident.alpha)
            moves = incident.moves | ({self._outcome: harm} if harm else {})
            events = {event.node: event for event in sequence.along(cause, self._outcome, moves)} | events
        return tuple(events.values())
