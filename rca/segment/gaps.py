"""Finds the stretches in which a tag's last value says nothing: outages and frozen sensors."""

from dataclasses import replace

import numpy as np

from rca.model.arrays import Floats
from rca.model.series import Readings
from rca.store.gauges import sample

__all__ = ["OUTAGE", "sample", "thawed", "with_gaps"]

OUTAGE = 20  # times the tag's habit
FROZEN = 30  # equal readings in a row, at least


def with_gaps(readings: Readings) -> Readings:
    """The readings with a NaN at the start of each outage and each frozen stretch."""
    if len(readings.time) < 20:
        return readings
    value = readings.value if readings.levels else thawed(readings.value)
    time = readings.time
    pauses = np.diff(time)
    usual, habit = np.quantile(sample(pauses), [0.5, 0.95])
    silent = np.flatnonzero(pauses > OUTAGE * habit)
    polled = habit < 2 * usual and _noisy(value)
    if not polled and pauses[silent].sum() > 0.5 * (time[-1] - time[0]):
        return replace(readings, value=value)  # a setting that changes in bursts: silence is its habit
    after = np.append(silent + 1, len(time))
    starts = np.append(time[silent] + habit, time[-1] + (1 if polled else OUTAGE) * habit)
    return replace(readings, time=np.insert(time, after, starts), value=np.insert(value, after, np.nan))


def _noisy(value: Floats) -> bool:
    steps = np.diff(value[:2000])
    return bool(np.mean(steps[1:] * steps[:-1] < 0) > 0.2)


def thawed(value: Floats) -> Floats:
    """Blanks the repeats of a value in a tag that otherwise keeps moving.

    A run at the tag's lowest or highest value stays: that is a drive switched off or a valve wide open.
    """
    same = value[1:] == value[:-1]
    repeats = np.flatnonzero(same)
    if len(repeats) < FROZEN or not (repeats[FROZEN - 2 :] - repeats[: 2 - FROZEN] == FROZEN - 2).any():
        return value
    firsts = np.flatnonzero(np.append(True, ~same))
    lengths = np.diff(firsts, append=len(value))
    if len(firsts) < 100 or np.mean(lengths == 1) < 0.5:
        return value
    held = value[firsts]
    if not _noisy(held):  # a set point or a level that ramps and then holds
        return value
    frozen = lengths >= max(FROZEN, 10 * np.quantile(lengths, 0.98))
    frozen &= (held > np.nanmin(held)) & (held < np.nanmax(held))
    # Sensors stick at random, and the pauses between random events scatter by as much as their mean.
    if len(pauses := np.diff(firsts[frozen])) >= 15 and pauses.std() < 2 / 3 * pauses.mean():
        return value  # it holds still in each batch
    return np.where(np.repeat(frozen, lengths) & np.append(False, same), np.nan, value)
