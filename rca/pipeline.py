"""The stages of a run, as plain functions. The commands, the flows and library users all call these."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from datetime import UTC, date, datetime
from functools import lru_cache, partial, reduce
from importlib.metadata import version
from operator import or_
from pathlib import Path
from secrets import token_hex
from typing import TypeVar
from zoneinfo import ZoneInfo

import numpy as np
from threadpoolctl import threadpool_limits

import rca.config
from rca.discover.covariances import LaggedCovariances, lagged_covariances
from rca.discover.plant import discover
from rca.evidence.gather import gather
from rca.ingest.load import ingest
from rca.ingest.paths import require_free
from rca.model.analysis import Analysis
from rca.model.arrays import Floats
from rca.model.graph import CausalGraph
from rca.model.panel import Panel
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.run import RunResult, caution
from rca.model.series import Machine, Readings, Span
from rca.model.table import Column, Recut, UnitTable
from rca.report.notebook import Report
from rca.report.write import write
from rca.segment.assemble import assemble
from rca.segment.cut import Cut, cut, summarise
from rca.segment.frame import Frame, frame
from rca.segment.gaps import with_gaps
from rca.segment.grid import grid, thinned
from rca.segment.roster import by_machine
from rca.segment.slices import Slices, slices
from rca.store import Store, analyses
from rca.verdict import diagnosis

__all__ = [
    "analysis_of",
    "analyze",
    "combine",
    "conclude",
    "diagnose",
    "explain",
    "findings",
    "ingest",
    "prepare",
    "publish",
    "studies",
    "study",
    "survey",
    "table_of",
]

Item = TypeVar("Item")
Progress = Callable[[str], None]
_READINGS_AT_ONCE = 6_000_000  # about 0.5 GB for each thread


@dataclass(frozen=True)
class Job:
    plant: Plant
    request: Request
    store: Store
    frame: Frame
    tags_at_once: int
    key: str  # of the stored analysis
    described: Plant  # with its nodes named as in the table
    panel: Panel | None

    @property
    def machines(self) -> tuple[Machine, ...]:
        return self.frame.machines

    @property
    def groups(self) -> list[Sequence[Machine]]:
        """Machines to read together, since a query costs as much as 50,000 readings. There are enough for all cores."""
        longest = max((len(machine.tags) for machine in self.machines), default=0)
        size = max(1, min(self.tags_at_once // 4 // max(longest, 1), len(self.machines) // (3 * (os.cpu_count() or 1))))
        return _in_parts(self.machines, size)


Surveyor = Callable[[Plant, Request], tuple[Job, UnitTable, CausalGraph]]


@dataclass(frozen=True)
class Study:
    """All that a run keeps of one machine's readings."""

    cut: Cut
    covariances: list[LaggedCovariances]


def _quiet(_message: str) -> None:
    pass


def _in_parts(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _one_blas_thread() -> threadpool_limits:
    """The matrices are small, so more threads only spin; and sums then round alike on every computer."""
    return threadpool_limits(1, "blas")


def prepare(plant: Plant, request: Request) -> Job:
    store, framing = Store(plant.store), slices if plant.kind == "continuous" else frame
    with store.held():
        key, framed = _key(plant, store, request), framing(plant, store, request)
        tags_at_once = 1 + _READINGS_AT_ONCE // (1 + store.longest_tag(framed.since, framed.until))
    described, panel = (framed.plant, framed.panel) if isinstance(framed, Slices) else (plant, None)
    return Job(plant, request, store, framed, tags_at_once, key, described, panel)


def _key(plant: Plant, store: Store, request: Request) -> str:
    return analyses.key(rca.config.fingerprint(plant), store.contents(), request.model_dump_json())


def _read(job: Job, tags: Iterable[str]) -> dict[str, Readings]:
    pause = job.frame.pause
    logs = job.store.readings(tags, job.frame.since, job.frame.until, astuple(pause) if pause else None)
    return {tag: pause.closed(log) for tag, log in logs.items()} if pause else logs


def study(job: Job, machine: Machine, held: Mapping[str, Readings] | None = None) -> Study:
    """`held` has the machine's readings, if they have been read already."""
    tags = [*machine.tags.values(), *job.frame.ambient.values()]
    cuts, kept = [], dict[str, Readings]()
    for some in _in_parts(tags, job.tags_at_once) or [[]]:
        readings = _read(job, some) if held is None else {tag: held[tag] for tag in some}
        marked = {tag: with_gaps(log) for tag, log in readings.items()}
        cuts.append(cut(job.frame, machine, marked))
        kept |= {tag: thinned(readings.pop(tag), marked.pop(tag)) for tag in list(readings)}
    # A panel has all its signals on one clock already.
    is_sliced = isinstance(job.frame, Slices)
    return Study(reduce(or_, cuts), [] if is_sliced else lagged_covariances(grid(machine, job.frame.ambient, kept)))


def studies(job: Job, machines: Sequence[Machine]) -> list[Study]:
    tags = {*job.frame.ambient.values(), *(tag for machine in machines for tag in machine.tags.values())}
    held = _read(job, tags) if len(tags) <= job.tags_at_once else None
    return [study(job, machine, held) for machine in machines]


def combine(job: Job, done: Sequence[Study]) -> tuple[UnitTable, CausalGraph]:
    table = assemble(job.frame, [one.cut for one in done])
    with _one_blas_thread():
        graph = discover(job.described, table, [each for one in done for each in one.covariances], job.panel)
    return table, graph


def survey(plant: Plant, request: Request, progress: Progress = _quiet) -> tuple[Job, UnitTable, CausalGraph]:
    progress("Joining routes and results")
    with Store(plant.store).held(), _one_blas_thread(), ThreadPoolExecutor(os.cpu_count()) as threads:
        job, done = prepare(plant, request), []
        for some in threads.map(partial(studies, job), job.groups):
            done += some
            progress(f"Studied {len(done)} of {len(job.machines)} machines")
    progress("Building the causal graph")
    return job, *combine(job, done)


def _recutter(job: Job, table: UnitTable) -> Recut:
    @lru_cache(job.tags_at_once // max((len(stays.machines) for stays in table.stays.values()), default=1))
    def read(tags: tuple[str, ...], skip: Span | None) -> list[Readings]:
        logs = job.store.readings(tags, job.frame.since, job.frame.until, skip)
        return [with_gaps(logs[tag]) for tag in tags]

    def recut(column: Column, start: Floats, end: Floats) -> Floats:
        values, stays, pause = np.full(len(table), np.nan), table.stays[column.step or ""], job.frame.pause
        skip = (pause.start, np.fmin.reduce(start[end > pause.start], initial=pause.end)) if pause else None
        machines = [one for one in job.machines if one.step == column.step and column.factor in one.tags]
        for some in _in_parts(machines, job.tags_at_once):
            for machine, log in zip(some, read(tuple(one.tags[column.factor] for one in some), skip), strict=True):
                rows = np.flatnonzero((stays.machine == stays.machines.index(machine.name)) & (end >= start))
                values[rows] = summarise(log, start[rows], end[rows])[column.summary]
        return values

    return recut


def _unfiltered(job: Job, steps: Collection[str | None]) -> UnitTable:
    """Every unit and outcome of the window, with the signals of these steps."""
    whole = prepare(job.plant, job.request.model_copy(update={"where": {}, "outcomes": (), "steps": (), "without": ()}))
    return assemble(whole.frame, [study(whole, m).cut for m in whole.machines if m.step in steps or None in steps])


def diagnose(job: Job, table: UnitTable, graph: CausalGraph) -> Analysis:
    """Also stores the analysis, for the questions that follow."""
    with _one_blas_thread():
        analysis = diagnosis.diagnose(Analysis(table, graph, job.panel), job.described, _recutter(job, table))
    analyses.save(job.store.path, job.key, analysis)
    return analysis


def _stored(plant: Plant, request: Request) -> Analysis | None:
    return analyses.load(plant.store, _key(plant, Store(plant.store), request))


def table_of(plant: Plant, request: Request, progress: Progress = _quiet) -> UnitTable:
    stored = _stored(plant, request)
    return stored.table if stored else survey(plant, request, progress)[1]


def analysis_of(
    plant: Plant, request: Request, progress: Progress = _quiet, surveyor: Surveyor | None = None
) -> Analysis:
    """The stored analysis of this config, these loads and this request; or else a new one."""
    if stored := _stored(plant, request):
        return stored
    surveyed = surveyor(plant, request) if surveyor else survey(plant, request, progress)
    progress("Looking for causes")
    return diagnose(*surveyed)


def conclude(job: Job, table: UnitTable, graph: CausalGraph) -> RunResult:
    analysis, span = diagnose(job, table, graph), job.store.span()

    def local(time: datetime) -> str:
        return f"{time.astimezone(ZoneInfo(job.plant.timezone)):%F %R}"

    result = RunResult(
        plant=job.plant.name,
        timezone=job.plant.timezone,
        version=version("shopfloor-rca"),
        config_hash=rca.config.fingerprint(job.plant),
        request=job.request,
        newest_data=span and datetime.fromtimestamp(span[1], UTC),
        loads=job.store.loads(),
        outcomes=tuple(one.diagnosis for one in analysis.explained),
        left_out=table.left_out,
        notes=(
            *table.notes,
            *(caution(f"Left out on request: {local(a)} to {local(b)}.") for a, b in job.request.without),
        ),
    )
    result = gather(result, job.described, analysis, job.store.events(), partial(_unfiltered, job))
    return result.model_copy(update={"outcomes": tuple(by_machine(one, job.plant) for one in result.outcomes)})


def explain(plant: Plant, request: Request, progress: Progress = _quiet) -> RunResult:
    ingest(plant, progress)
    return findings(plant, request, progress)


def findings(plant: Plant, request: Request, progress: Progress = _quiet) -> RunResult:
    """In what is loaded."""
    job, table, graph = survey(plant, request, progress)
    progress("Looking for causes")
    return conclude(job, table, graph)


def publish(result: RunResult, plant: Plant, out: Path | None, pdf: bool = False) -> Path:
    """Writes the reports and returns their folder: by default a new one under `reports/`, beside the config."""
    now = datetime.now(ZoneInfo(plant.timezone))
    folder = out or plant.path.parent / "reports" / f"{plant.path.stem}-{now:%Y%m%d-%H%M%S}-{token_hex(2)}"
    if out is not None:
        require_free(plant, out / "report.xlsx")
    write(result, folder, pdf)
    return folder


def analyze(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    *,
    outcomes: Iterable[str] | None = None,
    steps: Iterable[str] | None = None,
    where: Mapping[str, object] | None = None,
    pdf: bool = False,
) -> Report:
    """Loads what is new and explains the window. Writes the reports only if `out` or `pdf` is given."""
    plant = rca.config.load(Path(config))
    result = explain(plant, Request.of(plant.timezone, since, until, outcomes, steps, where))
    if out is not None or pdf:
        publish(result, plant, None if out is None else Path(out), pdf)
    return Report(result)
