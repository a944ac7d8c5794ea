"""From the plant's clocks to UTC, through the hour that autumn repeats and the one that spring skips."""

from typing import Literal

import numpy as np
import polars as pl

from rca.model.arrays import Floats, Ints

_HALF_HOUR = 1800e6


def in_utc(parsed: pl.DataFrame, zone: str, ambiguous: Literal["earliest", "latest"]) -> pl.Series:
    """Null for a time that the clocks skipped."""
    as_utc = parsed["time"].dt.replace_time_zone("UTC")
    if zone == "UTC" or parsed["is_utc"].all():
        return as_utc
    local = parsed["time"].dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null")
    return as_utc.zip_with(parsed["is_utc"].fill_null(False), local.dt.convert_time_zone("UTC"))


def passes(time: pl.Series, groups: list[pl.Series], newest_first: bool, once_each: bool) -> Floats:
    """For times in a repeated hour, in file order: 0 for its first pass, 1 for its second, NaN where unclear.

    The clocks went back where the file's times do, in the whole file or within one of `groups`. With `once_each`, a
    group logs a time only once, so a time that it repeats belongs to the second pass.
    """
    frame = time.to_frame("time").with_row_index("row").with_columns(night=pl.col("time").dt.date())
    micros = time.to_physical().to_numpy()
    result = np.full(len(time), np.nan)
    for group in [pl.Series([0] * len(time)), *groups]:
        for rows in frame.with_columns(group=group).drop_nulls("time").group_by("night", "group").agg("row")["row"]:
            order = rows.to_numpy()[:: -1 if newest_first else 1]
            found = _split(micros[order], once_each and any(group is own for own in groups))
            result[order] = np.where(np.isnan(result[order]), found, result[order])
    return result


def stay_passes(start: list[pl.Series], end: list[pl.Series], first: Floats, last: Floats) -> tuple[Floats, Floats]:
    """Completes the passes of a stay's `first` and `last` time, so that the stay is as short as can be.

    `start` and `end` each hold the time as read in the first pass, and in the second.
    """
    starts, ends = (np.array([time.to_physical().to_numpy() for time in times], float) for times in (start, end))
    spans_change = (ends[0] < starts[0]) & (ends[1] > ends[0])
    first, last = np.where(spans_change, 0, first), np.where(spans_change, 1, last)
    can_tell = np.isnan(first) & ~np.isnan(last + ends[0])
    first = np.where(can_tell, starts[1] <= np.where(last == 1, ends[1], ends[0]), first)
    can_tell = np.isnan(last) & ~np.isnan(first + starts[0])
    return first, np.where(can_tell, ends[0] < np.where(first == 1, starts[1], starts[0]), last)


def _split(time: Ints, once_each: bool) -> Floats:
    steps = np.diff(time)
    back = np.flatnonzero(steps < 0)
    leaps = np.flatnonzero(steps < -_HALF_HOUR)
    if once_each and not len(back) and len(time) % 2 == 0 and (time[::2] == time[1::2]).all():
        return np.arange(len(time)) % 2.0
    if len(leaps) == 1 and (len(back) == 1 or not (steps > _HALF_HOUR).any()):
        return np.where(np.arange(len(time)) > leaps[0], 1.0, 0.0)
    if len(back) == 1 and (once_each or steps[back[0]] < -_HALF_HOUR / 3):
        return np.where(np.arange(len(time)) > back[0], 1.0, 0.0)
    return np.full(len(time), np.nan)
