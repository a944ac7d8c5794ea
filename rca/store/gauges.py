"""Finds the numbers of a tag or column that are no measurements: codes for a gap, and readings in another unit."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from rca.model.arrays import Floats, Mask, spans
from rca.model.run import caution

# What loggers write for no reading: rows of nines, and the ends of a PLC's integers, also scaled to tenths.
_NINES = (999, 999.9, 999.99, 999.999, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 99999999)
_ENDS = (32767, 32768, 3276.7, 3276.8, 327.67, 327.68, 65535, 6553.5, 655.35, 2**31 - 1, 2**31, 2**32 - 1)
_CODES = np.array([-1, -99, -99.9, -99.99, -999.25, *(sign * code for code in _NINES + _ENDS for sign in (1, -1))])
_SINGLE = 1e-7  # a code may have passed through single precision
_HUGE = 1e30  # instruments write 9.9E37 or the largest float
_FEW_VALUES = 10  # up to here, numbers may be states or counts
_LONG_RUN = 20  # at the most that dropouts may take, a fifth of the readings, 20 in a row have a chance of 1e-14
_MOST_DROPOUTS = 0.2

# The later unit is `factor` times the earlier plus `offset`: prefixes, percent, inches, psi, minutes and Fahrenheit.
_FORTH = [*((factor, 0.0) for factor in (1e6, 1000, 100, 10, 25.4, 14.5038, 60)), (1.8, 32.0)]
_CONVERSIONS = [*_FORTH, *((1 / factor, -offset / factor) for factor, offset in _FORTH)]
_NEARBY, _FEWEST = 200, 8  # readings on each side of a change
_ADVICE = "If they are real as logged, give the range of real values under `valid`."


def without_missing(connection: DuckDBPyConnection, rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Blanks the numbers that the source of each row's `load` lists as `missing`."""
    query = "SELECT code, list(id) FROM (SELECT id, unnest(missing) AS code FROM loads WHERE active) GROUP BY code"
    for code, loads in connection.execute(query).fetchall():
        is_code = pl.col("load").is_in(loads) & ((pl.col(column) - code).abs() <= _SINGLE * abs(code))
        rows = rows.with_columns(pl.when(~is_code).then(column))
    return rows


def mended(
    name: str,
    values: Floats,
    valid: tuple[float, float] | None,
    notes: list[str],
    is_outcome: bool = False,
    time: Floats | None = None,
    matters: Callable[[Mask], bool] = lambda _: False,
) -> Floats:
    """`values` are in order of time. With a `valid` range nothing is guessed.

    `matters` tells whether the outcome differs in some rows. Zeros that it follows are the process's, not the gauge's.
    """
    if valid is not None:
        outside = (values < valid[0]) | (values > valid[1])
        if count := np.count_nonzero(outside):
            text = f"{count:,} values of {name} are outside its range, and count as gaps. The range is set by `valid`."
            notes.append(caution(text) if is_outcome or 2 * count > len(values) else text)
        return np.where(outside, np.nan, values) if count else values
    if np.count_nonzero(present := ~np.isnan(values)) < len(values) / 2 and _is_plain(values.compress(present)):
        return values  # a sparse column is judged on a fraction of its length
    gaps = dict(_coded(values))
    if gaps:
        values = np.where(np.any(list(gaps.values()), axis=0), np.nan, values)
    for _ in range(4):  # a file in another unit makes two changes
        if not (change := _change_of_unit(values)):
            break
        at, factor, offset = change
        values = np.concatenate([values[:at], np.where(values[at:] == 0, 0, (values[at:] - offset) / factor)])
        how = "between °C and °F" if offset else f"by a factor of {max(factor, 1 / factor):,.7g}"
        notes.append(
            caution(
                f"{name} jumps {how} in level and in scatter, as when its unit changes. Its last "
                f"{len(values) - at:,} values are converted to the earlier unit. {_ADVICE}"
            )
        )
    if (zeros := _zeros(values)) is not None:
        dropouts, is_plain = _dropouts(zeros, time, is_outcome)
        if dropouts.any() and not matters(dropouts):
            gaps["0"], values = dropouts, np.where(dropouts, np.nan, values)
        if not is_plain and (kept := np.count_nonzero(zeros & ~dropouts)):
            text = f"{name} is 0 in {kept:,} values, far from its others, and these are taken as real. "
            notes.append(caution(text + "If its gauge was out, set `missing: [0]` on the source or a `valid` range."))
    if gaps:
        counts = {code: np.count_nonzero(rows) for code, rows in gaps.items()}
        found = " and ".join(f"{code} ({f'{n:,} times' if n > 1 else 'once'})" for code, n in counts.items())
        notes.append(caution(f"{name} holds {found}, far from its other values. These count as gaps. {_ADVICE}"))
    return values


def _is_plain(values: Floats) -> bool:
    return not any(_coded(values)) and not _change_of_unit(values) and _zeros(values) is None


def sample(values: NDArray[Any], size: int = 2000) -> NDArray[Any]:
    """Evenly spaced values: enough for a quantile."""
    return values[:: (len(values) // size) | 1]


def _within(values: Floats, middle: float, margin: float) -> Mask:
    return (values >= np.float64(middle - margin)) & (values <= np.float64(middle + margin))


def _coded(values: Floats) -> Iterator[tuple[str, Mask]]:
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    found = {}
    for code in _CODES[np.abs(_CODES - np.clip(_CODES, low, high)) <= _SINGLE * np.abs(_CODES)]:
        if (rows := _within(values, code, _SINGLE * abs(code))).any():
            found[float(values[rows.argmax()])] = rows
    if max(-low, high) >= _HUGE:
        rows = np.abs(values) >= _HUGE
        found[float(values[rows.argmax()])] = rows
    rest = ~reduce(or_, found.values(), np.isnan(values))
    for code, rows in found.items():
        if _is_apart(code, rows, values, rest):
            yield f"{code:.7g}", rows


def _is_apart(code: float, rows: Mask, values: Floats, rest: Mask) -> bool:
    """Whether the half of the way from the `rest` of the values to the code that is nearer to it is all but empty."""
    count, others = np.count_nonzero(rows), np.count_nonzero(rest)
    some = values[sample(np.flatnonzero(rest))]
    if len(some) < _FEW_VALUES or not some.any():
        return False
    low, middle, high = np.quantile(some, [0.1, 0.5, 0.9])
    distance = abs(code - middle)
    if len(np.unique(some)) <= _FEW_VALUES:  # a code must then dwarf every state or setting
        return bool(abs(code) > 1 and distance > 4 * np.abs(some).max() and count < others)
    # From the median to a decile is 1.28 standard deviations. Real values are often 0 or -1, so those need five.
    if abs(code) <= 1 and distance <= 4 * (middle - low if code < middle else high - middle):
        return False
    near = np.count_nonzero(rest & (np.abs(values - code) < distance / 2))
    return bool(near < count and near <= 0.02 * others)


def _zeros(values: Floats) -> Mask | None:
    """The zeros, if they lie apart. A historian that interpolates leaves some of them a hair off."""
    if not (zeros := values == 0).any():
        return None
    if ((sizes := np.abs(sample(values))) > 0).any():
        zeros = _within(values, 0, 1e-6 * np.median(sizes[sizes > 0]))
    return zeros if _is_apart(0, zeros, values, ~zeros & ~np.isnan(values)) else None


def _dropouts(zeros: Mask, time: Floats | None, is_outcome: bool) -> tuple[Mask, bool]:
    """The zeros that are gaps, and whether the others are plainly real.

    A gauge drops out briefly and at random. A drive stays off for a while, or rests once in each cycle.
    """
    first, last = spans(zeros).T
    lengths = last - first
    if time is not None:  # in a log of changes, one zero may last for hours
        lengths = np.maximum(lengths, (time[last.clip(max=len(time) - 1)] - time[first]) / np.median(np.diff(time)))
    if is_outcome:
        return zeros & (len(first) > 2 or lengths.max() <= _LONG_RUN), False
    pauses = np.diff(first)
    # Pauses between random events scatter by as much as their mean.
    is_regular = len(pauses) >= _FEW_VALUES and pauses.std() < pauses.mean() / 3
    brief = np.zeros(len(zeros), bool)
    brief[zeros] = np.repeat(lengths <= _LONG_RUN, last - first)
    is_erratic = bool(np.median(lengths) <= 2 and not is_regular)
    # Dropouts of every middling length show that the long ones are the gauge's too.
    is_lasting = np.count_nonzero((lengths > _LONG_RUN / 4) & (lengths <= _LONG_RUN)) > 2
    dropouts = (zeros if is_lasting else brief) & (is_erratic and brief.mean() <= _MOST_DROPOUTS)
    return dropouts, time is None or not is_erratic


def _likeliest_step(series: Floats) -> int:
    """By the cumulative sum. A long series is summed in blocks, well within which `_NEARBY` then finds the step."""
    block = 1 if len(series) < 100_000 else _NEARBY // 10
    firsts = np.arange(0, len(series), block)
    blocks = series if block == 1 else np.add.reduceat(series, firsts, dtype=float)
    sums = np.cumsum(blocks, dtype=float)[:-1] - firsts[1:] * series.mean(dtype=float)
    return int(firsts[1 + np.abs(sums).argmax()])


def _change_of_unit(values: Floats) -> tuple[int, float, float] | None:
    """The row from which the values are in another unit, and that unit's factor and offset.

    A real step moves the level by any amount and leaves the scatter as it was. A change of unit moves both by one of
    a few exact factors, from one reading to the next.
    """
    some = np.abs(np.append(sample(values), values[-_FEWEST:]))
    some = some[some > 0]
    if len(some) < 2 * _FEWEST or some.max() < 1.5 * some.min():
        return None
    size = np.log(some)
    split = _likeliest_step(size)
    # Most series are ruled out on the sample: the least factor, that of Fahrenheit, is 0.6 on this scale.
    if abs(size[:split][-_FEWEST:].mean() - size[split:][:_FEWEST].mean()) < 0.3 and np.ptp(size) < 2:
        return None
    rows = np.flatnonzero((values > 0) | (values < 0))
    size = values[rows]
    np.log(np.abs(size, out=size), out=size)
    split = _likeliest_step(size)
    # Beside a short stretch, noise moves that split. One about the middle of the two levels is exact.
    first, last = max(split - _NEARBY, 0), split + _NEARBY
    nearby = size[first:last] - np.mean(np.quantile(size[first:last], [0.02, 0.98]))
    nearby *= np.sign(size[:split].mean() - size[split:].mean())
    split = first + int(np.cumsum(nearby).argmax()) + 1
    before, after = values[rows[max(split - _NEARBY, 0) : split]], values[rows[split : split + _NEARBY]]
    if min(len(before), len(after)) < _FEWEST:
        return None
    usual, later = (np.quantile(side, [0.1, 0.5, 0.9]) for side in (before, after))
    width = usual[2] - usual[0]
    for factor, offset in _CONVERSIONS:
        found, next_value = (later - offset) / factor, (after[0] - offset) / factor
        shift, widening = abs(found[1] - usual[1]), (found[2] - found[0]) / width if width else 0.0
        # Only a narrow signal pins a small factor down. Nothing real grows a thousandfold and keeps its shape.
        scale, level = round(max(factor, 1 / factor)), abs(usual[1])
        room = max(width, level / 10) if scale >= 1000 else width * (width < level / (2 if scale == 100 else 5))
        slack = 1.5 if offset else 3  # so that a step with the scatter unchanged never fits
        if shift < room and 1 / slack < widening < slack and abs(next_value - before[-1]) < 3 * room:
            return int(rows[split]), factor, offset
    return None
