"""The charts that go with each kind of answer."""

from collections.abc import Iterator

from rca.app import charts
from rca.app.charts import Part, Scale
from rca.app.visit import Visit
from rca.model.answer import EffectAnswer, GraphAnswer, UnitAnswer, WhatIfAnswer
from rca.model.evidence import CycleChart
from rca.model.improve import CapabilityAnswer, CompareAnswer, OptimizeAnswer
from rca.model.result import Interval
from rca.questions.looks import Mean, Values
from rca.questions.text import MOST_CHARTS, Answer, by_interest
from rca.report.draw import svg
from rca.report.draw.band import less_normal
from rca.report.numbers import time_unit

MOST_ROWS = 60


def charts_of(visit: Visit, answer: Answer) -> list[Part]:
    match answer:
        case EffectAnswer():
            return list(_effect(visit, answer))
        case WhatIfAnswer():
            shift = answer.outcome
            rows = [("As it ran", _exactly(shift.as_run)), ("With these settings", shift.expected)]
            return [_forest(visit, shift.node, rows, is_change=False)]
        case UnitAnswer():
            return [*_unit(visit, answer), *(_curve(visit, one) for one in by_interest(answer.cycles)[:MOST_CHARTS])]
        case CapabilityAnswer():
            return [_histogram(visit, answer)]
        case CompareAnswer():
            gaps = [("All of the difference", gap.change) for gap in answer.outcomes if gap.name == answer.on]
            roots = (one for one in answer.differences if one.role == "root")
            parts = [(visit.browser.words.subject(one), one.accounts_for) for one in roots if one.accounts_for]
            return [_forest(visit, answer.on, [*gaps, *parts])] if answer.on and gaps and parts else []
        case OptimizeAnswer():
            return list(_gains(visit, answer))
        case GraphAnswer():
            tested = [
                (f"{c.cause} → {c.effect}", _exactly(c.strength)) for c in answer.claims if c.strength is not None
            ]
            return [charts.forest(tested[:MOST_ROWS], "Share of the variance explained (%)", 100)] if tested else []
    return []


def _exactly(value: float) -> Interval:
    return Interval(estimate=value, low=value, high=value)


def _scale(visit: Visit, node: str) -> Scale:
    return Scale(visit.browser.words, Values.of(visit.browser.survey, node))


def _forest(visit: Visit, node: str, rows: list[tuple[str, Interval]], is_change: bool = True) -> Part:
    scale = _scale(visit, node)
    unit = (" (points)" if is_change else " (%)") * scale.is_rate
    title = f"Change in {scale.title[:1].lower()}{scale.title[1:]}" if is_change else scale.title
    factor = 100 if scale.is_rate else 1 / scale.divisor
    return charts.forest(rows[:MOST_ROWS], title + unit, factor, zero=is_change or scale.is_rate)


def _effect(visit: Visit, answer: EffectAnswer) -> Iterator[Part]:
    cause, outcome, split = answer.estimand.treatment, answer.estimand.outcome, answer.mediation
    rows: list[tuple[str, Interval | None]] = [("As it looks, crude", _exactly(answer.crude)), ("Adjusted", answer)]
    rows += [(part.name, part.effect) for part in (*answer.beside, *answer.levels, *answer.groups)]
    if split:
        rows += [
            (f"Through {split.estimand.mediators[0]}", split.natural_indirect),
            ("By other paths", split.natural_direct),
        ]
    yield _forest(visit, outcome, [(name, one) for name, one in rows if one])
    if answer.curve:
        x, y = (_scale(visit, node) for node in (cause, outcome))
        doses = [Mean(dose.value, 0, dose.outcome) for dose in answer.curve]
        line = charts.mean_trace("If every unit had this", doses, x, y, svg.BLUE)
        yield charts.figure([line], 340, xaxis=x.axis(), yaxis=y.axis(), showlegend=True)


def _gains(visit: Visit, answer: OptimizeAnswer) -> Iterator[Part]:
    """Over one setting a line, and over two a map. What has not been run stays blank."""
    if (contour := answer.contour) is None:
        return
    scales = [_scale(visit, node) for node in contour.nodes]
    x, gain = scales[0](contour.axes[0]), "Defects saved per unit" if answer.loss_unit == "defects" else "Gain (σ)"
    if len(scales) == 1:
        line = charts.trace(gain, x, contour.gains[0], svg.BLUE)
        yield charts.figure([line], 340, xaxis=scales[0].axis(), yaxis=charts.axis(gain))
        return
    heights = {"type": "contour", "x": x, "y": scales[1](contour.axes[1]), "z": contour.gains, "connectgaps": False}
    heights |= {"colorscale": [[0, "#fff"], [1, svg.GREEN]], "colorbar": {"title": {"text": gain, "side": "right"}}}
    across, up = (scale([answer.settings[node].best]) for scale, node in zip(scales, contour.nodes, strict=True))
    best = charts.trace("best", across, up, svg.RED, "markers")
    yield charts.figure([heights, best], 420, xaxis=scales[0].axis(), yaxis=scales[1].axis(), showlegend=True)


def _histogram(visit: Visit, answer: CapabilityAnswer) -> Part:
    bins, name = answer.histogram, visit.browser.words.node(answer.outcome)
    bars = {"type": "bar", "x": [(one.low + one.high) / 2 for one in bins], "y": [one.units for one in bins]}
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": svg.RED, "dash": "dash"}}
    limits = [line | {"x0": at, "x1": at, "label": {"text": "limit"}} for at in answer.limits if at is not None]
    axes = {"xaxis": charts.axis(name), "yaxis": charts.axis("Units")}
    return charts.figure([bars | {"marker": {"color": svg.BLUE}}], 300, shapes=limits, bargap=0.05, **axes)


def _unit(visit: Visit, answer: UnitAnswer) -> Iterator[Part]:
    """Each reading within its usual range, which is drawn from -1 to 1."""
    words, placed = visit.browser.words, []
    for stop in answer.route:
        for one in stop.readings:
            low, high = one.usual_low, one.usual_high
            if low is not None and high is not None and high > low and not isinstance(one.value, str):
                name = f"{stop.machine or stop.step or ''}: {words.factor(stop.step, words.typed(one.node).factor)}"
                placed.append((name.removeprefix(": "), (2 * one.value - low - high) / (high - low), one.node))
    furthest = sorted(placed, key=lambda one: -abs(one[1]))[:MOST_ROWS]
    if placed := [one for one in placed if one in furthest]:
        chart = charts.forest([(name, _exactly(at)) for name, at, _ in placed], "", zero=False)
        dots, layout = chart["data"][0], chart["layout"]
        dots["marker"]["color"] = [svg.RED if abs(at) > 1 else svg.BLUE for _, at, _ in placed]
        dots |= {"customdata": [visit.url("explore/node", node=node) for *_, node in placed], "hoverinfo": "none"}
        layout["xaxis"] |= {"tickvals": [-1, 0, 1], "ticktext": ["usual low", "middle", "usual high"], "side": "top"}
        reach = 1.08 * max(1.2, *(abs(at) for _, at, _ in placed))
        layout["xaxis"]["range"] = [-reach, reach]
        usual = {"type": "rect", "x0": -1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        layout |= {
            "shapes": [usual | {"fillcolor": svg.GREEN_WASH, "line": {"width": 0}}],
            "height": 70 + 22 * len(placed),
        }
        yield chart


def _curve(visit: Visit, chart: CycleChart) -> Part:
    """A unit's curve on the band of the good ones."""
    chart, (unit, length) = less_normal(chart), time_unit(chart.x[-1])
    x, own = charts.numbers(at / length for at in chart.x), chart.curves[0]
    data = charts.band("Middle 90% of the good units", x, chart.low, chart.high, svg.BLUE)
    data[-1]["showlegend"] = True
    data.append(charts.trace(own.unit, x, own.value, svg.RED))
    across = charts.axis(f"Time into a usual cycle ({unit})")
    up = charts.axis(f"{visit.browser.words.node(chart.node)}, less normal", room=280)
    return charts.figure(data, 340, xaxis=across, yaxis=up, showlegend=True)
