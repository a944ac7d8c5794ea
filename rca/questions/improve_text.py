"""Capability, comparisons, settings and trials as plain text."""

from collections.abc import Iterator
from math import ceil
from shlex import quote

from rca.effects.experiment import LEVEL
from rca.model.improve import KEPT, CapabilityAnswer, CompareAnswer, Contour, Difference, OptimizeAnswer
from rca.model.result import Candidate, Interval
from rca.model.trial import Experiment, Experiments, Reading
from rca.questions.layout import Listing, Piece, laid_out, notes_of, table
from rca.report.names import joined, listed
from rca.report.numbers import change, counted, number, percent

Answer = CapabilityAnswer | CompareAnswer | OptimizeAnswer | Experiment | Experiments
CAPABLE = 1.33  # the customary least Ppk: four sigma to the nearer limit
_BAR, _MOST_ROWS = 40, 25
_SHORT_TERM = {"batch": "within batches", "unit": "within units", "moving_range": "from one unit to the next"}


def text(answer: Answer) -> str:
    """The first line answers the question."""
    return laid_out(pieces(answer))


def pieces(answer: Answer) -> Iterator[Piece]:
    match answer:
        case CapabilityAnswer():
            yield from _capability(answer)
        case CompareAnswer():
            yield from _compare(answer)
        case OptimizeAnswer():
            yield from _optimize(answer)
        case Experiment(reading=Reading() as reading):
            yield from _read(answer, reading)
            return  # its own notes were about making the runs
        case Experiment():
            yield from _planned(answer)
        case Experiments():
            yield from _listed(answer)
    yield from notes_of(answer.notes)


def _index(index: Interval) -> str:
    return f"{index.estimate:.2f} ({index.low:.2f} to {index.high:.2f})".replace("-", "−")


def _capability(answer: CapabilityAnswer) -> Iterator[Piece]:
    ppk = answer.ppk
    verdict = "reaches" if ppk.low >= CAPABLE else "falls short of" if ppk.high < CAPABLE else "may or may not reach"
    yield f"{answer.outcome} has a Ppk of {_index(ppk)}, which {verdict} the usual {CAPABLE}."
    yield (
        f"{answer.outside:,} of {answer.units:,} units are outside the limits. A {answer.distribution} curve expects "
        f"{number(1e6 * round(answer.expected_outside, 8), 2)} in a million. The mean is {number(answer.mean, 5)}."
    )
    sigma = f"sigma {number(answer.short_term_sigma)}, {_SHORT_TERM.get(answer.short_term or '')}"
    rows = [("Cp", answer.cp, sigma), ("Cpk", answer.cpk, sigma)]
    rows += [(name, own, f"sigma {number(answer.sigma)}, overall") for name, own in (("Pp", answer.pp), ("Ppk", ppk))]
    how = "" if answer.distribution == "normal" else ", from percentiles because the values are skewed"
    yield from table(f"Indices with 95% intervals{how}", ([name, _index(own), by] for name, own, by in rows if own))
    yield from table("Histogram", _histogram(answer), is_drawing=True)
    yield from table(
        "Where the variance comes from, with 95% intervals",
        (
            [
                one.node or one.source,
                percent(one.share) if one.share else "none seen",
                f"({percent(one.low)} to {percent(one.high)})",
                f"without it, Ppk would be {one.ppk_without:.2f}" if one.share and one.ppk_without else "",
            ]
            for one in answer.components
        ),
    )


def _histogram(answer: CapabilityAnswer) -> list[list[str]]:
    tallest = max(one.units for one in answer.histogram)
    bars = [((b.low + b.high) / 2, f"{'█' * ceil(_BAR * b.units / tallest)} {b.units}") for b in answer.histogram]
    limits = zip(answer.limits, ("lower", "upper"), strict=True)
    bars += [(limit, f"{'─' * _BAR} {name} limit") for limit, name in limits if limit is not None]
    return [[number(value, 5), bar] for value, bar in sorted(bars)]


def _level(value: float, is_rate: bool) -> str:
    return percent(round(value, 6)) if is_rate else number(value, 4)


def _named(one: Candidate) -> str:
    if one.factor == "machine":
        return f"the use of {one.machine}"
    return joined(one.node, f"= {one.level}" if one.level else "", f"on {one.machine}" if one.machine else "")


def _compare(answer: CompareAnswer) -> Iterator[Piece]:
    roots = [one for one in answer.differences if one.role == "root"]
    followers = [one for one in answer.differences if one.role == "follows"]
    is_rate = any(gap.is_rate for gap in answer.outcomes if gap.name == answer.on)

    def moved(one: Difference) -> str:
        return f"{'scatter ' * one.is_scatter}{_level(one.a, one.is_share)} → {_level(one.b, one.is_share)}"

    def effect(one: Difference) -> str:
        if (part := one.accounts_for) is None:
            return joined("Effect unknown.", one.reason) if one.reason else ""
        if part.low <= 0 <= part.high:
            return f"no clear effect on {answer.on}: {change(part, is_rate)}"
        share = "" if one.share is None else f", {one.share:.0%} of its difference".replace("-", "−")
        return f"moves {answer.on} by {change(part, is_rate)}{share}"

    if roots:
        first, others = roots[0], len(roots) - 1
        also = f" So {'does' if others == 1 else 'do'} {others} more." if others else ""
        yield f"{_named(first)} differs by itself: {moved(first)}.{also}"
    else:
        yield "No signal, factor or machine differs by more than chance, batches and drift would explain."
    yield (
        f"From A ({answer.a.selection}, {counted(answer.a.units, 'unit')}) to B ({answer.b.selection}, "
        f"{counted(answer.b.units, 'unit')}), in {counted(answer.tests, 'test')} with a "
        f"{percent(answer.false_alarm_rate)} chance of any false alarm."
    )
    rows = []
    for gap in answer.outcomes:
        levels = " → ".join(_level(value, gap.is_rate) for value in (gap.a, gap.b))
        rows.append([gap.name, levels, change(gap.change, gap.is_rate)])
        rows += [["  its scatter", " → ".join(map(number, gap.scatter)), "more than chance"]] if gap.scatter else []
    yield from table("Outcomes, with 95% intervals", rows)
    yield from _first(
        "Differs by itself",
        [
            [joined(_named(one), f"(or {listed(one.twins, joint='or')})" * bool(one.twins)), moved(one), effect(one)]
            for one in roots
        ],
    )
    yield from _first(
        "Only follows", [[_named(one), moved(one), f"follows {listed(one.follows)}"] for one in followers]
    )
    unproven = [[listed([_named(one) for one in answer.unproven], 10)]] * bool(answer.unproven)
    yield from table("May differ, but among so many tests it could be chance", unproven)


def _first(title: str, rows: list[list[str]]) -> list[Listing]:
    hidden = len(rows[_MOST_ROWS:])
    return table(title, rows[:_MOST_ROWS], f"and {hidden} more, which --json lists" if hidden else "")


def _span(level: Interval, is_rate: bool) -> str:
    return "{} ({} to {})".format(*(_level(value, is_rate) for _, value in level))


def _optimize(answer: OptimizeAnswer) -> Iterator[Piece]:
    moved = {node: one for node, one in answer.settings.items() if not one.held}

    def shown(node: str, value: float) -> str:
        """To a hundredth of the range that was run, however far that lies from 0."""
        low, high = answer.settings[node].run
        return number(value, 3 + len(str(int(abs(value) / (high - low or 1)))))

    if answer.gain is None:
        yield "These data do not show what any setting does."
    else:
        scale, unit = (100, "defects in 100 units") if answer.loss_unit == "defects" else (1, "standard deviations")
        gain = "{0} {unit} ({1} to {2})".format(*(number(value) for _, value in answer.gain * scale), unit=unit)
        settings = listed([f"{node} to {shown(node, one.best)}" for node, one in moved.items()])
        if answer.verdict == "improves":
            yield f"Set {settings}. That gains {gain}."
        else:
            yield f"No settings are shown to beat the present ones. The most promising would gain {gain}."
        yield f"The figures allow for having picked the best. They rest on {counted(answer.units, 'unit')}."
        rows = [["", "usual", "best", "window", "run so far", ""]]
        for node, one in moved.items():
            window, run = (f"{shown(node, low)} to {shown(node, high)}" for low, high in ((one.low, one.high), one.run))
            rows.append([node, shown(node, one.usual), shown(node, one.best), window, run, "at the edge" * one.at_edge])
        yield from table(f"Settings. The window keeps {KEPT:.0%} of the gain", rows)
    yield from table("Left as they are", ([node, one.held] for node, one in answer.settings.items() if one.held))
    rows = []
    for own in answer.outcomes:
        rows.append([own.name, f"{_level(own.as_run, own.is_rate)} → {_span(own.expected, own.is_rate)}"])
        if own.outside:
            rows.append(["  outside its limits", f"{percent(own.outside_as_run)} → {_span(own.outside, True)}"])
    yield from table("As run, and at the best settings, with 95% intervals", rows)
    if (contour := answer.contour) and answer.verdict == "improves":
        labels = [
            [shown(node, value) for value in axis] for node, axis in zip(contour.nodes, contour.axes, strict=True)
        ]
        yield from _contour(contour, labels)
    yield from table("Adjusted for", [[listed(answer.adjusted_for, 12)]] * bool(answer.adjusted_for))
    if answer.experiment:
        why = "To look beyond the edge" if answer.verdict == "improves" else "To find out"
        varied = " ".join(f"--vary {quote(node)}" for node in answer.experiment)
        yield from table(f"{why}, run a designed experiment", [[f"rca trial design CONFIG {varied}"]])


def _contour(contour: Contour, labels: list[list[str]]) -> Iterator[Piece]:
    top = contour.best

    def shade(cell: float | None) -> str:
        if cell is None:
            return "   "
        return 3 * ("█" if cell >= KEPT * top else "▒" if cell > top / 2 else "░" if cell > 0 else "·")

    names = labels[1] if len(labels) > 1 else [""]
    rows = [[name, "".join(map(shade, row))] for name, row in zip(names, contour.gains, strict=True)][::-1]
    rows.append(["", labels[0][0] + labels[0][-1].rjust(3 * len(labels[0]) - len(labels[0][0]))])
    axes = " and ".join(f"{node} {way}" for node, way in zip(contour.nodes, ("across", "up"), strict=False))
    legend = f"█ {KEPT:.0%} of it or more   ▒ half   ░ some   · none   blank: not run"
    yield from table(f"The gain, with {axes}", rows, legend, is_drawing=True)


def _subject(trial: Experiment) -> str:
    return _named(trial.finding) if trial.finding else f"a {trial.kind} design of {listed(list(trial.ranges))}"


def _planned(trial: Experiment) -> Iterator[Piece]:
    runs, headings = trial.runs, listed([f"'{result.heading}'" for result in trial.results])
    yield f"Trial {trial.number}, of {_subject(trial)}: {len(runs)} runs of {counted(runs[0].units, 'unit')}."
    yield f"Fill in {headings} in {trial.sheet}, and then give that file to `rca trial read`."
    if plan := trial.plan:
        yield (
            f"It is sized to confirm a true finding {plan.power:.0%} of the time, and a false one at most "
            f"{plan.false_pass:.0%}."
        )
    rows = [[str(place), *map(str, run.settings.values())] for place, run in enumerate(runs, 1)]
    yield from table("The runs, in random order", [["run", *runs[0].settings], *rows])


def _read(trial: Experiment, reading: Reading) -> Iterator[Piece]:
    rates = {result.outcome for result in trial.results if result.kind == "binary"}
    if reading.harm and trial.plan:
        outcome, claimed = trial.results[0].outcome, abs(trial.plan.expected_faulty - trial.plan.expected_safe)
        said = f"{number(100 * claimed)} points" if outcome in rates else number(claimed)
        verdict = "neither confirmed nor refuted" if reading.verdict == "inconclusive" else reading.verdict
        yield f"{_subject(trial).replace('the use', 'The use', 1)} is {verdict} by trial {trial.number}."
        yield (
            f"Over {reading.runs} runs, the harm of the faulty state to {outcome} was "
            f"{change(reading.harm, outcome in rates)}, where the finding said {said}. "
            f"One-sided p = {number(reading.p_value, 2)}."
        )
    else:
        clear = [one for one in reading.effects if one.p_value < LEVEL]
        yield f"Trial {trial.number} shows {counted(len(clear), 'effect') if clear else 'no effect beyond the noise'}."
    for result in trial.results:
        rows = [
            [
                _term(one.settings),
                change(one.effect, one.outcome in rates),
                "clear" * (one.p_value < LEVEL),
                f"or {listed(list(map(_term, one.aliases)), 4, 'or')}" * bool(one.aliases),
            ]
            for one in reading.effects
            if one.outcome == result.outcome
        ]
        yield from table(f"Effects on {result.outcome}, from the low level to the high, with 95% intervals", rows)
        best = reading.best.get(result.outcome, {})
        yield from table(f"Best for {result.outcome}", ([node, number(value, 5)] for node, value in best.items()))
    yield from notes_of(reading.notes)


def _term(settings: tuple[str, ...]) -> str:
    return f"{settings[0]}²" if len(set(settings)) < len(settings) else " × ".join(settings) or "curvature"


def _listed(answer: Experiments) -> Iterator[Piece]:
    yield f"{counted(len(answer.trials), 'trial')}."
    yield from table(
        "Trials",
        (
            [str(one.number), one.reading.verdict.replace("_", " ") if one.reading else "planned", _subject(one)]
            for one in answer.trials
        ),
    )
