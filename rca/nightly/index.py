"""The page that lists a plant's nights."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

from rca.model.memory import Level, Memory, Night, Tracked
from rca.model.plant import Plant
from rca.report.draw import svg
from rca.report.draw.plot import Axis, Plot, line_key
from rca.report.folder import place
from rca.report.html import html
from rca.report.numbers import number, percent
from rca.report.page.blocks import Block, Cell, Figure, Link, Page, Table, Text, part
from rca.report.words import Words

FINDING_HEADS = ("#", "State", "Cause", "First seen", "Nights", "Note")
NIGHT_HEADS = ("Run", "Data until", "Outcome", "Findings")


def path(plant: Plant) -> Path:
    return plant.path.parent / "reports" / "index.html"


def write(plant: Plant, memory: Memory) -> None:
    """Plants whose configs share a folder share `index.html`, so each also has a page of its own."""
    words, latest, own = Words.of(plant), memory.nights[-1], f"index-{plant.path.stem}.html"
    others = sorted(page.name for page in path(plant).parent.glob("index-*.html") if page.name != own)
    nights: list[list[Cell]] = [
        [Link(row[0], _address(night)), *row[1:]]
        for night, row in zip(reversed(memory.nights), night_rows(plant, memory), strict=True)
    ]
    banner = latest.stale.text if latest.stale else ""
    blocks: list[Block] = [
        *(Text(line, "lead") for line in latest.headline.splitlines() if line != banner),
        Link("Open the latest report", _address(latest)),
        *part("Findings", Table(FINDING_HEADS, finding_rows(plant, memory), sortable=False)),
        *part("Trend", *_trends(plant, memory)),
        *part("Nights", Table(NIGHT_HEADS, nights, sortable=False)),
        *part(
            "Other plants", *(Link(name.removeprefix("index-").removesuffix(".html"), quote(name)) for name in others)
        ),
    ]
    subtitle = f"Last run {words.time(latest.finished, year=True)}, on data until {words.time(latest.end, year=True)}."
    page = html(Page(plant.name, subtitle, banner, blocks)).encode()
    place({own: page, path(plant).name: page}, path(plant).parent)


def finding_rows(plant: Plant, memory: Memory) -> list[tuple[str, ...]]:
    """Open ones first. An action shows at once, though it changes a state only on the next night."""
    words = Words.of(plant)
    several = len({tracked.outcome for tracked in memory.tracked}) > 1

    def row(tracked: Tracked) -> tuple[str, ...]:
        state, note = str(tracked.state), tracked.reason or ""
        action = memory.action(tracked)
        if action and action.kind == "dismiss":
            state, note = "dismissed", action.note
        elif action:
            checked = tracked.check if tracked.check and tracked.check.fixed_at == action.at else None
            verdict = checked.verdict.replace("_", " ") if checked else "not checked yet"
            note = f"Fix of {words.time(action.at)}: {verdict}. {action.note}".strip()
        elif state == "dismissed":
            state, note = "continuing", ""
        cause = words.subject(tracked.finding) + f" ({tracked.outcome})" * several
        return str(tracked.id), state, cause, words.time(tracked.opened, year=True), str(tracked.nights), note

    return [row(tracked) for tracked in sorted(memory.tracked, key=lambda t: (not t.is_open, -t.id))]


def night_rows(plant: Plant, memory: Memory) -> list[tuple[str, ...]]:
    """Newest first."""
    words = Words.of(plant)

    def row(night: Night) -> tuple[str, ...]:
        levels = ", ".join(f"{level.outcome} {_level(level)}" for level in night.levels)
        states = [*["STALE DATA"] * bool(night.stale), *(f"#{s.id} {s.state}" for s in night.standings)]
        return words.time(night.finished, year=True), words.time(night.end), levels, ", ".join(states) or "none"

    return [row(night) for night in reversed(memory.nights)]


def _level(level: Level) -> str:
    return percent(level.value) if level.is_rate else number(level.value, 6)


def _address(night: Night) -> str:
    return f"{quote(night.report)}/report.html"


def _trends(plant: Plant, memory: Memory) -> Iterator[Figure]:
    fixes = [a.at.timestamp() for t in memory.tracked if (a := memory.action(t)) and a.kind == "fix"]
    for level in memory.nights[-1].levels:
        values = {n.end.timestamp(): v.value for n in memory.nights for v in n.levels if v.outcome == level.outcome}
        title = f"{level.outcome}: {'defect rate' if level.is_rate else 'mean'} of each night's new units"
        x = Axis.over(values, zone=ZoneInfo(plant.timezone))
        y = Axis.over([*values.values(), *[0.0] * level.is_rate], title, percent=level.is_rate)
        shown = [time for time in fixes if x.low <= time <= x.high]
        yield Figure(partial(_draw, x, y, sorted(values.items()), shown), title)


def _draw(x: Axis, y: Axis, values: Sequence[tuple[float, float]], fixes: Sequence[float], width: int) -> str:
    plot = Plot(width, 160, x, y, [line_key("fix recorded", svg.GREEN, dash="5 3")] if fixes else [])
    points = plot.points(*zip(*values, strict=True))
    plot.parts += [svg.line(points, svg.BLUE, 2), *(svg.dot(*point, svg.BLUE) for point in points[-90:])]
    for time in fixes:
        plot.upright(time, svg.GREEN)
    return plot.svg()
