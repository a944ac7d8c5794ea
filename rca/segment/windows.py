"""Summaries of one tag over many windows. A value holds until the next reading, and is weighted by time."""

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.model.series import Readings
from rca.model.table import Summary
from rca.segment.gaps import sample

SUMMARIES: tuple[Summary, ...] = ("mean", "max", "min", "spread", "slope")
_AT_ONCE = 100_000  # readings, so that the passes over them stay in the processor's cache


def summarise(readings: Readings, start: Floats, end: Floats) -> dict[Summary, Floats]:
    """Mean, max, min, spread (standard deviation) and slope (least squares, per second) over each [start, end).

    A window that is mostly gap has NaN, and one with any gap has no slope. A window of no length has the value
    in force. A tag of text states has one summary, `value`: the state that was held longest.
    """
    if readings.levels:
        return {"value": _longest_state(readings, start, end)}
    result = {summary: np.full(len(start), np.nan) for summary in SUMMARIES}
    known = np.flatnonzero(end >= start)
    known = known[np.argsort(start[known], kind="stable")]
    stretches = np.split(known, np.searchsorted(start[known], readings.time[_AT_ONCE::_AT_ONCE]))
    for rows in filter(len, stretches):
        first, after = np.searchsorted(readings.time, [start[rows[0]], end[rows].max()], "right")
        inside = slice(max(first - 1, 0), after)
        own = Readings(readings.time[inside], readings.value[inside])
        if np.isfinite(own.value).any():
            for summary, values in zip(SUMMARIES, _summaries(own, start[rows], end[rows]), strict=True):
                result[summary][rows] = values
    return dict(result)


def _summaries(readings: Readings, start: Floats, end: Floats) -> tuple[Floats, ...]:
    # A gap on either side gives every window a first piece, and `reduceat` room to end.
    origin = min(readings.time[0], start[0]) - 1
    start, end = start - origin, end - origin
    time = np.concatenate([[0], readings.time - origin, [max(readings.time[-1] - origin, end.max()) + 1]])
    value = np.concatenate([[np.nan], readings.value, [np.nan]])
    good = np.isfinite(value)
    value[~good] = np.nan
    first = np.searchsorted(time, start, "right") - 1
    last = np.maximum(np.searchsorted(time, end, "left") - 1, first)

    centre = np.median(sample(value[good], 200))
    level = np.where(good, value - centre, 0)
    length = np.diff(time, append=time[-1])
    head = np.minimum(time[first + 1], end) - start
    tail = np.where(last > first, end - time[last], 0)
    between, has_between = _pairs(first + 1, last), last > first + 1

    def inner(pieces: Floats) -> Floats:
        return np.where(has_between, np.add.reduceat(pieces, between)[::2], 0)

    area, head_area, tail_area = level * length, level[first] * head, level[last] * tail
    width, middle = end - start, (start + end) / 2
    covered = inner(length * good) + head * good[first] + tail * good[last]
    inner_area = inner(area)
    squares = inner(area * level) + head_area * level[first] + tail_area * level[last]
    moment = inner(area * (time + length / 2)) - inner_area * middle
    moment += (head_area * (head - width) + tail_area * (width - tail)) / 2
    whole = _pairs(first, last + 1)
    high, low = np.fmax.reduceat(value, whole)[::2], np.fmin.reduceat(value, whole)[::2]

    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (inner_area + head_area + tail_area) / covered
        spread = np.sqrt(np.maximum(squares / covered - mean**2, 0))
        slope = 12 * moment / width**3
    flat = high == low  # exact, so that a constant does not vary by rounding
    mean, spread, slope = np.where(flat, high, mean + centre), np.where(flat, 0, spread), np.where(flat, 0, slope)
    slope[covered < width * (1 - 1e-6)] = np.nan
    usable = (covered >= width / 2) & ~np.isnan(high)
    return tuple(np.where(usable, values, np.nan) for values in (mean, high, low, spread, slope))


def _pairs(low: Ints, high: Ints) -> Ints:
    return np.column_stack([low, high]).ravel()


def _longest_state(readings: Readings, start: Floats, end: Floats) -> Floats:
    state, longest = np.full(len(start), np.nan), np.zeros(len(start))
    gap = np.isnan(readings.value)
    for code in np.unique(readings.value[~gap]):
        held = np.where(gap, np.nan, readings.value == code)
        changes = np.append(True, held[1:] != held[:-1])
        share = summarise(Readings(readings.time[changes], held[changes]), start, end)["mean"]
        longer = share > longest + 1e-9
        state[longer], longest[longer] = code, share[longer]
    return state
