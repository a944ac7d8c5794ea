"""The views of the whole line: control chart, Pareto, map and Ishikawa diagram."""

from functools import partial
from statistics import median
from string import ascii_uppercase

from rca.model.evidence import Twig
from rca.model.names import is_listed
from rca.model.result import Finding
from rca.report.draw import charts
from rca.report.draw.fishbone import fishbone
from rca.report.draw.line_map import Chip, Row, Stop, line_map
from rca.report.names import joined, listed
from rca.report.numbers import counted, duration, number, whole
from rca.report.page.blocks import Block, Figure, Text, part
from rca.report.page.case import Case
from rca.report.words import Words

CHARTS = {"p": "Laney p′ chart", "u": "Laney u′ chart", "individuals": "Individuals chart"}
LIMITS = {
    "all": "all the points",
    "baseline": "the points before the window",
    "before_onset": "the points before the onset",
}
MOST_PATHS = 5


def trend(case: Case) -> list[Block]:
    if (chart := case.evidence.chart) is None:
        return []
    words, events, scope = case.words, case.evidence.events, case.words.result.scope
    onsets = [(rank, finding) for rank, finding, _ in case.ranked("cause") if finding.onset]
    size = words.units(median(chart.units))
    point = f"the {words.unit}s of {duration(chart.period)}" if chart.period else size
    if not chart.period and min(chart.units) < max(chart.units):
        point = f"about {size}"
    window_from = scope.first.timestamp() if scope.first and scope.baseline_units else None
    is_single = max(chart.units) == 1
    title = case.measure.removeprefix("Mean ") if is_single else case.measure
    about = f"{CHARTS[chart.kind]}. Each point is {point}; the control limits come from {LIMITS[chart.limits_from]}."
    beyond = f"{sum(chart.beyond)} of {len(chart.x)} points are outside them."
    specified = [limit for limit in case.evidence.limits or () if limit is not None]
    told_apart = ""
    if specified:
        shown = listed([words.quantity(case.diagnosis.name or "", limit, 6) for limit in specified])
        told_apart = (
            f"Control limits show what the process usually does; the specification ({shown}) says what is good."
        )
        if not is_single:
            told_apart += f" It holds for each {words.unit}, so a mean within it can hide {words.unit}s outside."
    lettered = (f"{letter}: {words.event(event)}." for letter, event in zip(ascii_uppercase, events, strict=False))
    half = (chart.period or 0) / 2
    marks = charts.Marks(onsets, events, window_from, specified, case.evidence.aim)
    x = case.along([chart.x[0] - half, chart.x[-1] + half])
    draw = partial(charts.control, chart, x, title, case.mean, words.units, marks)
    return [Figure(draw, f"{title}. {about} {beyond}"), Text(joined(about, beyond, told_apart, *lettered), "note")]


def pareto(case: Case) -> list[Block]:
    bars = []
    for bar in case.evidence.pareto:
        name = "Unexplained rest"
        if bar.finding is not None:
            name = f"{bar.finding + 1}. {case.words.named(case.diagnosis.findings[bar.finding])}"
        figures = number(bar.loss) if bar.cumulative is None else f"{whole(bar.loss)} · cum. {bar.cumulative:.0%}"
        bars.append((name, bar.loss, figures, bar.finding is not None))
    if not bars:
        return []
    measure = "variance" if case.diagnosis.loss_unit == "variance" else "shift in the mean"
    if case.evidence.aim is not None and case.diagnosis.loss_unit != "variance":
        measure = "mean distance from the target"
    what = f"Avoidable {measure} of {case.name} over the whole window"
    if case.diagnosis.loss is not None:
        what = f"Avoidable {case.words.defect}s"
    alt = f"Pareto chart. {'; '.join(f'{name}: {figures}' for name, _, figures, _ in bars)}."
    return part(f"{what}, by cause", Figure(partial(charts.pareto, bars), alt))


def the_line(case: Case) -> list[Block]:
    words, line = case.words, case.words.result.scope.line
    if not line:
        return []
    found = [(rank, finding) for rank, finding, _ in case.ranked("cause")]
    steps = [station.name for station in line]
    stops: dict[str | None, list[Stop]] = {step: [] for step in [None, *steps]}
    for rank, finding in found[:MOST_PATHS]:
        stops[finding.step].append(Stop(rank, words.subject(finding), True))
        for node in _between(case, finding):
            typed = words.typed(node)
            stops[typed.step].append(Stop(rank, words.node(node).removesuffix(f" at {typed.step}"), False))
    rows = [Row("Surroundings", "", (), stops=tuple(stops[None]))] if stops[None] else []
    first = len(rows)
    blamed = {(step, f.machine) for _, f in found for step in ([f.step] if f.step else steps)}
    for station in line:
        # Without serial numbers every slice passes every machine.
        groups = () if words.scope.slice_seconds else case.evidence.machines.get(station.name, ())
        rates = {group.name: case.mean(group.tally.mean) for group in groups}
        sizes = [counted(n, noun) for n, noun in ((station.signals, "signal"), (station.factors, "factor")) if n]
        if (asked := words.result.request.steps) and not is_listed(station.name, asked):
            sizes = ["not searched"]
        chips = [Chip(name, rates.get(name, ""), (station.name, name) in blamed) for name in station.machines]
        after = tuple(first + steps.index(step) for step in station.after if step in steps[: steps.index(station.name)])
        rows.append(Row(station.name, ", ".join(sizes), after, tuple(chips), tuple(stops[station.name])))
    feeding = {step for station in line for step in station.after}
    rows.append(
        Row(case.name or "End of line", "", tuple(first + i for i, step in enumerate(steps) if step not in feeding))
    )
    paths = "".join(f" Cause {rank}: {path(case, finding)}." for rank, finding in found[:MOST_PATHS])
    notes = ["Steps in process order."] if len(line) > 1 else []
    if any(case.evidence.machines.values()) and not words.scope.slice_seconds:
        notes.append(f"Beside each machine: the raw {case.measure_in_text} of its units.")
    if found:
        notes.append("A numbered line follows a cause to the outcome.")
    figure = Figure(partial(line_map, rows), f"Map of the line: {', '.join(steps)}.{paths}")
    return part("The line", figure, Text(" ".join(notes), "note"), tab="Line")


def _between(case: Case, finding: Finding) -> list[str]:
    return [node for node in finding.path if node not in (finding.node, case.diagnosis.name)]


def path(case: Case, finding: Finding) -> str:
    names = [case.words.subject(finding), *map(case.words.node, _between(case, finding)), case.name]
    return " → ".join(filter(None, names))


def ishikawa(case: Case) -> list[Block]:
    bones = [(b.name, [(twig.mark, _twig(case.words, twig)) for twig in b.twigs]) for b in case.evidence.ishikawa]
    if not bones:
        return []
    alt = " ".join(f"{name}: {listed([f'{text} ({mark})' for mark, text in twigs], 20)}." for name, twigs in bones)
    small = "its own effect is bounded, over the range in which it varied, or is only a cause's passed on"
    note = joined(
        f"Cleared means that {small if case.evidence.kind else 'it behaved normally, or only followed a cause'}.",
        "Undecided means that the data cannot say. What never varied, or is not measured, has not been tested.",
        "Candidates are placed by their kind and name, so some may belong on another branch.",
    )
    figure = Figure(partial(fishbone, bones, case.name or "Disturbance"), f"Ishikawa diagram. {alt}")
    return part("Ishikawa diagram", figure, Text(note, "note"), tab="Ishikawa")


def _twig(words: Words, twig: Twig) -> str:
    if twig.candidate:
        return words.subject(twig.candidate)
    return counted(twig.count, twig.kind) if twig.kind else "nothing placed here"
