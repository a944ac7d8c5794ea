"""Runs a design, and gives its exports, its config and its truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import networkx as nx
import numpy as np
import polars as pl
import yaml

from rca.model.arrays import Floats
from rca.simulate.design import START, Design, Fault
from rca.simulate.flow import flow
from rca.simulate.quality import CODES, Quality, quality, upper_limit
from rca.simulate.signals import Signals
from rca.simulate.truth import Cause, Truth

OUTCOMES = {"pass_fail": "result", "codes": "result", "count": "defects", "measure": "width", "tolerance": "width"}


@dataclass(frozen=True)
class Simulation:
    """The tables have the product's own column names, and times in the plant's zone without an offset.

    To try a variation, `dataclasses.replace` a table or the config and write that.
    """

    start: datetime
    route: pl.DataFrame
    readings: pl.DataFrame
    units: pl.DataFrame
    config: dict[str, Any]
    truth: Truth

    def write(self, folder: Path, day: int | None = None) -> Path:
        """Writes the exports, or adds those of one day (from 0) as files of their own. Returns the config's path."""
        folder.mkdir(parents=True, exist_ok=True)
        suffix = "" if day is None else f"-{day:03}"
        for name, time in ("route", "end"), ("readings", "time"), ("units", "time"):
            table: pl.DataFrame = getattr(self, name)
            if day is not None:
                table = table.filter(pl.col(time).dt.date() == (START + timedelta(days=day)).date())
            if name == "readings":
                table.write_parquet(folder / f"{name}{suffix}.parquet")
            else:
                table.write_csv(folder / f"{name}{suffix}.csv", datetime_format="%F %T")
        path = folder / "plant.yaml"
        text = yaml.safe_dump(self.config, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
        path.write_text(text, encoding="utf-8")
        return path


def sources() -> list[dict[str, str]]:
    """Of the files that `Simulation.write` writes."""
    return [
        {"kind": "route", "files": "route*.csv"},
        {"kind": "readings", "files": "readings*.parquet"},
        {"kind": "units", "files": "units*.csv"},
    ]


def run(design: Design, faults: Sequence[Fault] = ()) -> Simulation:
    signals = Signals(design, flow(design, faults), [fault.upset for fault in faults])
    made, start = quality(signals, faults), START.replace(tzinfo=ZoneInfo(design.timezone))

    def clock(seconds: Floats) -> pl.Series:
        utc = pl.Series(np.rint((seconds + start.timestamp()) * 1e3).astype(np.int64)).cast(pl.Datetime("ms", "UTC"))
        return utc.dt.convert_time_zone(design.timezone).dt.replace_time_zone(None)

    moved = signals.flow
    serials = "S" + pl.int_range(100_000, 100_000 + len(moved.tested), eager=True).cast(pl.String)
    visits = [
        pl.DataFrame(
            {
                "unit": serials,
                "step": station.name,
                "machine": pl.Series(station.machines).gather(visit.machine),
                "start": clock(visit.start),
                "end": clock(visit.end),
                **visit.labels,
            }
        )
        for station, visit in zip(design.stations, moved.visits.values(), strict=True)
    ]
    ticks = clock(signals.time)
    tags = {
        f"{m}.{s.name}": (f"{at.name}.{s.name}", m) for at in design.stations for m in at.machines for s in at.signals
    }
    readings = [
        pl.DataFrame({"time": ticks, "tag": tag, "value": signals.measured(*source)})
        for tag, source in {**tags, **{signal.name: (signal.name, None) for signal in design.ambient}}.items()
    ]
    units = pl.DataFrame(
        {
            "unit": serials,
            "time": clock(moved.tested),
            "batch": "PO-" + pl.Series(moved.order + 7000).cast(pl.String),
            "product": pl.Series(design.products).gather(moved.hard.astype(int)),
            OUTCOMES[design.outcome]: _results(design, made.values),
        }
    )
    return Simulation(
        start=start,
        route=pl.concat(visits, how="diagonal").sort("end", "unit"),
        readings=pl.concat(readings),
        units=units.sort("time", "unit"),
        config=_config(design),
        truth=_truth(design, faults, made, start.astimezone(UTC)),
    )


def _results(design: Design, values: Floats) -> pl.Series:
    if design.outcome in ("pass_fail", "codes"):
        return pl.Series(["pass", *(CODES if design.outcome == "codes" else ["fail"])]).gather(values.astype(int))
    return pl.Series(values.astype(int) if design.outcome == "count" else values)


def _config(design: Design) -> dict[str, Any]:
    outcome: dict[str, dict[str, Any]] = {
        "pass_fail": {"bad": ["fail"]},
        "codes": {"good": ["pass"]},
        "count": {"count": True},
        "measure": {"worse": "higher"},
        "tolerance": {"limits": [None, upper_limit(design)]},
    }
    steps = [
        {"name": at.name, "machines": list(at.machines), "signals": [signal.name for signal in at.signals]}
        | ({"factors": list(at.factors)} if at.factors else {})
        for at in design.stations
    ]
    display = {node: {"name": s.title, "unit": s.unit} for node, s in design.signals.items() if s.title}
    return {
        "name": design.name,
        "timezone": design.timezone,
        "sources": sources(),
        "steps": steps,
        "ambient": [signal.name for signal in design.ambient],
        "given": ["product"],
        "outcomes": [{"name": OUTCOMES[design.outcome], **outcome[design.outcome]}],
        **({"display": display} if display else {}),
    }


def _truth(design: Design, faults: Sequence[Fault], made: Quality, start: datetime) -> Truth:
    graph, outcome = design.graph, OUTCOMES[design.outcome]
    causes, influences = [], {"product"}
    for index, (fault, avoidable) in enumerate(zip(faults, made.avoidable, strict=True)):
        path = nx.shortest_path(graph, fault.cause.node, fault.harms) if fault.harms else [fault.cause.node]
        influences |= {c.node for c in (fault.cause, fault.only_with, *fault.twins) if c}
        if fault.harms:
            upstream = {fault.harms, *nx.ancestors(graph, fault.harms)}
            influences |= upstream | {f"{at.name}.machine" for node in upstream if (at := design.station(node))}
        causes.append(
            Cause(
                candidate=fault.cause,
                response=f"{outcome}: {CODES[index % len(CODES)]}" if design.outcome == "codes" else outcome,
                pattern=fault.pattern,
                avoidable=avoidable,
                onset=start + timedelta(seconds=fault.start) if fault.start else None,
                ended=start + timedelta(seconds=fault.end) if fault.end < design.span else None,
                path=(*path, outcome),
                only_with=fault.only_with,
                twins=fault.twins,
            )
        )
    return Truth(tuple(causes), frozenset(graph.edges), frozenset(influences))
