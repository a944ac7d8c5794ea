"""Summaries of one tag over many windows. A value holds until the next reading, and is weighted by time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.model.series import Readings
from rca.model.table import Summary
from rca.segment.gaps import sample

SUMMARIES: tuple[Summary, ...] = ("mean", "max", "min", "spread", "slope")
_AT_ONCE = 100_000  # readings, so that the passes over them stay in the processor's cache
_MOST_TAGS = 16  # whose summaries are held in double precision at once


def summarise(readings: Readings, start: Floats, end: Floats) -> dict[Summary, Floats]:
    """Mean, max, min, spread (standard deviation) and slope (least squares, per second) over each [start, end).

    A window that is mostly gap has NaN, and one with any gap has no slope. A window of no length has the value
    in force. A tag of text states has one summary, `value`: the state that was held longest.
    """
    return next(summarise_each([readings], start, end))


def summarise_each(logs: Sequence[Readings], start: Floats, end: Floats) -> Iterator[dict[Summary, Floats]]:
    """Neighbours that were polled together share the search for each window's readings."""
    together: list[Readings] = []
    for log in logs:
        if together and (log.levels or len(together) == _MOST_TAGS or not np.array_equal(log.time, together[0].time)):
            yield from _on_one_clock(together, start, end)
            together = []
        if log.levels:
            yield {"value": _longest_state(log, start, end)}
        else:
            together.append(log)
    yield from _on_one_clock(together, start, end) if together else ()


def _on_one_clock(logs: Sequence[Readings], start: Floats, end: Floats) -> list[dict[Summary, Floats]]:
    time, results = logs[0].time, [{summary: np.full(len(start), np.nan) for summary in SUMMARIES} for _ in logs]
    known = np.flatnonzero(end >= start)
    known = known[np.argsort(start[known], kind="stable")]
    for rows in filter(len, np.split(known, np.searchsorted(start[known], time[_AT_ONCE::_AT_ONCE]))):
        first, after = np.searchsorted(time, [start[rows[0]], end[rows].max()], "right")
        if after:
            inside = slice(max(first - 1, 0), after)
            summaries = _summariser(time[inside], start[rows], end[rows])
            for log, result in zip(logs, results, strict=True):
                for summary, values in zip(SUMMARIES, summaries(log.value[inside]), strict=False):
                    result[summary][rows] = values
    return results


def _summariser(time: Floats, start: Floats, end: Floats) -> Callable[[Floats], tuple[Floats, ...]]:
    """From the values at these times to their summaries, or to none if all are gaps."""
    # A gap on either side gives every window a first piece, and `reduceat` room to end.
    origin = min(time[0], start[0]) - 1
    start, end = start - origin, end - origin
    time = np.concatenate([[0], time - origin, [max(time[-1] - origin, end.max()) + 1]])
    first = np.searchsorted(time, start, "right") - 1
    last = np.maximum(np.searchsorted(time, end, "left") - 1, first)
    length = np.diff(time, append=time[-1])
    head = np.minimum(time[first + 1], end) - start
    tail = np.where(last > first, end - time[last], 0)
    between, has_between, whole = _pairs(first + 1, last), last > first + 1, _pairs(first, last + 1)
    width, middle, halfway = end - start, (start + end) / 2, time + length / 2
    cube = width**3

    def inner(pieces: Floats) -> Floats:
        return np.where(has_between, np.add.reduceat(pieces, between)[::2], 0)

    def summaries(value: Floats) -> tuple[Floats, ...]:
        value = np.concatenate([[np.nan], value, [np.nan]])
        if not (good := np.isfinite(value)).any():
            return ()
        gaps = np.flatnonzero(~good)
        centre = np.median(value[sample(np.flatnonzero(good), 200)])
        level = value - centre
        value[gaps], level[gaps] = np.nan, 0
        area, head_area, tail_area = level * length, level[first] * head, level[last] * tail
        covered = inner(length * good) + head * good[first] + tail * good[last]
        inner_area = inner(area)
        squares = inner(area * level) + head_area * level[first] + tail_area * level[last]
        moment = inner(area * halfway) - inner_area * middle
        moment += (head_area * (head - width) + tail_area * (width - tail)) / 2
        high, low = np.fmax.reduceat(value, whole)[::2], np.fmin.reduceat(value, whole)[::2]

        with np.errstate(invalid="ignore", divide="ignore"):
            mean = (inner_area + head_area + tail_area) / covered
            spread = np.sqrt(np.maximum(squares / covered - mean**2, 0))
            slope = 12 * moment / cube
        flat = high == low  # exact, so that a constant does not vary by rounding
        mean, spread, slope = np.where(flat, high, mean + centre), np.where(flat, 0, spread), np.where(flat, 0, slope)
        slope[covered < width * (1 - 1e-6)] = np.nan
        usable = (covered >= width / 2) & ~np.isnan(high)
        return tuple(np.where(usable, values, np.nan) for values in (mean, high, low, spread, slope))

    return summaries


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
