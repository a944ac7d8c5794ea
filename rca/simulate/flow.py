"""Moves the units through the line: orders, products, machines, queues, lots and operators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rca.model.arrays import Floats, Ints, Mask
from rca.simulate.design import HOUR, Design, Fault, Station

LOTS = 16
OPERATORS = ("A", "B", "C", "D", "E", "F")


@dataclass(frozen=True)
class Visits:
    """Every unit's visit to one station. `usual_wait` is what the wait would have been with no fault."""

    machine: Ints
    start: Floats
    end: Floats
    wait: Floats
    usual_wait: Floats
    labels: dict[str, NDArray[np.str_]]


@dataclass(frozen=True)
class Flow:
    order: Ints
    hard: Mask
    visits: dict[str, Visits]
    tested: Floats


def flow(design: Design, faults: Sequence[Fault]) -> Flow:
    rng, size = design.random("orders"), int(design.span / design.takt)
    order = np.cumsum((rng.random(size) < 1 / 30).astype(int))
    hard = (rng.random(order[-1] + 1) < 0.3)[order]
    ready: Floats = (np.arange(size) + rng.random(size)) * design.takt
    lane = rng.random(size)
    visits = {}
    for station in design.stations:
        rng = design.random("visits", station.name)
        lane = np.where(rng.random(size) < design.lanes, lane, rng.random(size))
        machine = (lane * len(station.machines)).astype(int)
        if station.specialist:
            specialist = station.machines.index(station.specialist)
            other = (specialist + rng.integers(1, len(station.machines), size)) % len(station.machines)
            machine = np.where(rng.random(size) < np.where(hard, 0.8, 0.15), specialist, other)
        transit, held = rng.lognormal(np.log(240), 0.5, size), np.zeros(size)
        for fault in faults:
            if fault.cause.node == f"{station.name}.wait":
                held += rng.exponential(fault.size * 240, size) * (ready >= fault.start) * (ready < fault.end)
        stay = np.rint(station.stay * rng.uniform(0.9, 1.1, size))
        start = _queued(design, station, machine, np.rint(ready + transit + held), stay)
        labels = {str(factor): _labels(design, station, factor, start) for factor in station.factors}
        visits[station.name] = Visits(machine, start, start + stay, start - ready, start - ready - held, labels)
        ready = start + stay
    return Flow(order, hard, visits, np.rint(ready + rng.uniform(30, 180, size)))


def _queued(design: Design, station: Station, machine: Ints, arrival: Floats, stay: Floats) -> Floats:
    """A machine takes one unit at a time. One that could not keep up that way is a conveyor, with no queue."""
    start = arrival.copy()
    for index in range(len(station.machines)):
        units = np.flatnonzero(machine == index)
        if stay[units].sum() < 0.6 * design.span:
            units = units[np.argsort(arrival[units], kind="stable")]
            work = np.cumsum(stay[units]) - stay[units]
            start[units] = np.maximum.accumulate(arrival[units] - work) + work
    return start


def _labels(design: Design, station: Station, factor: str, start: Floats) -> NDArray[np.str_]:
    rng = design.random("labels", station.name, factor)
    if factor == "lot":  # the next lot is opened before the last is used up
        lot = (start / design.span * (LOTS - 1) + rng.random(len(start))).astype(int)
        return np.asarray(np.take([lot_name(index) for index in range(LOTS)], lot, mode="clip"))
    shift = (start // (8 * HOUR)).astype(int)
    crews = rng.permuted(np.tile(np.arange(len(OPERATORS)), (shift.max() // 3 + 1, 1)), axis=1).reshape(-1, 2)
    return np.asarray(np.take(OPERATORS, crews[shift, rng.integers(2, size=len(start))]))


def lot_name(index: int) -> str:
    return f"LOT-{4100 + index}"
