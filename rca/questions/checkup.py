"""What is wrong with a plant's data, found before any analysis."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import polars as pl

from rca.ingest.outline import step_pairs
from rca.model.ahead import ahead
from rca.model.arrays import Floats
from rca.model.errors import RcaError, did_you_mean
from rca.model.names import is_listed
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.run import CAUTION
from rca.model.series import Machine, Readings
from rca.questions.distributions import logged_columns, pooled, sketch
from rca.report.cautions import of_loads
from rca.report.numbers import counted
from rca.segment.frame import frame
from rca.segment.gaps import sample, thawed, with_gaps
from rca.segment.slices import slices
from rca.segment.tags import ambient_tags, step_machines
from rca.store import Store

RECENT = 30 * 86400  # seconds of data to look at, so that years of history take no longer
_MANY_ROWS = 1_000_000  # fewer are all looked at
HOUR = 3600
_ZONE_ADVICE = "Check each source's `timezone` and `clock_offset`."


@dataclass
class Checkup:
    warnings: list[str] = field(default_factory=list)
    columns: list[tuple[str, ...]] = field(default_factory=list)  # name, source, share filled, range, shape
    signals: list[tuple[str, ...]] = field(default_factory=list)  # node, tags, coverage, the lowest, range, shape
    is_partial: bool = False


def checkup(plant: Plant, store: Store) -> Checkup:
    span = store.span()
    newest = min(span[1], time.time() + 86400) if span else 0.0
    is_large = sum(load.rows for load in store.loads()) > _MANY_ROWS
    since = newest - RECENT if is_large and span and span[0] < newest - RECENT else None
    found = Checkup(is_partial=since is not None)
    for source, reason, rows, line, text in store.refused().iter_rows():
        found.warnings.append(f"{source}: {counted(rows, 'row')} refused: {reason}. Line {line}: {text[:120]}")
    found.warnings += _files(plant, store, since)
    outcomes = [name for outcome in plant.outcomes for name in outcome.any_of or (outcome.name,)]
    route = store.route(since)
    units = store.units(since, columns=[name for name in store.columns("units") if is_listed(name, outcomes)])
    if plant.kind == "traced":
        found.warnings += [*_route(plant, route), *_units(route, units, store.genealogy())]
    named = [*outcomes, *plant.given, *(name for s in plant.steps for name in (*s.factors, s.machine) if name)]
    for kind, column in logged_columns(plant, store, route, since):
        found.columns.append((column.name, kind, f"{column.count() / max(len(column), 1):.0%}", *sketch(column)))
        if not column.count() and is_listed(column.name, named):
            found.warnings.append(f"The column {column.name} is empty.")
    if plant.kind != "continuous" or plant.outcomes:
        found.warnings += _rehearsal(plant, store, since)
    found.warnings += _clocks(plant, store)
    _signals(plant, store, route, since, found)
    found.warnings = list(dict.fromkeys(found.warnings))
    return found


def _files(plant: Plant, store: Store, since: float | None) -> Iterator[str]:
    loads = store.loads()
    yield from of_loads(loads, None if since is None else datetime.fromtimestamp(since, UTC))
    for kind in dict.fromkeys(source.kind for source in plant.sources):
        own = [load for load in loads if load.kind == kind]
        if not any(load.used for load in own):
            yield f"No row of {kind} was read from {_some(load.source for load in own)}."
    if overruled := [load.source for load in loads if load.replaced > load.used + load.repeats]:
        yield (
            f"Most rows of {_some(overruled)} are replaced by later ones with the same serial or tag and time. If "
            "those are no corrections, name the columns that tell them apart under the source's `columns`."
        )


def _rehearsal(plant: Plant, store: Store, since: float | None) -> list[str]:
    """What would stop an analysis, or stand beside its answer."""
    framed, span = (slices, store.span()) if plant.kind == "continuous" else (frame, store.span("units"))
    start = datetime.fromtimestamp(min(since, span[1]), UTC) if since and span else None
    try:
        notes = framed(plant, store, Request(since=start, normal_since=start)).table.notes
    except RcaError as error:
        return [f"An analysis would stop: {error}"]
    return [note.removeprefix(CAUTION) for note in notes if note.startswith(CAUTION)]


def _some(names: Iterable[str]) -> str:
    names = sorted(names)
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _route(plant: Plant, route: pl.DataFrame) -> Iterator[str]:
    steps = {step.name: step for step in plant.steps}
    visited = dict(route.group_by("step").agg(pl.col("machine").drop_nulls().unique()).sort("step").iter_rows())
    for name, machines in visited.items():
        if name not in steps:
            yield f"The route has a step '{name}' that the config lacks. {did_you_mean(name, steps)}"
        elif steps[name].machines and (unknown := set(machines) - set(steps[name].machines)):
            yield f"At {name}, the route has machines that the config lacks: {_some(unknown)}."
    for step in plant.steps:
        if step.name not in visited:
            yield f"No unit passed the step {step.name}."
        elif idle := set(step.machines) - set(visited[step.name]):
            yield f"At {step.name}, no unit was on {_some(idle)}."
    passed = step_pairs(route)
    for name in steps:
        for before in plant.before(name):
            against, along = passed.get((name, before), 0), passed.get((before, name), 0)
            if against > 0.05 * (against + along):
                share = against / (against + along)
                yield f"{share:.0%} of units reach {name} before {before}, against the order of `steps`."


def _units(route: pl.DataFrame, units: pl.DataFrame, links: pl.DataFrame) -> Iterator[str]:
    linked = {*links["parent"], *links["child"]}
    routed = set(route["unit"])
    tested = set(units.filter(pl.any_horizontal(False, pl.exclude("unit", "time", "batch").is_not_null()))["unit"])
    if stray := tested - routed - linked:
        yield f"{counted(len(stray), 'unit')} with a result but no route: {_some(stray)}."
    if untested := routed - tested - linked:
        yield f"{counted(len(untested), 'unit')} with a route but no result: {_some(untested)}."
    left = (
        route.group_by("unit")
        .agg(pl.col("end").max())
        .join(units.group_by("unit").agg(pl.col("time").max()), on="unit")
    )
    waits = (left["time"] - left["end"]).drop_nulls().dt.total_seconds().to_numpy()
    if len(waits) >= 20:
        least, usual = np.quantile(waits, [0.02, 0.5])
        if usual < -600:
            yield f"Results are stamped about {-usual / HOUR:.1f} h before their units leave the line. {_ZONE_ADVICE}"
        elif HOUR <= least < 15 * HOUR and least % HOUR < 300 and usual - least < HOUR / 2:
            yield f"Results come almost exactly {least // HOUR:.0f} h after their units leave the line. {_ZONE_ADVICE}"


def _clocks(plant: Plant, store: Store) -> Iterator[str]:
    spans = {kind: span for kind in sorted({source.kind for source in plant.sources}) if (span := store.span(kind))}
    for kind, (_, newest) in spans.items():
        if kind != "events" and 600 < newest - time.time() < 15 * HOUR:
            yield f"The {kind} end {(newest - time.time()) / HOUR:.1f} h in the future. {_ZONE_ADVICE}"
    if "route" in spans and "readings" in spans:
        (first, last), (first_read, last_read) = spans["route"], spans["readings"]
        early, late = first_read - first, last_read - last
        if first_read > last or last_read < first:
            yield "The readings and the route cover different dates. Check `date_order` and the exports' periods."
        elif 0.75 * HOUR < abs(early) < 15 * HOUR and abs(early - late) < 0.4 * HOUR:
            side = "after" if early > 0 else "before"
            hours = abs(early + late) / 2 / HOUR
            yield f"The readings start and end about {hours:.1f} h {side} the route does. {_ZONE_ADVICE}"


def _signals(plant: Plant, store: Store, route: pl.DataFrame, since: float | None, found: Checkup) -> None:
    tags, span = store.tags(), store.span("readings")
    ambient, absent = ambient_tags(plant, tags)
    machines: list[Machine] = []
    for step in plant.steps:
        logged, missing = step_machines(plant, step, step.machines or (None,), tags, ambient)
        machines, absent = machines + logged, absent + missing
        signals = {signal for machine in logged for signal in machine.tags}
        for machine in (machine for machine in logged if signals - machine.tags.keys()):
            found.warnings.append(f"{machine.name} has no readings of {_some(signals - machine.tags.keys())}.")
    if absent:
        found.warnings.append(f"No readings for {_some(item.name for item in absent)}.")
    outcomes = plant.outcome_names
    used = {plant.running, *ambient.values(), *(tag for machine in machines for tag in machine.tags.values())}
    unused = [
        (tag, machine) for tag, machine, _ in tags.iter_rows() if tag not in used and not is_listed(tag, outcomes)
    ]
    if stray := [tag for tag, machine in unused if machine is None]:
        found.warnings.append(
            f"{counted(len(stray), 'tag')} of no machine: {_some(stray)}. Check the source's `tag` pattern."
        )
    if unlisted := [tag for tag, machine in unused if machine]:
        found.warnings.append(f"{counted(len(unlisted), 'tag')} in no step's `signals`: {_some(unlisted)}.")
    if span is None:
        return
    moments = np.linspace(max(span[0], since or 0), span[1], 2000)
    samples: dict[str, Floats] = {}
    shifts = []
    by_node: dict[str, dict[str, pl.Series]] = {}
    results = {
        tag: tag for tag, _, signal in tags.iter_rows() if is_listed(tag, outcomes) or is_listed(signal, outcomes)
    }
    visits = route.partition_by("machine", as_dict=True)
    for machine, readings in ahead(_with_readings(store, [*machines, Machine("", None, ambient | results)], since)):
        for signal, tag in machine.tags.items():
            log = readings[tag]
            found.warnings += [note.removeprefix(CAUTION) for note in log.notes if note.startswith(CAUTION)]
            samples[tag] = with_gaps(log).at(moments)
            by_node.setdefault(f"{machine.step}.{signal}" if machine.step else signal, {})[tag] = _shown(log)
            if np.isnan(log.value).all():
                advice = "Check the source's `good_quality` and `missing`, and `valid`."
                found.warnings.append(
                    f"{tag} has no usable reading{f' among {len(log.value):,}. {advice}' if len(log.value) else '.'}"
                )
            elif tag not in results:
                found.warnings += _frozen(tag, log)
        if machine.name and machine.tags:
            shifts += _shift(visits.get((machine.name,), route.clear()), readings.values(), moments)
    for node, own in by_node.items():
        shares = {tag: float(np.mean(~np.isnan(samples[tag]))) for tag in own}
        worst, mean = min(shares, key=shares.__getitem__), sum(shares.values()) / len(shares)
        lowest = f"{shares[worst]:.0%} in {worst}" if shares[worst] < mean - 0.02 else ""
        found.signals.append((node, str(len(own)), f"{mean:.0%}", lowest, *sketch(pooled(own.values()))))
        if 0 < shares[worst] < 0.5 and worst not in results:
            found.warnings.append(f"{worst} has a value for only {shares[worst]:.0%} of the time.")
    found.warnings += _copies(samples)
    if shifts and (usual := float(np.median(shifts))):
        side = "after" if usual > 0 else "before"
        found.warnings.append(
            f"Signals follow their machines' work best {abs(usual):g} h {side} the route's times. {_ZONE_ADVICE}"
        )


def _with_readings(
    store: Store, machines: Sequence[Machine], since: float | None
) -> Iterator[tuple[Machine, dict[str, Readings]]]:
    """Small machines are read together, since a query costs as much as 50,000 readings."""
    longest = store.longest_tag(since) * max(len(machine.tags) for machine in machines)
    size = 1 + _MANY_ROWS // (1 + longest)
    for some in (machines[first : first + size] for first in range(0, len(machines), size)):
        logs = store.readings([tag for machine in some for tag in machine.tags.values()], since)
        yield from ((machine, {tag: logs[tag] for tag in machine.tags.values()}) for machine in some)


def _shown(log: Readings) -> pl.Series:
    """Enough of a tag's values for a sketch, with both extremes."""
    known = log.value[~np.isnan(log.value)]
    some = np.append(sample(known), [known.min(), known.max()]) if len(known) > 2000 else known
    return pl.Series(log.levels).gather(some.astype(int)) if log.levels else pl.Series(some)


def _frozen(tag: str, readings: Readings) -> Iterator[str]:
    known = readings.value[~np.isnan(readings.value)]
    if len(known) > 1 and known.min() == known.max():
        yield f"{tag} never varies, so it can be neither blamed nor cleared."
    elif len(known) and not readings.levels:
        is_frozen = np.isnan(thawed(readings.value)) & ~np.isnan(readings.value)
        if seconds := float(np.diff(readings.time)[is_frozen[1:]].sum()):
            yield f"{tag} is frozen for {seconds / HOUR:.1f} h in all, which counts as a gap."


def _standard(rows: Floats) -> Floats:
    """Each row with length 1 and mean 0, and 0 in its gaps; all 0 where it does not vary."""
    known = ~np.isnan(rows)
    filled = np.where(known, rows, 0.0)
    centred = np.where(known, filled - filled.sum(-1, keepdims=True) / np.maximum(known.sum(-1, keepdims=True), 1), 0)
    length = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.asarray(centred / np.where(length > 1e-9 * np.abs(filled).max(-1, keepdims=True), length, np.inf))


def _copies(samples: dict[str, Floats]) -> Iterator[str]:
    tags = [tag for tag, values in samples.items() if len(np.unique(values)) > 20]
    rows = _standard(np.array([samples[tag] for tag in tags])).astype(np.float32) if tags else np.empty((0, 0))
    for index, tag in enumerate(tags):
        for original in np.flatnonzero(np.abs(rows[:index] @ rows[index]) > 0.9999)[:1]:
            yield f"{tag} is a copy of {tags[original]}, so the data cannot tell them apart."


def _shift(visits: pl.DataFrame, readings: Iterable[Readings], moments: Floats) -> list[float]:
    """The half hours by which a signal best follows whether the machine is at work, if any does."""
    stays = visits.drop_nulls(["start", "end"]).select(pl.col("start", "end").dt.epoch("s").sort())
    if stays.is_empty():
        return []
    busy = np.searchsorted(stays["start"].to_numpy(), moments) > np.searchsorted(stays["end"].to_numpy(), moments)
    hours = np.array(sorted(np.arange(-14, 14.5, 0.5), key=abs))
    fit = np.max(
        [np.abs(_standard(r.at(moments + hours[:, None] * HOUR)) @ _standard(busy * 1.0)) for r in readings], axis=0
    )
    return [float(hours[fit.argmax()]) if fit.max() > fit[0] + 0.1 else 0.0] if fit.max() > 0.5 else []
