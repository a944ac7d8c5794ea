"""Everything about each unit that needs no readings: its result, route, factors and batch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from rca.model.arrays import Floats, Mask
from rca.model.errors import ConfigError, DataError, did_you_mean
from rca.model.names import fold, is_listed
from rca.model.plant import Outcome, Plant
from rca.model.request import Request
from rca.model.result import LeftOut
from rca.model.run import caution
from rca.model.series import Machine
from rca.model.table import Column, Response, Stays, UnitTable
from rca.segment import genealogy, stays, tags, unread, visits
from rca.segment.attributes import Attributes
from rca.segment.batches import batches
from rca.segment.events import event_columns
from rca.segment.factors import factor_columns
from rca.segment.fates import fates
from rca.segment.pause import Pause, unwanted
from rca.segment.responses import check_responses, responses
from rca.segment.results import Results
from rca.segment.series import labels, numbers
from rca.store import Store

NO_UNITS = "no unit has a result in the window. Check `--since` and `--until` against the data's dates."


@dataclass(frozen=True)
class Frame:
    """`table` lacks the columns that come from readings. `since` and `until` bound the readings that they need.

    `finished` marks the units that could have been tested, and `sampled_by` is each outcome's setting.
    """

    table: UnitTable
    machines: tuple[Machine, ...]
    ambient: dict[str, str]
    since: float | None
    until: float | None
    finished: Mask
    sampled_by: dict[str, tuple[str, ...]]
    # False where most products were filled in from neighbours, and so change only at a logged unit.
    knows_products: bool = field(default=True, kw_only=True)
    pause: Pause | None = field(default=None, kw_only=True)


def frame(plant: Plant, store: Store, request: Request) -> Frame:
    notes: list[str] = []
    outcomes = chosen_outcomes(plant, request)
    steps = chosen("step", request.steps, [step.name for step in plant.steps])
    oldest, until = oldest_wanted(plant, request), epoch(request.until)
    # An assembly in the window may be made of parts from any time.
    if (span := unwanted(request)) and store.genealogy().is_empty():
        store = replace(store, unwanted=span)
    with ThreadPoolExecutor(1) as aside:
        # A unit that is tested just after `oldest` was made just before it.
        visited = aside.submit(store.route, oldest and oldest - 86400, until)
        results = Results(plant, store, oldest, until, outcomes, notes)
    unread.require_columns(plant, results, outcomes, notes)
    route, made_from = _history(plant, store, results, visited.result(), (oldest, until), notes)
    attributes_of = partial(Attributes, plant, results, route, made_from, notes)

    everyone = attributes_of(_units(results, route, made_from, oldest, notes))
    answers = [response for outcome in outcomes for response in _responses(outcome, everyone, store, notes)]
    given = [everyone.one("given", name) for name in plant.given if plant.kind == "traced"]
    fate = fates(plant, everyone.units, route, made_from["source"], given, answers, notes)
    units = everyone.units.with_columns(time=fate.time, inferred=fate.inferred).with_row_index("row")
    units = _in_order(_in_scope(units.filter(_wanted(everyone, request)), request, oldest))
    rows = units["row"].to_numpy()
    bad = {response.name: response.values[rows] == 1 for response in answers if response.kind == "binary"}
    answers = [replace(one, values=one.values[rows], logged_bad=bad.get(one.name)) for one in fate.responses]
    attributes = attributes_of(units, answers)
    for response in (response for response in answers if response.name == response.outcome):
        if count := unread.last_unread(response.values, fate.finished[rows]):
            notes.append(caution(f"The newest {count:,} units have no {response.name}, so this says nothing of them."))

    time, known_tags = numbers(units["time"]) if units["time"].count() else None, store.tags()
    stays_at = _stays(attributes, time if len(known_tags) else None)
    found = [
        *factor_columns(plant, attributes),
        *_position(plant, results.position, units["position"]),
        *stays.stay_columns(plant, stays_at, attributes.visits),
        *event_columns(store.events(), stays_at, time, plant.timezone),
    ]
    ambient, left_out = tags.ambient_tags(plant, known_tags)
    machines: list[Machine] = []
    for step in plant.steps:
        if step.name in steps:
            logged, absent = tags.step_machines(plant, step, stays_at[step.name].machines, known_tags, ambient)
            machines += [machine for machine in logged if machine.tags or ambient]
            left_out += absent
        else:
            left_out += tags.not_asked_for(step)
    unasked = {item.name for item in left_out if item.kind == "not_searched"}
    table = UnitTable(
        units=tuple(units.select(pl.concat_str("unit", "position", separator="/", ignore_nulls=True)).to_series()),
        time=time,
        in_window=units["in_window"].to_numpy(),
        batch=batches(attributes.filled(units["batch"]), stays_at, notes),
        stays=stays_at,
        serials=tuple(units["unit"]) if units["position"].count() else None,
        columns=tuple(c for c in found if isinstance(c, Column) and (c.step is None or c.step in steps)),
        responses=tuple(answers),
        left_out=(*left_out, *(item for item in found if isinstance(item, LeftOut) and item.name not in unasked)),
        notes=tuple(dict.fromkeys(notes)),
    )
    first = np.fmin.reduce([np.fmin.reduce(stay.start) for stay in stays_at.values()], initial=np.nan)
    last = np.fmax.reduce([np.fmax.reduce(stay.end) for stay in stays_at.values()], initial=np.nan)
    bounds = (oldest, until) if np.isnan(first + last) else (float(first), float(last) + 1)
    sampled_by = {outcome.name: outcome.sampled_by for outcome in outcomes}
    knows_products = all(label.count() > len(label) / 2 for label in given)
    finished, pause = fate.finished[rows], Pause.of(table) if unwanted(request) else None
    return Frame(
        table, tuple(machines), ambient, *bounds, finished, sampled_by, knows_products=knows_products, pause=pause
    )


def epoch(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


def oldest_wanted(plant: Plant, request: Request) -> float | None:
    if request.normal_since is None and request.since is not None and plant.baseline is not None:
        return epoch(request.since - plant.baseline)
    return epoch(request.normal_since)


def chosen(kind: str, asked: tuple[str, ...], names: list[str]) -> list[str]:
    spelling = {fold(name): name for name in names} | {name: name for name in names}
    for name in asked:
        if fold(name) not in spelling:
            raise ConfigError(f"the config has no {kind} '{name}'. {did_you_mean(name, names)}")
    return [spelling.get(name) or spelling[fold(name)] for name in asked] or names


def chosen_outcomes(plant: Plant, request: Request) -> list[Outcome]:
    names = chosen("outcome", request.outcomes, [outcome.name for outcome in plant.outcomes])
    return [outcome for outcome in plant.outcomes if outcome.name in names]


def _responses(outcome: Outcome, everyone: Attributes, store: Store, notes: list[str]) -> list[Response]:
    results, is_labelled = everyone.results, bool(outcome.bad or outcome.good)
    columns = [column for name in outcome.any_of or (outcome.name,) for column in results.find(name)]
    if is_labelled and columns:

        def ever() -> list[str]:
            return [label for column in store.units(columns=columns)[columns] for label in labels(column)[1]]

        for column in columns:
            unread.require_labels(outcome, everyone.result(outcome, column), everyone.units["file"], ever)
    checks = {
        check: everyone.result(outcome, f"{column}: {check}")
        for column in columns[: len(columns) == 1]
        for check in results.checks.get(column, ())
    }
    whole = responses(outcome, everyone.outcome(outcome, store), notes) if is_labelled or not checks else []
    return whole + (check_responses(outcome, checks) if checks else [])


def _position(plant: Plant, name: str | None, values: pl.Series) -> list[Column]:
    """A site or cavity is a candidate at the last step with machines, unless the config has a use for it."""
    listed = [*plant.given, *(own for step in plant.steps for own in (*step.factors, step.machine) if own)]
    if not name or is_listed(name, listed):
        return []
    step = next((step for step in reversed(plant.steps) if step.machine or step.machines), plant.steps[-1])
    codes, levels = labels(values)
    return [Column.of(step.name, name, "factor", codes, levels=levels)]


def _in_order(units: pl.DataFrame) -> pl.DataFrame:
    """Of time, and without one in that of the files' rows."""
    first = "time" if units["time"].count() else "order"
    return units.sort(first, pl.col("unit").str.len_bytes(), "unit", "position", nulls_last=True)


def _history(
    plant: Plant, store: Store, results: Results, route: pl.DataFrame, span: Sequence[float | None], notes: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One visit for each unit and step, its sources' included, and the pairs of unit and source."""
    links, (oldest, until) = store.genealogy(), span
    if oldest is not None and (len(links) or not results.first["unit"].is_in(route["unit"].implode()).all()):
        route = store.route(None, until)  # some were made long before they were tested
    routed = set(route["step"].unique().drop_nulls())
    if unlisted := sorted(routed - {step.name for step in plant.steps}):
        notes.append(
            f"These steps of the route are not in the config, and were not searched: {', '.join(unlisted[:10])}."
        )
    if plant.kind == "traced" and (
        absent := [s.name for s in plant.steps if s.machines and not s.machine and s.name not in routed]
    ):
        notes.append(f"The route has no visit to {', '.join(absent)}, so nothing is known of the machines there.")
    route = visits.timed(route, notes)
    if plant.kind == "traced":
        unread.require_routes(results, route, links, notes)
    tested = results.first.group_by("unit").agg(pl.col("time").max())
    made_from = genealogy.sources(links, route, tested, notes)
    route = visits.first_pass(plant, route, tested, notes)
    return genealogy.inherit(route, made_from, notes), made_from


def _units(
    results: Results, route: pl.DataFrame, made_from: pl.DataFrame, oldest: float | None, notes: list[str]
) -> pl.DataFrame:
    """The rows of the table: every unit with a result or a route, but not what only went into another unit."""
    seen = route.group_by("unit").agg(entered=pl.col("start").min(), left=pl.col("end").max())
    units = results.first.with_row_index("record").join(seen, on="unit", how="full", coalesce=True)
    tested = pl.any_horizontal(False, pl.col("^outcome .*$").is_not_null())
    units = units.filter(tested | ~pl.col("unit").is_in(made_from["source"].implode()))
    if oldest is not None:  # the results of older units were not read, which does not make them untested
        units = units.filter(pl.col("record").is_not_null() | (pl.col("left") >= oldest))
    if units.is_empty():
        raise DataError(NO_UNITS)
    units = units.with_columns(time=pl.coalesce("time", "left"))
    if undated := units["time"].null_count():
        if undated > len(units) / 2:
            return _in_order(units.with_columns(time=pl.lit(None, pl.Float64)))
        notes.append(caution(f"{undated:,} units have no time and are left out."))
    return _in_order(units.drop_nulls("time"))


def _wanted(everyone: Attributes, request: Request) -> Mask:
    wanted = np.ones(len(everyone.units), bool)
    for name, label in request.where.items():
        codes, levels = labels(everyone.one("where", name))
        matches = [code for code, level in enumerate(levels) if fold(level) == fold(label)]
        if not matches:
            raise DataError(f"no unit has {name} = '{label}'. {did_you_mean(label, levels)}")
        wanted &= np.isin(codes, matches)
    return wanted


def _in_scope(units: pl.DataFrame, request: Request, oldest: float | None) -> pl.DataFrame:
    """The units of the window and of its baseline."""
    since, until, normal_until = map(epoch, (request.since, request.until, request.normal_until))
    if len(units) and not units["time"].count():
        if since is not None or until is not None:
            raise DataError("a window needs the units' times. Map a column to `time` in the units source.")
        return units.with_columns(in_window=True)
    time = pl.col("time")
    in_window = time >= (-np.inf if since is None else since)
    normal = time.is_between(-np.inf if oldest is None else oldest, normal_until or np.inf, closed="left")
    for start, end in request.without:
        units = units.filter(~time.is_between(start.timestamp(), end.timestamp(), closed="left"))
    units = units.filter(in_window | normal, time < (until or np.inf)).with_columns(in_window=in_window)
    if not units["in_window"].any():
        raise DataError(NO_UNITS)
    return units


def _stays(attributes: Attributes, time: Floats | None) -> dict[str, Stays]:
    """A step with no route, in a one-table plant or with a machine column of its own, is read at `time`."""
    plant, found = attributes.plant, {}
    for step in plant.steps:
        machine = attributes.one(f"machine of step '{step.name}'", step.machine, step.name) if step.machine else None
        if step.name in attributes.visits:
            found[step.name] = stays.routed(step, attributes.visits[step.name], machine)
        else:
            read_at = time if plant.kind == "table" or step.machine else None
            found[step.name] = stays.unrouted(step, machine, read_at, len(attributes.units))
    return found
