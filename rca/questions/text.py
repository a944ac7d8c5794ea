"""Answers as plain text."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from rca.evidence.gather import outline
from rca.model.answer import Claim, EffectAnswer, Fate, GraphAnswer, Part, Reading, UnitAnswer, WhatIfAnswer
from rca.model.evidence import CycleChart
from rca.model.result import Interval
from rca.questions import improve_text
from rca.questions.layout import Listing, Piece, laid_out, notes_of, table
from rca.questions.survey import Survey
from rca.report.draw.band import in_text
from rca.report.names import joined, listed
from rca.report.numbers import duration, number, percent
from rca.report.words import Words

MOST_CHARTS = 3
Answer = EffectAnswer | WhatIfAnswer | UnitAnswer | GraphAnswer | improve_text.Answer


def text(survey: Survey, answer: Answer) -> str:
    """The first line answers the question."""
    return laid_out(pieces(survey, answer))


def pieces(survey: Survey, answer: Answer) -> Iterator[Piece]:
    match answer:
        case EffectAnswer():
            return _Writer(survey).effect(answer)
        case WhatIfAnswer():
            return _Writer(survey).what_if(answer)
        case UnitAnswer():
            return _Writer(survey).unit(answer)
        case GraphAnswer():
            return _graph(answer)
    return improve_text.pieces(answer)


class _Writer:
    def __init__(self, survey: Survey) -> None:
        self.words = Words(outline(Words.of(survey.plant).result, survey.plant, survey.analysis), years=True)
        self.rates = {response.name for response in survey.table.responses if response.kind == "binary"}

    def value(self, node: str, value: float | str) -> str:
        if isinstance(value, str):
            return value
        return percent(min(max(value, 0), 1)) if node in self.rates else self.words.quantity(node, value, 4)

    def level(self, node: str, interval: Interval) -> str:
        estimate, low, high = (self.value(node, v) for v in (interval.estimate, interval.low, interval.high))
        return f"{estimate} ({low} to {high})"

    def change(self, node: str, change: Interval | float) -> str:
        scale, unit = (100, "points") if node in self.rates else (1, self.words.step_unit(node))
        if self.words.is_duration(node):
            unit = "s"
        if isinstance(change, float):
            return f"{number(scale * change, 3 - (scale > 1), signed=True)} {unit}".rstrip()
        low, high = (number(scale * bound, 3 - (scale > 1), signed=True) for bound in (change.low, change.high))
        return f"{self.change(node, change.estimate)} ({low} to {high})"

    def measure(self, node: str) -> str:
        return f"the defect rate of {node}" if node in self.rates else f"the mean of {node}"

    def limit(self, node: str, value: float | str) -> str:
        return f"{node} = {self.value(node, value)}"

    def act(self, answer: EffectAnswer) -> str:
        cause = answer.estimand.treatment
        if answer.change is not None:
            when = self.words.stamp(datetime.fromtimestamp(answer.change, UTC))
            return joined("The change", f"to {answer.treated}" if answer.treated else "", f"on {when}")
        if answer.threshold and answer.threshold[0] == cause:
            return f"What sets in at {self.limit(*answer.threshold)} and above"
        if answer.treated is None or answer.control is None:
            return f"Raising {cause} by {self.words.difference(cause, answer.rise)}"
        return f"{self.limit(cause, answer.treated)} instead of {self.value(cause, answer.control)}"

    def effect(self, answer: EffectAnswer) -> Iterator[Piece]:
        estimand = answer.estimand
        cause, outcome = estimand.treatment, estimand.outcome
        among = f" among the {self.words.unit}s that had it" if answer.among == "treated" else ""
        among += f" for the mix of {' = '.join(answer.to)}" if answer.to else ""
        among += f" at {self.limit(*answer.threshold)}" if answer.threshold and answer.threshold[0] != cause else ""
        verb = "changes" if answer.change is None else "moved"
        yield f"{self.act(answer)} {verb} {self.measure(outcome)}{among} by {self.change(outcome, answer)}."
        if answer.method and answer.low <= 0 <= answer.high:
            yield "That cannot be told from no effect."
        yield f"Without adjustment it looks like {self.change(outcome, answer.crude)}."
        if answer.named:
            yield f"Yet the report names it as a likely cause: {self.words.claim(answer.named)}."
            yield (
                "The figure above averages over all units and compares those made at about the same time, so it "
                "misses harm that is confined to one machine, range or period. Ask `rca what-if`, or add --where."
            )

        def parts(found: Iterable[Part]) -> Iterator[list[str]]:
            for part in found:
                yield [
                    part.name,
                    f"{part.units:,} {self.words.unit}s",
                    self.change(outcome, part.effect) if part.effect else f"no estimate. {part.reason}",
                ]

        yield from table("For comparison", parts(answer.beside))
        yield from table(f"Each level, against {answer.control}", parts(answer.levels))
        yield from table(f"By {answer.by}", parts(answer.groups))
        if split := answer.mediation:
            mediator = split.estimand.mediators[0]
            effects = {
                "total": split.total,
                f"through {mediator} (natural indirect)": split.natural_indirect,
                "by other paths (natural direct)": split.natural_direct,
                f"with it held at {self.value(mediator, split.held_at)} (controlled direct)": split.controlled_direct,
            }
            note = split.reason or "These come from a regression of their own, so the total may differ a little."
            yield from table("Paths", ([name, self.change(outcome, e)] for name, e in effects.items() if e), note)
        doses = (
            [
                self.value(cause, d.value),
                self.level(outcome, d.outcome),
                f"{d.extrapolated:.0%} extrapolated" if d.extrapolated >= 0.1 else "",
            ]
            for d in answer.curve
        )
        yield from table(f"If every {self.words.unit} had this {cause}", doses)
        worst = (f"{row.name} {row.before:+.2f} → {row.after:+.2f}" for row in answer.balance[:4])
        strength, method = answer.instrument_strength, (answer.method or "the graph alone").replace("_", " ")
        facts = [
            ("Method", f"{method}, on {answer.units:,} {self.words.unit}s; 95% intervals"),
            ("Formula", estimand.formula),
            ("", split and split.estimand.formula),
            *(
                ("" if k else "Assumes", a)
                for k, a in enumerate(estimand.assumptions + (split.estimand.assumptions if split else ()))
            ),
            ("Instrument", strength and f"F = {number(strength)} in the first stage"),
            ("Overlap", answer.overlap and answer.overlap.text),
            ("Balance", answer.balance and f"before → after adjustment: {', '.join(worst)}"),
            ("Sensitivity", answer.sensitivity and answer.sensitivity.text),
        ]
        yield from table("How this was found", ([name, str(fact)] for name, fact in facts if fact))
        yield from notes_of(answer.notes)

    def what_if(self, answer: WhatIfAnswer) -> Iterator[Piece]:
        shift = answer.outcome
        settings = listed([f"{node} = {self.value(node, value)}" for node, value in answer.settings.items()], 20)
        yield f"With {settings}, {self.measure(shift.node)} would be {self.level(shift.node, shift.expected)}."
        yield f"It was {self.value(shift.node, shift.as_run)}: a change of {self.change(shift.node, shift.change)}."
        moved = (s for s in answer.along_the_way if not s.change.low <= 0 <= s.change.high)
        rows = ([s.node, self.value(s.node, s.as_run), "→", self.level(s.node, s.expected)] for s in moved)
        yield from table("What else would move", rows)
        model = "a response surface with interactions" if answer.interacts else "an additive structural model"
        facts = [
            ["Method", f"{model}, on {answer.units:,} {self.words.unit}s; 95% intervals"],
            ["Adjusted for", ", ".join(answer.adjusted_for) or "nothing"],
            ["Overlap", answer.overlap.text],
        ]
        yield from table("How this was found", facts)
        yield from notes_of(answer.notes)

    def unit(self, answer: UnitAnswer) -> Iterator[Piece]:
        for fate in answer.outcomes:
            yield from self._fate(answer.unit, fate)
        for visit in answer.route:
            ends = filter(None, (visit.start, visit.end) if self.words.timed else ())
            times = " to ".join(dict.fromkeys(self.words.time(end, exact=True) for end in ends))
            title = joined(visit.step or "Unit", visit.machine or "", times, by=", ")
            yield Listing(title, [self._reading(visit.step, reading) for reading in visit.readings])
        yield from _curves(answer.cycles)

    def _reading(self, step: str | None, reading: Reading) -> list[str]:
        node, value, low, high = reading.node, reading.value, reading.usual_low, reading.usual_high
        row = [node.removeprefix(f"{step}."), self.value(node, value)]
        if isinstance(value, str) or low is None or high is None:
            return [*row, "", ""]
        flag = "LOW" if value < low else "HIGH" if value > high else ""
        return [*row, f"usually {self.value(node, low)} to {self.value(node, high)}", flag]

    def _fate(self, unit: str, fate: Fate) -> Iterator[Piece]:
        measured = "" if fate.value is None or fate.outcome in self.rates else self.value(fate.outcome, fate.value)
        verdict = {None: "", True: "failed", False: "passed"}[fate.failed]
        yield f"Unit {unit}, {fate.outcome}: {', '.join(filter(None, [measured, verdict])) or 'not tested'}."
        if fate.expected is None:
            yield f"No cause could be looked for: {(fate.note or 'too little data').rstrip('.')}."
            return
        for blame in fate.causes:
            yield joined(f"Touched by: {self.words.claim(blame.finding)}.", self.words.twins(blame.finding))
            if fate.loss_unit == "units":
                yield f"  Its risk of failing was {percent(fate.expected)}, and {percent(blame.without)} without this."
            else:
                harm = self.words.difference(fate.outcome, fate.expected - blame.without)
                yield f"  This made its {fate.outcome} worse by about {harm}."
            if blame.necessity is not None:
                yield f"  Without it, the chance that this unit would have passed is {blame.necessity:.0%}."
        if not fate.causes:
            risk = f" Its risk of failing was {percent(fate.expected)}." if fate.loss_unit == "units" else ""
            yield f"No known cause {'clearly ' * bool(fate.nearby)}touched it.{risk}"
        for finding in fate.nearby:
            yield f"It was exposed to {self.words.subject(finding)}, though no harm from that shows for this unit."
        if fate.suspects:
            yield f"Not proven: {listed([self.words.subject(finding) for finding in fate.suspects], 4)}."


def by_interest(charts: Sequence[CycleChart]) -> list[CycleChart]:
    """A unit's curves: those in which a cause lies, and then those that leave the band most often."""
    return sorted(charts, key=lambda chart: (chart.marked is None, -_outside(chart) / len(chart.x)))


def _outside(chart: CycleChart) -> int:
    triples = zip(chart.low, chart.curves[0].value, chart.high, strict=True)
    return sum(value is not None and not low <= value <= high for low, value, high in triples)


def _curves(charts: Sequence[CycleChart]) -> Iterator[Piece]:
    ranked = by_interest(charts)
    for chart in ranked[:MOST_CHARTS]:
        band = f"the middle 90% of {chart.good:,} good units"
        title = f"{chart.node} over its cycle, less the normal curve. Dots: {band}. X: outside it."
        yield Listing(title, below=in_text(chart), is_drawing=True)
    rows = ([chart.node, f"outside the band in {_outside(chart)} of {len(chart.x)} stretches"] for chart in ranked)
    yield from table("Curves (by chance, a good unit is outside in about one stretch in ten)", rows)


def _graph(answer: GraphAnswer) -> Iterator[Piece]:
    failed = [claim for claim in answer.claims if claim.holds is False]
    untested = [claim for claim in answer.claims if claim.holds is None]
    if not answer.claims:
        yield "The config declares no knowledge to test."
    else:
        tested = len(answer.claims) - len(untested)
        yield f"Statements that follow from the declared knowledge: {tested} tested, {len(failed)} failed."
    yield from table("Declared links with no support", (_claim(c) for c in failed if c.kind == "edge"))
    yield from table("Independences that fail", (_claim(c) for c in failed if c.kind != "edge"))
    yield from table("Not testable", ([f"{c.cause} → {c.effect}", c.reason or ""] for c in untested))
    links = (
        [f"{e.cause} {arrow} {e.effect}", e.method, f"after {duration(e.lag_seconds)}" if e.lag_seconds else ""]
        for edges, arrow in ((answer.edges, "→"), (answer.undecided, "–?–"))
        for e in edges
    )
    yield from table("Links", links) or [Listing("No links were found.")]
    yield from notes_of(answer.notes)
    yield from table("Files", ([str(path)] for path in answer.files))


def _claim(claim: Claim) -> list[str]:
    kind = {"edge": "", "never": "declared as never; ", "no_edge": "no link is declared; "}[claim.kind]
    given = f", given {listed(claim.given, 5)}" if claim.given else ""
    p_value = "p < 0.001" if (claim.p_value or 0) < 0.001 else f"p = {number(claim.p_value, 2)}"
    return [f"{claim.cause} → {claim.effect}", f"{kind}explains {percent(claim.strength)} ({p_value}){given}"]
