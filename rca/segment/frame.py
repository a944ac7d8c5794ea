"""Everything about each unit that needs no readings: its result, route, factors and batch."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from rca.model.errors import ConfigError, DataError, did_you_mean
from rca.model.plant import Outcome, Plant
from rca.model.request import Request
from rca.model.result import LeftOut
from rca.model.series import Machine
from rca.model.table import Column, Stays, UnitTable
from rca.segment import genealogy, stays, tags, visits
from rca.segment.batches import batches
from rca.segment.factors import Attributes, factor_columns
from rca.segment.responses import responses
from rca.segment.results import Results
from rca.segment.series import labels, numbers, text
from rca.store import Store


@dataclass(frozen=True)
class Frame:
    """`table` lacks the columns that come from readings. `since` and `until` bound the readings that they need."""

    table: UnitTable
    machines: tuple[Machine, ...]
    ambient: dict[str, str]
    since: float | None
    until: float | None


def frame(plant: Plant, store: Store, request: Request) -> Frame:
    notes: list[str] = []
    outcomes = _outcomes(plant, request)
    steps = _chosen("step", request.steps, [step.name for step in plant.steps])
    oldest, until = _oldest(plant, request), _epoch(request.until)
    results = Results(store, oldest, until, outcomes)
    if results.retested:
        notes.append(f"{results.retested:,} units were tested again. The first result is the outcome.")
    route, made_from = _history(plant, store, results, oldest, until, notes)
    units = _units(results, route, made_from, notes)
    units = _in_scope(units, request, oldest)
    for name, label in request.where.items():
        column = text(_attributes(plant, results, units, route, made_from)[0].one("where", name))
        wanted = (column.str.to_lowercase() == label.lower()).fill_null(False)
        if not wanted.any():
            raise DataError(f"no unit has {name} = '{label}'. {did_you_mean(label, labels(column)[1])}")
        units = units.filter(wanted)
    if not units["in_window"].any():
        raise DataError("no unit has a result in the window. Check `--since` and `--until` against the data's dates.")

    attributes, visits_at = _attributes(plant, results, units, route, made_from)
    time = numbers(units["time"]) if units["time"].count() else None
    known_tags = store.tags()
    stays_at: dict[str, Stays] = {}
    for step in plant.steps:
        machine = attributes.one(f"machine of step '{step.name}'", step.machine, step.name) if step.machine else None
        if step.name in visits_at:
            stays_at[step.name] = stays.routed(step, visits_at[step.name], machine)
        else:
            read_at = time if len(known_tags) and (plant.kind == "table" or machine is not None) else None
            stays_at[step.name] = stays.unrouted(step, machine, read_at, len(units))

    found = [*factor_columns(plant, attributes, units["batch"]), *stays.stay_columns(plant, stays_at, set(visits_at))]
    ambient, left_out = tags.ambient_tags(plant, known_tags)
    machines: list[Machine] = []
    for step in plant.steps:
        if step.name in steps:
            logged, absent = tags.step_machines(plant, step, stays_at[step.name].machines, known_tags, ambient)
            machines += [machine for machine in logged if machine.tags or ambient]
            left_out += absent

    answers = []
    for outcome in outcomes:
        names = outcome.any_of or (outcome.name,)
        where = f"outcome '{outcome.name}'"
        columns = [units[key].alias(n) if (key := results.key(n)) in units else attributes.one(where, n) for n in names]
        answers += responses(outcome, columns, notes)
    table = UnitTable(
        units=tuple(units["unit"]),
        time=time,
        in_window=units["in_window"].to_numpy(),
        batch=batches(units["batch"], stays_at, notes),
        stays=stays_at,
        columns=tuple(c for c in found if isinstance(c, Column) and (c.step is None or c.step in steps)),
        responses=tuple(answers),
        left_out=(*left_out, *(item for item in found if isinstance(item, LeftOut))),
        notes=tuple(notes),
    )
    first = np.fmin.reduce([np.fmin.reduce(stay.start) for stay in stays_at.values()], initial=np.nan)
    last = np.fmax.reduce([np.fmax.reduce(stay.end) for stay in stays_at.values()], initial=np.nan)
    bounds = (oldest, until) if np.isnan(first + last) else (float(first), float(last) + 1)
    return Frame(table, tuple(machines), ambient, *bounds)


def _epoch(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


def _oldest(plant: Plant, request: Request) -> float | None:
    if request.normal_since is None and request.since is not None and plant.baseline is not None:
        return _epoch(request.since - plant.baseline)
    return _epoch(request.normal_since)


def _chosen(kind: str, asked: tuple[str, ...], names: list[str]) -> list[str]:
    for name in asked:
        if name not in names:
            raise ConfigError(f"the config has no {kind} '{name}'. {did_you_mean(name, names)}")
    return list(asked or names)


def _outcomes(plant: Plant, request: Request) -> list[Outcome]:
    names = _chosen("outcome", request.outcomes, [outcome.name for outcome in plant.outcomes])
    return [outcome for outcome in plant.outcomes if outcome.name in names]


def _history(
    plant: Plant, store: Store, results: Results, oldest: float | None, until: float | None, notes: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One visit for each unit and step, its sources' included, and the pairs of unit and source."""
    links, route = store.genealogy(), store.route(oldest, until)
    if oldest is not None and (len(links) or not results.first["unit"].is_in(route["unit"].implode()).all()):
        route = store.route(None, until)  # some were made long before they were tested
    route = visits.timed(route, notes)
    made_from = genealogy.sources(links, route, results.first)
    route = visits.first_pass(plant, route, results.first, notes)
    return genealogy.inherit(route, made_from, notes), made_from


def _units(results: Results, route: pl.DataFrame, made_from: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """The rows of the table: every unit with a result or a route, but not what only went into another unit."""
    seen = route.group_by("unit").agg(entered=pl.col("start").min(), left=pl.col("end").max())
    units = results.first.with_row_index("record").join(seen, on="unit", how="full", coalesce=True)
    tested = pl.any_horizontal(False, pl.col("^outcome .*$").is_not_null())
    units = units.filter(tested | ~pl.col("unit").is_in(made_from["source"].implode()))
    units = units.with_columns(time=pl.coalesce("time", "left"))
    if undated := units["time"].null_count():
        if undated > len(units) / 2:
            return units.with_columns(time=pl.lit(None, pl.Float64)).sort("unit")
        notes.append(f"{undated:,} units have no time and are left out.")
    return units.drop_nulls("time").sort("time", "unit")


def _in_scope(units: pl.DataFrame, request: Request, oldest: float | None) -> pl.DataFrame:
    since, until, normal_until = map(_epoch, (request.since, request.until, request.normal_until))
    if len(units) and not units["time"].count():
        if since is not None or until is not None:
            raise DataError("a window needs the units' times. Map a column to `time` in the units source.")
        return units.with_columns(in_window=True)
    time = pl.col("time")
    in_window = time >= (-np.inf if since is None else since)
    normal = time.is_between(-np.inf if oldest is None else oldest, normal_until or np.inf, closed="left")
    return units.filter(in_window | normal, time < (until or np.inf)).with_columns(in_window=in_window)


def _attributes(
    plant: Plant, results: Results, units: pl.DataFrame, route: pl.DataFrame, made_from: pl.DataFrame
) -> tuple[Attributes, dict[str, pl.DataFrame]]:
    """The lookup of columns for these units, and their visits to each step of the route."""
    by_step = route.partition_by("step", as_dict=True)
    visits_at = {
        step.name: units.select("unit").join(by_step[step.name,], on="unit", how="left", maintain_order="left")
        for step in plant.steps
        if (step.name,) in by_step
    }
    return Attributes(results, _aligner(results, units, made_from), visits_at), visits_at


def _aligner(results: Results, units: pl.DataFrame, made_from: pl.DataFrame) -> Callable[[pl.Series], pl.Series]:
    """Puts a column of the units source in the table's order. A unit with no value takes its nearest source's."""
    records = results.first.select(source="unit").with_row_index("record")
    inherited = made_from.join(records, on="source", maintain_order="left")
    inherited = inherited.join(units.select("unit").with_row_index("row"), on="unit", maintain_order="left")

    def align(column: pl.Series) -> pl.Series:
        own = column.gather(units["record"])
        if inherited.is_empty():
            return own
        values = inherited.select("row", value=column.gather(inherited["record"])).drop_nulls()
        values = values.unique("row", keep="first")
        theirs = own.clear(len(own)).scatter(values["row"], values["value"])
        return own.zip_with(own.is_not_null(), theirs)

    return align
