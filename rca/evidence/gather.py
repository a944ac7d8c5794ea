"""Adds to a run's result everything that its reports show."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from operator import or_
from zoneinfo import ZoneInfo

import polars as pl

from rca.evidence import counts, curves, cycles
from rca.evidence.containment import containment, reach, stretches
from rca.evidence.control import control_chart
from rca.evidence.events import marked, near_onset
from rca.evidence.ishikawa import ishikawa
from rca.evidence.outcome import Results
from rca.evidence.scales import spreads
from rca.evidence.scene import Scene, beyond, needs_two, scene
from rca.evidence.scope import scope, span
from rca.evidence.timeline import timeline
from rca.evidence.trial import trial
from rca.evidence.tried import tried
from rca.model.analysis import Analysis, Explained
from rca.model.arrays import Mask
from rca.model.evidence import FindingEvidence, OutcomeEvidence, ParetoBar, Scope
from rca.model.faults import same_fault
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.result import Diagnosis, Finding
from rca.model.run import RunResult
from rca.model.table import UnitTable

DETAILED_SUSPECTS = 3
Unfiltered = Callable[[Collection[str | None]], UnitTable]
"""The table as it would be without the request's filters, with the signals of these steps."""


def gather(
    result: RunResult,
    plant: Plant,
    analysis: Analysis,
    events: pl.DataFrame | None = None,
    unfiltered: Unfiltered | None = None,
) -> RunResult:
    """`events` is the store's table of them."""
    table, request = analysis.table, result.request
    found = [pair for one in analysis.explained for pair in zip(one.diagnosis.findings, one.exposed, strict=True)]
    causes, whole = [(finding, exposed) for finding, exposed in found if finding.verdict == "cause"], table
    if unfiltered and causes and not analysis.panel and (request.where or request.outcomes or request.without):
        whole = unfiltered({finding.step for finding, _ in causes if finding.limit and finding.pattern == "chronic"})
    analysed = scope(plant, table, [finding for finding, _ in found], sliced=analysis.panel is not None)
    reached = [(finding, reach(table, finding, exposed, whole)) for finding, exposed in causes]
    run = _Run(plant, request, analysis, events, analysed, whole, reached)
    return result.model_copy(
        update={
            "display": plant.display,
            "currency": plant.currency,
            "edges": analysis.graph.edges,
            "undecided": analysis.graph.undecided,
            "scope": analysed,
            "evidence": tuple(map(run.outcome, analysis.explained)),
        }
    )


def outline(result: RunResult, plant: Plant, analysis: Analysis) -> RunResult:
    """With no counts or curves: just enough to word each finding as the report does, and to print any node's values."""
    table, outcomes = analysis.table, tuple(one.diagnosis for one in analysis.explained)
    findings = [finding for one in outcomes for finding in one.findings]
    analysed = scope(plant, table, findings, sliced=analysis.panel is not None)
    analysed = analysed.model_copy(update={"spreads": spreads(table, map(table.column, table.nodes))})
    evidence = []
    for one in analysis.explained:
        scenes = (scene(table, *own) for own in zip(one.diagnosis.findings, one.exposed, strict=True))
        evidence.append(OutcomeEvidence(findings=tuple(map(_claimed, scenes))))
    return result.model_copy(update={"outcomes": outcomes, "scope": analysed, "evidence": tuple(evidence)})


def _claimed(where: Scene) -> FindingEvidence:
    """What the wording of a finding depends on."""
    signal, limit = where.signal, where.finding.limit
    return FindingEvidence(
        summary=signal.summary if signal else None,
        within_limit=where.by_limit,
        harmful=where.band,
        passed_limit=not (limit and signal) or bool(beyond(signal.values[where.hit], limit).any()),
    )


@dataclass(frozen=True)
class _Run:
    """`reached` has each cause, with the rows of `whole` that it reached."""

    plant: Plant
    request: Request
    analysis: Analysis
    events: pl.DataFrame | None
    scope: Scope
    whole: UnitTable
    reached: Sequence[tuple[Finding, Mask]]

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.plant.timezone) if self.scope.first else None

    def outcome(self, explained: Explained) -> OutcomeEvidence:
        table, panel, diagnosis = self.analysis.table, self.analysis.panel, explained.diagnosis
        results = next((Results.of(r) for r in table.responses if r.name == diagnosis.name), None)
        causes = [finding for finding in diagnosis.findings if finding.verdict == "cause"]
        findings = tuple(
            self.finding(explained, rank, results, detailed=rank < len(causes) + DETAILED_SUSPECTS)
            for rank in range(len(diagnosis.findings))
        )
        branches = ishikawa(self.plant, table, diagnosis)
        lanes = timeline(panel, diagnosis.sequence) if panel else ()
        if results is None:
            return OutcomeEvidence(findings=findings, ishikawa=branches, timeline=lanes)
        onset = min(((f.onset_low or f.onset).timestamp() for f in causes if f.onset), default=None)
        # A made-up clock names each unit by its start.
        is_made_up = self.scope.clock == "order"
        charted = replace(table, time=table.step_time(next(iter(table.stays)))) if is_made_up else table
        first, last = span(table, results.tested)
        near = [event for evidence in findings[: len(causes)] for event in evidence.events]
        return OutcomeEvidence(
            kind=results.response.kind,
            worse="lower" if results.sign < 0 else "higher",
            limits=results.response.limits,
            aim=results.response.aim,
            window=results.tally(table.in_window),
            baseline=None if table.in_window.all() else results.tally(~table.in_window),
            untested=int((table.in_window & ~results.tested).sum()),
            left_out=int((table.in_window & ~results.tested & results.failed).sum()),
            sampled=results.response.weights is not None,
            chart=control_chart(charted, results, onset, self.zone),
            events=marked(self.events, first, last, near) if first and last else (),
            pareto=_pareto(diagnosis),
            machines={
                step: tuple(results.groups(stays.machine, stays.machines, table.in_window))
                for step, stays in table.stays.items()
            },
            labels=counts.labels(table, results),
            findings=findings,
            mixes=counts.mixes(table, diagnosis, results),
            ishikawa=branches,
            timeline=lanes,
            cycles=cycles.of_outcome(table, diagnosis, results),
        )

    def finding(self, explained: Explained, rank: int, results: Results | None, detailed: bool) -> FindingEvidence:
        table, diagnosis = self.analysis.table, explained.diagnosis
        finding = diagnosis.findings[rank]
        where = scene(table, finding, explained.exposed[rank])
        more = self.to_contain(finding, diagnosis.name, bool(where.band)) if finding.verdict == "cause" else {}
        more["events"] = near_onset(self.events, finding)
        more["tried"] = tried(self.plant, diagnosis.name, finding)
        if results is None:  # the order of events then shows the signal, and at the right scale
            return _claimed(where).model_copy(update=more)
        more["cells"] = counts.cells(where, results)
        if diagnosis.loss is None:
            fitted = explained.expected
            more["impact"] = counts.impact(
                table, where, results, None if fitted is None else fitted - explained.without[rank]
            )
        if detailed:
            more["siblings"] = counts.siblings(where, results)
            more["breakdowns"] = counts.breakdowns(table, where, results)
            more["cycle"] = cycles.of_finding(table, where, results)
            if not (where.band or self.analysis.panel):
                measured = {name for name, node in self.scope.nodes.items() if node.settable is False}
                more["trial"] = trial(table, where, results, measured)
            if where.signal:
                more["bands"] = curves.bands(where, where.signal.values, results)
            if table.sequence is not None and where.signal:
                more["traces"] = curves.signal_traces(where, where.signal.values, self.zone)
            elif table.sequence is not None:
                more["traces"] = curves.outcome_traces(where, results, self.zone)
        each = next((o.cost for o in self.plant.outcomes if o.name == results.response.outcome), None)
        if each is not None and (loss := finding.avoidable) and diagnosis.loss is not None:
            more["cost"] = loss * each
        return _claimed(where).model_copy(update=more)

    def to_contain(self, finding: Finding, outcome: str | None, is_band: bool) -> dict[str, object]:
        """Each outcome dates a fault a little differently. What any of them counts as exposed is contained."""
        rows = reduce(or_, (rows for other, rows in self.reached if same_fault(finding, other)))
        if self.scope.slice_seconds:
            return {"stretches": tuple(stretches(self.whole, rows, self.scope.slice_seconds))}
        request, table = self.request, self.analysis.table
        can_judge = self.whole is not table and not needs_two(table, finding) and not is_band
        is_whole = not (request.where or request.without) or can_judge
        return {
            "containment": containment(self.whole, finding, rows, outcome).model_copy(update={"is_whole": is_whole})
        }


def _pareto(diagnosis: Diagnosis) -> tuple[ParetoBar, ...]:
    bars: list[tuple[int | None, float]] = [
        (index, abs(finding.avoidable.estimate))
        for index, finding in enumerate(diagnosis.findings)
        if finding.verdict == "cause" and finding.avoidable and finding.loss_unit in (None, diagnosis.loss_unit)
    ]
    if bars and diagnosis.loss is not None:
        bars.append((None, max(diagnosis.loss - sum(loss for _, loss in bars), 0)))
    total = sum(loss for _, loss in bars)
    return tuple(
        ParetoBar(finding=index, loss=loss, cumulative=running / total if total and diagnosis.loss else None)
        for (index, loss), running in zip(bars, accumulate(loss for _, loss in bars), strict=True)
    )
