"""One finding, so that it can be checked by eye."""

from dataclasses import replace
from functools import partial

from rca.model.evidence import FindingEvidence
from rca.model.kinds import KINDS
from rca.model.result import Edge, Effect, Finding
from rca.report.draw import charts
from rca.report.draw.plot import Axis
from rca.report.names import SUMMARIES, joined, listed, sentence
from rca.report.numbers import duration, number, percent, time_unit, whole
from rca.report.page.action import confirmation, containment
from rca.report.page.answer import remedy
from rca.report.page.blocks import Block, Cell, Figure, Section, Table, Text, beside, facts, part
from rca.report.page.case import Case
from rca.report.page.counts import hit, is_and_is_not, raw_counts
from rca.report.page.cycle import golden_batch
from rca.report.page.overview import path
from rca.report.words import FAILED, Words

CHALLENGES = {"placebo": "Placebo", "held_out": "Held-out half", "confounding": "Hidden factor"}
METHODS = {
    "granger": "moves first (Granger test)",
    "anm": "shape of the scatter (ANM)",
    "independence": "travels with the unit (independence test)",
    "invariance": "the relation held while the cause changed",
    "controller": "moves as a controller's output does",
    "feedback": "closes a loop: an operator or a controller reacts",
    "declared": "declared in the config",
}
MOST_LINKS, MOST_MACHINES = 12, 16


def causes(case: Case) -> list[Block]:
    return [
        Section(
            f"Cause {rank}: {case.words.named(finding)}", _details(case, rank, finding, evidence), tab=f"Cause {rank}"
        )
        for rank, finding, evidence in case.ranked("cause")
    ]


def suspects(case: Case) -> list[Block]:
    rows: list[list[Cell]] = []
    details = []
    for rank, finding, evidence in case.ranked("suspect"):
        loss = finding.avoidable
        size = number if case.diagnosis.loss is None else whole
        raw = next((case.brief(cell.tally) for cell in evidence.cells if hit(cell)), "–")
        raw = raw if len(evidence.cells) > 1 else "–"
        avoidable = (f"{size(loss.estimate)} ({size(loss.low)} to {size(loss.high)})", loss.estimate) if loss else "–"
        p_value, why = (chance(finding.p_value), finding.p_value), case.words.objections(finding)
        claim = joined(f"{rank}. {case.words.claim(finding)}.", case.words.twins(finding))
        rows.append([claim, raw, avoidable, p_value, why])
        if evidence.traces or evidence.bands:
            title = f"Suspect {rank}: {case.words.subject(finding)}"
            details.append(Section(title, _details(case, rank, finding, evidence), folded=True, on_paper=False))
    note = "The p-value allows for the search. The losses do not, so they are likely too high."
    head = "Avoidable over the window, if real" if case.diagnosis.loss is None else "Avoidable, if real"
    table = Table(["Suspect", f"{case.measure} where exposed", head, "p-value", "Why not proven"], rows)
    if case.evidence.kind is None:
        table = Table(["Suspect", "p-value", "Why not proven"], [[row[0], *row[-2:]] for row in rows])
        note = "These also left their normal behaviour."
    return part("Suspects, not proven", table, Text(note, "note"), *details, tab="Suspects")


def shortlist(case: Case) -> list[Block]:
    if (own := case.diagnosis.shortlist) is None:
        return []
    rows: list[list[Cell]] = [
        [case.words.subject(lead), lead.worse, (chance(lead.q_value), lead.q_value)] for lead in own.leads
    ]
    note = (
        f"Of {own.searched:,} numbers, these go with the outcome by more than drift and batches explain. On average, "
        f"up to {own.rate:.0%} of such a list is chance; a row's q-value is that share for the list down to it. A "
        "number that only follows a cause is listed too, so none of them is proven."
    )
    table = Table(["Number", "Worse when", "q-value"], rows)
    return part("Worth a look", table, Text(note, "note"), tab="Worth a look") if rows else []


def chance(p_value: float | None) -> str:
    return "<0.001" if p_value is not None and p_value < 0.001 else number(p_value, 2)


def _details(case: Case, rank: int, finding: Finding, evidence: FindingEvidence) -> list[Block]:
    words, onset = case.words, ""
    if finding.onset:
        onset = sentence(words.when(finding))
        earliest, latest = (words.time(end or finding.onset) for end in (finding.onset_low, finding.onset_high))
        if earliest != latest:
            onset += f" It most likely began between {earliest} and {latest}."
    about = [
        ("Finding", words.standing(case.diagnosis, rank - 1)),
        ("Loss" if finding.avoidable else "Course", words.size(case.diagnosis, finding)),
        ("Trial", words.tried(evidence.tried)),
        ("Not proven", words.objections(finding)),
        ("Onset", onset),
        ("Spells", listed([f"{words.time(start)} to {words.time(end)}" for start, end in finding.spells], 20)),
        ("Logged nearby", "; ".join(map(words.event, evidence.events))),
        ("Path", path(case, finding)),
        ("Correct", remedy(words, finding, evidence) if finding.verdict == "cause" else ""),
        ("Only with", words.subject(finding.only_with) if finding.only_with else ""),
        ("Twins", listed([words.subject(twin) for twin in finding.twins], 10)),
    ]
    return [
        facts(about),
        *beside(raw_counts(case, finding, evidence), is_and_is_not(case, finding, evidence)),
        *golden_batch(case, evidence.cycle, finding.part),
        *beside(_over_time(case, finding, evidence), _response(case, finding, evidence)),
        *beside(_effects(case, finding), _challenges(case, finding)),
        *_links(words, finding),
        *containment(words, rank, finding, evidence),
        *confirmation(case, finding, evidence.trial),
    ]


def _signal_axis(words: Words, finding: Finding, summary: str, values: list[float]) -> Axis:
    where = finding.part
    is_duration = words.is_duration(finding.node) or (where is not None and where.kind == "length")
    unit, per = time_unit(max(values, default=0)) if is_duration else (words.display(finding.node).unit, 1)
    which = f", {SUMMARIES[summary]}" if summary in SUMMARIES else ""
    if where:
        which = f" {words.part(where)}" + ("" if where.kind == "length" else ", less normal")
    title = f"{words.factor(finding.step, finding.factor)}{which}" + (f" ({unit})" if unit else "")
    return replace(Axis.over([*values, *charts.bounds(finding.limit)], title), per=per)


def _signal_value(words: Words, finding: Finding, axis: Axis, value: float) -> str:
    return words.value(finding.node, value / axis.per)


def _over_time(case: Case, finding: Finding, evidence: FindingEvidence) -> list[Block]:
    if not (traces := evidence.traces):
        return []
    values = [value for trace in traces for value in (*trace.value, *trace.low, *trace.high)]
    if evidence.summary is None:
        title, limit, y = f"{case.measure} {case.course}", None, case.axis(values)
        partner = f" with {case.words.subject(finding.only_with)}" if finding.only_with else ""
        names = [f"{trace.name or ''}{partner}".strip() if trace.blamed else "all others" for trace in traces]
        is_routed = finding.step and case.words.scope.traced and case.words.timed
        note = "By the time at which the units passed this step." if is_routed else ""
    else:
        what = KINDS[case.words.typed(case.words.key(finding)).origin].noun
        title, limit = f"The {what} {case.course}", finding.limit
        y = _signal_axis(case.words, finding, evidence.summary, values)
        names = [trace.name or "" for trace in traces]
        note = f"Lines: the median {case.words.unit}."
        if any(trace.low for trace in traces):
            note += f" Shading: the middle 80% of {case.words.unit}s."
    shown = case.mean if evidence.summary is None else partial(_signal_value, case.words, finding, y)
    spans = "; ".join(
        f"{name or 'all'} from {shown(trace.value[0])} to {shown(trace.value[-1])}"
        for name, trace in zip(names, traces, strict=True)
    )
    draw = partial(
        charts.over_time, traces, names, case.along(x for trace in traces for x in trace.x), y, finding, limit
    )
    return part(title, Figure(draw, f"{y.title} {case.course}: {spans}."), Text(note, "note"))


def _response(case: Case, finding: Finding, evidence: FindingEvidence) -> list[Block]:
    if not (bands := evidence.bands):
        return []
    x, limit = _signal_axis(case.words, finding, evidence.summary or "", [band.signal for band in bands]), finding.limit
    y = case.axis(value for band in bands for value in (band.outcome.low, band.outcome.high))
    is_plain = limit and not limit.part
    safe = f"Safe: {case.words.within(limit.model_copy(update={'summary': 'mean'}))}" if limit and is_plain else "Safe"
    shown = partial(_signal_value, case.words, finding, x)
    points = "; ".join(f"{case.mean(band.outcome.estimate)} at {shown(band.signal)}" for band in bands)
    figure = Figure(
        partial(charts.response, bands, x, y, limit, safe, case.words.units), f"{y.title} against {x.title}: {points}."
    )
    whose = f" of {finding.machine}" if finding.machine else ""
    note = f"{case.words.unit.capitalize()}s{whose} in groups, as counted, with 95% intervals."
    return part(f"{case.measure} against {case.words.factor(finding.step, finding.factor)}", figure, Text(note, "note"))


def _effects(case: Case, finding: Finding) -> list[Block]:
    # The table of effects is about a signal's mean, which says nothing of one part of its curve.
    of_step = [
        e for e in case.diagnosis.effects if e.step == finding.step and (not finding.part or e.factor == "machine")
    ]
    effects = [e for e in of_step if e.factor == finding.factor] or [e for e in of_step if e.factor == "machine"]
    effects = sorted(sorted(effects, key=lambda e: e.machine != finding.machine)[:MOST_MACHINES], key=effects.index)
    if not effects:
        return []
    words, scale = case.words, case.effect_scale
    ours = next((effect for effect in effects if effect.machine == finding.machine), effects[0])

    same = all(effect.change == ours.change for effect in effects)

    def row(effect: Effect) -> charts.EffectRow:
        adjusted = None
        if effect.adjusted is not None and effect.low is not None and effect.high is not None:
            adjusted = (scale * effect.adjusted, scale * effect.low, scale * effect.high)
        crude = None if effect.crude is None else scale * effect.crude
        rise = f" (+{words.difference(finding.node, effect.change, 2)})" if effect.change and not same else ""
        return f"{effect.machine or effect.step}{rise}", effect.machine == finding.machine, crude, adjusted

    what = "using each machine rather than its siblings"
    if ours.change is not None:
        size = words.difference(finding.node, ours.change, 2)
        what = f"a rise of {words.factor(ours.step, ours.factor)} by {size if same else 'the amount shown'}"
    alike = f"Adjusted compares {words.unit}s that are alike in {case.adjusted_for(ours.adjusted_for)}."
    missing = (
        f"No adjusted effect{f' for {e.machine}' if e.machine else ''}. {words.fitted(e.reason)}"
        for e in effects[:4]
        if e.reason
    )
    note = joined(f"The effect of {what}.", alike if ours.adjusted_for else "", *missing)
    alt = "; ".join(
        f"{e.machine or e.step}: crude {case.effect(e.crude)[0]}, adjusted {case.effect(e.adjusted)[0]}"
        for e in effects
    )
    title = "Crude and adjusted effect" if ours.factor == finding.factor else "Does the machine matter too?"
    draw = partial(charts.forest, [row(effect) for effect in effects], sentence(case.effect_unit)[:-1])
    return part(title, Figure(draw, f"Effects, as {case.effect_unit}. {alt}."), Text(note, "note"))


def _challenges(case: Case, finding: Finding) -> list[Block]:
    passed = all(objection.ground != "chance" for objection in finding.objections)
    searched = f" for {whole(case.diagnosis.searched)} comparisons" if case.diagnosis.searched else " for the search"
    allowed = f"p-value {chance(finding.p_value)}, after allowing{searched}."
    rows = [["Chance", "passed" if passed else "not passed", allowed]]
    verdicts = {True: "passed", False: "failed", None: "not possible"}
    for one in finding.challenges:
        text = one.text if case.words.timed else one.text.replace("of the time", "of the units")
        text = text.replace("places in the order of production", "rows") if case.words.scope.clock == "none" else text
        text = text.replace("their risk", "their risk of a bad value") if case.evidence.kind == "measure" else text
        detail = joined(text, FAILED[one.name] if one.passed is False else "")
        rows.append([CHALLENGES[one.name], verdicts[one.passed], case.words.fitted(detail)])
    adjusted = f"The loss is adjusted for {case.adjusted_for(finding.adjusted_for)}." if finding.adjusted_for else ""
    note = Text(adjusted, "note")
    return part("Attempts to refute it", Table(["Test", "Result", "Detail"], rows, sortable=False), note)


def _links(words: Words, finding: Finding) -> list[Block]:
    """The links along the finding's path, and those that touch its root."""
    on_path = {words.key(finding), *finding.path}

    def row(edge: Edge, settled: bool) -> list[Cell]:
        sure = "" if edge.confirmed else "; only the likelier direction"
        link = f"{words.node(edge.cause)} {'→' if settled else '↔'} {words.node(edge.effect)}"
        return [
            link,
            METHODS[edge.method] + sure if settled else "linked; the direction is undecided",
            (duration(edge.lag_seconds) if edge.lag_seconds else "–", edge.lag_seconds),
            (percent(edge.strength), edge.strength),
            (chance(edge.p_value), edge.p_value),
        ]

    result = words.result
    edges = [*((edge, True) for edge in result.edges), *((edge, False) for edge in result.undecided)]
    inside = [pair for pair in edges if {pair[0].cause, pair[0].effect} <= on_path]
    around = [pair for pair in edges if words.key(finding) in (pair[0].cause, pair[0].effect) and pair not in inside]
    rows = [row(*pair) for pair in (inside + around)[:MOST_LINKS]]
    heads: list[str] = ["Link", "Evidence", "Lag", "Variation explained", "p-value"]
    if not any(edge.lag_seconds for edge, _ in inside + around):
        heads, rows = heads[:2] + heads[3:], [row[:2] + row[3:] for row in rows]
    table = Table(heads, rows, range(len(inside) * bool(around)))
    note = Text("Highlighted links lie on the path." if inside and around else "", "note")
    return part("What drives what", table, note)
