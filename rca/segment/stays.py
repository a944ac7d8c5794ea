"""Each unit's stay at each step, and the columns that follow from it: the machine and the wait."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np
import polars as pl

from rca.model.arrays import Floats
from rca.model.plant import Plant, Step
from rca.model.table import Column, Stays
from rca.segment.series import labels, numbers
from rca.segment.visits import PREVIOUS_END


def stays_at(step: Step, machine: pl.Series, there: pl.Series, start: Floats, end: Floats) -> Stays:
    """Machines are those of the data. Where it names none, the step is the machine."""
    codes, names = labels(machine)
    if names:
        return Stays(names, np.nan_to_num(codes, nan=-1).astype(np.int32), start, end)
    only = step.machines[0] if len(step.machines) == 1 else None
    return Stays((only,), there.to_numpy().astype(np.int32) - 1, start, end)


def routed(step: Step, visits: pl.DataFrame, machine: pl.Series | None) -> Stays:
    """`visits` is aligned with the unit table. `machine` is the step's own machine column, where it names one."""
    machine = visits["machine"] if machine is None else machine
    return stays_at(step, machine, visits["step"].is_not_null(), numbers(visits["start"]), numbers(visits["end"]))


@lru_cache(1)
def _unknown(size: int) -> Floats:
    """Steps share these times: for a million units, each copy in a stored analysis is 8 MB."""
    return np.broadcast_to(np.nan, size)


def unrouted(step: Step, machine: pl.Series | None, time: Floats | None, size: int) -> Stays:
    """A step that the route does not record. Given a `time`, its signals are read at that time less its delay."""
    at = _unknown(size) if time is None else time - step.delay.total_seconds() if step.delay else time
    machine = pl.Series(dtype=pl.String) if machine is None else machine
    return stays_at(step, machine, pl.repeat(True, size, eager=True), at, at)


def stay_columns(plant: Plant, stays: Mapping[str, Stays], visits: Mapping[str, pl.DataFrame]) -> Iterator[Column]:
    released: dict[str, Floats] = {}  # when each unit last left this step or one before it
    for step, stay in stays.items():
        if len(stay.machines) > 1:
            codes = np.where(stay.machine < 0, np.nan, stay.machine)
            yield Column.of(step, "machine", "machine", codes, levels=tuple(map(str, stay.machines)))
        earlier = [released[before] for before in plant.before(step) if before in released]
        if earlier and step in visits:
            # From the unit's last visit anywhere, so that time spent in rework is not taken for waiting.
            ready = np.fmax.reduce([*earlier, numbers(visits[step][PREVIOUS_END])])
            yield Column.of(step, "wait", "wait", np.maximum(stay.start - ready, 0))
        if ends := [*earlier, *([stay.end] if step in visits else [])]:
            released[step] = np.fmax.reduce(ends)
