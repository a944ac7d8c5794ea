"""Each plant at a glance."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice

from starlette.responses import Response

from rca.app.background import Busy
from rca.app.pages.files import held
from rca.app.pages.runs import launch
from rca.app.reports import Reported, last_reported, result_of
from rca.app.visit import Visit
from rca.model.errors import RcaError
from rca.model.launch import Launch
from rca.model.memory import Memory
from rca.nightly import rows, shelf
from rca.report.page import overview
from rca.report.page.blocks import Block, Figure
from rca.report.page.case import cases
from rca.report.words import Words, headline
from rca.simulate import tshirts

REPORTS_SHOWN = 30


@dataclass
class Glance:
    visit: Visit
    state: str = "new"  # done, failed, stale, busy, or broken
    note: str = "No run yet."
    running: list[Launch] = field(default_factory=list)
    findings: list[tuple[tuple[str, ...], Reported | None]] = field(default_factory=list)  # with `rca history`'s rows
    answers: list[str] = field(default_factory=list)
    trends: list[Block] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)

    @property
    def open_findings(self) -> list[tuple[tuple[str, ...], Reported | None]]:
        return [one for one in self.findings if one[0][1] in ("new", "continuing")]


def glance(visit: Visit, wait: float) -> Glance:
    seen = Glance(visit, reports=list(visit.entry.reports()))
    memory, runs = Memory(), list[Launch]()
    try:
        with suppress(RcaError):
            runs = visit.launcher.recent()
        memory = visit.memory(wait)
    except Busy:
        seen.state, seen.note = "busy", "Waiting for its store, which a run may be loading."
    except RcaError as error:
        seen.state, seen.note = "broken" if visit.entry.config.exists() else "new", str(error)
        return seen
    words, night = visit.words, memory.nights[-1] if memory.nights else None
    seen.running = [run for run in runs if run.is_active]
    if seen.state != "busy" and (alarm := rows.alarm(words, memory, shelf.failures(visit.entry.config))):
        seen.state, seen.note = "failed", alarm
    elif night:
        seen.state, seen.note = "done", f"Last updated {words.stamp(night.finished)}."
        if night.stale:
            seen.state, seen.note = "stale", f"{seen.note} {night.stale.text}"
        elif not visit.is_whole and datetime.now(UTC) - night.finished > visit.plant.stale_after:
            seen.state, seen.note = "stale", f"{seen.note} Check that `rca serve` is still running."
    elif seen.reports and seen.state == "new":
        seen.note = "Its findings are not followed yet. Update them, to record fixes."
    tracked = {str(one.id): one for one in memory.tracked}
    seen.findings = [
        (row, last_reported(visit.entry, memory, tracked[row[0]])) for row in rows.finding_rows(visit.plant, memory)
    ]
    if result := result_of(visit.entry.reports().get(night.report if night else next(iter(seen.reports), ""))):
        seen.answers = [line for line in headline(result).splitlines() if line not in seen.note]
        ordered = sorted(cases(Words(result)), key=lambda case: not case.ranked("cause"))
        seen.trends = [block for case in ordered[:3] for block in overview.trend(case) if isinstance(block, Figure)]
    return seen


def home(visit: Visit) -> Response:
    # A file that was refused leaves a plant with nothing in it.
    entries = (entry for entry in visit.site.plants.all().values() if entry.config.exists() or held(entry))
    return visit.page("home", plants=[glance(visit.of(entry), 0.5) for entry in entries])


def plant(visit: Visit) -> Response:
    seen, folders = glance(visit, 1), visit.entry.reports()
    first = max(int(visit.query["older"]) if visit.query.get("older", "").isdecimal() else 0, 0)
    shown = seen.reports[first : first + REPORTS_SHOWN]
    reports = [(name, datetime.strptime("".join(name.split("-")[-3:-1]), "%Y%m%d%H%M%S")) for name in shown]
    return visit.page(
        "plant",
        seen=seen,
        reports=[(name, time, result_of(folders[name]) if k < 8 else None) for k, (name, time) in enumerate(reports)],
        older=first + REPORTS_SHOWN if len(seen.reports) > first + REPORTS_SHOWN else None,
        journal=list(islice(visit.entry.journal(), 100)),
        headline=headline,
    )


def demo(visit: Visit) -> Response:
    entry = visit.site.plants.create("Demo")
    tshirts.write(entry.config.parent)
    return launch(visit.of(entry), "nightly")
