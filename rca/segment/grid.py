"""Puts a machine's signals on one regular grid."""

from collections.abc import Mapping

import numpy as np

from rca.model.series import Machine, MachineSeries, Readings
from rca.segment.gaps import sample, with_gaps

MAX_TICKS = 1_000_000


def thinned(readings: Readings, held: Readings) -> Readings:
    """No more of a tag than a grid would keep, at whole multiples of a period so that tags stay in step.

    `held` is the tag with its gaps marked.
    """
    if len(readings.time) <= MAX_TICKS:
        return readings
    usual = float(np.median(sample(readings.time[1:]) - sample(readings.time[:-1])))
    first, last = readings.time[1], readings.time[-1]
    period = usual * np.ceil((last - first) / usual / MAX_TICKS)
    time = period * np.arange(np.ceil(first / period), last / period)
    return Readings(time, held.value[np.searchsorted(held.time, time, side="right") - 1], readings.levels)


def grid(machine: Machine, ambient: Mapping[str, str], readings: Mapping[str, Readings]) -> MachineSeries:
    """Each tick takes the value in force half a period later, so that jitter in the time stamps shifts nothing.

    Tags with no readings, and text tags of more than two states, are not nodes.
    """

    def numeric(tags: Mapping[str, str]) -> dict[str, Readings]:
        found = {node: readings[tag] for node, tag in tags.items() if tag in readings}
        return {node: r for node, r in found.items() if len(r.time) and len(r.levels) <= 2}

    own = numeric({f"{machine.step}.{signal}": tag for signal, tag in machine.tags.items()})
    series = own | numeric(ambient)
    clocks = [r.time for r in (own or series).values() if len(r.time) > 1]
    if not clocks:
        return MachineSeries(machine, tuple(series), 0.0, 1.0, np.empty((len(series), 0), np.float32))
    most = max(map(len, clocks))
    period = float(np.median([np.median(sample(np.diff(time))) for time in clocks if len(time) >= most / 20]))
    start = float(min(max(time[0], time[1] - period) for time in clocks))  # a value carried in may be very old
    span = max(time[-1] for time in clocks) - start
    period *= max(1, int(np.ceil(span / period / MAX_TICKS)))
    ticks = round(span / period) + 1
    values = np.empty((len(series), ticks), np.float32)
    for row, logged in zip(values, series.values(), strict=True):
        held = with_gaps(logged)
        first_tick = np.clip(np.floor((held.time - start) / period + 0.5), 0, ticks).astype(np.intp)
        row[:] = np.repeat(np.append(np.nan, held.value), np.diff(first_tick, prepend=0, append=ticks))
    return MachineSeries(machine, tuple(series), start, period, values)
