"""Whether, when and by how much a series left its normal behaviour.

Its level, its innovations and their size are averaged over stretches of many lengths, and each stretch of the window
is compared with the normal stretches of the same length. That asks nothing of the noise's colour: slow wander widens
the normal range and lowers the degrees of freedom.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtr

from rca.model.arrays import Floats, Ints, Mask
from rca.model.panel import LEAST_NORMAL as LEAST_NORMAL
from rca.stats.changes import CHANGE_POINT_DROP
from rca.stats.linear import least_squares

_ORDER = 4
LEAD_IN = _ORDER + 1  # ticks after a gap in which no onset can be placed
_SHORTEST = 4
_MOST_STRETCHES = 512
_LENGTHS = 2  # in a row, each twice the last, must show a change
_NOTABLE = 3.0  # t; anything less is not worth a p-value
_DRIFT = 4.0  # a series with few degrees of freedom may be a random walk, which leaves its range
_TAILS = (2.0, 6.0)  # from the heaviest that has a variance, to about a normal tail at three standard deviations
_FURTHEST = 100.0  # times the record
_BLOCKS = 8  # of normal running
_QUICKER = 3.0
_SPIKE = 4.0  # standard deviations; a single wild reading counts as no more


@dataclass(frozen=True)
class Surprise:
    """Places are ticks. `p_value` allows for the search over this series. The onset is by `latest` for certain."""

    p_value: float
    kind: Literal["shift", "ramp", "spread"]
    start: int
    earliest: int
    latest: int
    end: int | None


@dataclass(frozen=True)
class _Scan:
    ticks: Ints
    values: Floats  # in the window, less the normal mean
    is_spread: bool
    length: int
    ends: Ints
    means: Floats
    scale: float
    p_values: Floats


def earlier(values: Floats, lag: int, stretch: Ints) -> Floats:
    """Each tick's value `lag` ticks before, within its stretch."""
    moved, kept = np.full(len(values), np.nan), max(len(values) - lag, 0)
    moved[lag:] = np.where(stretch[lag:] == stretch[:kept], values[:kept], np.nan)
    return moved


@dataclass(frozen=True)
class ARModel:
    """An autoregression: what a series' own past says of its next value, in normal running."""

    weights: Floats
    scale: float
    stretch: Ints

    @classmethod
    def of(cls, values: Floats, normal: Mask, stretch: Ints) -> "ARModel":
        centred = values - np.nanmean(values[normal], dtype=np.float64)
        lags = np.array([earlier(centred, lag, stretch) for lag in range(_ORDER + 1)])
        lags = lags[:, normal & ~np.isnan(lags).any(axis=0)]
        if lags.shape[1] < LEAST_NORMAL // 2:
            return cls(np.empty(0), float(np.nanstd(centred[normal])) or 1.0, stretch)
        weights = least_squares(lags[1:].T, lags[0])
        # A counter is perfectly predictable, and rounding is then no surprise.
        scale = max(np.std(lags[0] - weights @ lags[1:]), 1e-3 * np.nanstd(centred[normal]))
        return cls(weights, float(scale) or 1.0, stretch)

    def innovations(self, values: Floats, normal: Mask) -> Floats:
        """What is left of any series after this memory, in standard deviations of the one that it was fitted to."""
        left = values - sum(w * earlier(values, lag, self.stretch) for lag, w in enumerate(self.weights, 1))
        known = left[normal & ~np.isnan(left)]
        return np.asarray((left - (known.mean() if len(known) else np.nan)) / self.scale)


def surprise(values: Floats, normal: Mask, stretch: Ints, level: float) -> Surprise | None:
    """None where there is too little to compare. The onset is that of the first stretch with a p-value below `level`,
    or else of the most unusual one."""
    if np.count_nonzero(~np.isnan(values[normal])) < LEAST_NORMAL:
        return None
    values = values.astype(np.float64)
    innovations = np.clip(ARModel.of(values, normal, stretch).innovations(values, normal), -_SPIKE, _SPIKE)
    recent = np.sort(np.column_stack([earlier(values, lag, stretch) for lag in range(LEAD_IN)]))
    despiked = np.roll(np.where(np.isnan(recent[:, -1]), np.nan, recent[:, LEAD_IN // 2]), -(LEAD_IN // 2))
    channels = [
        # The median of a coarse sensor hardly ever moves, and then by a whole step. So it gets the readings' own noise.
        _scans(despiked, normal, False, float(np.ptp(np.nanquantile(values[normal], [0.025, 0.975]))) / 4),
        _scans(innovations, normal, False),
        _scans(np.sqrt(abs(innovations)), normal, True),
    ]
    scans = [scan for channel in channels for scan in channel]
    # A burst that normal running happened not to show stands out at short lengths only. A fault lasts.
    runs = [channel[k : k + _LENGTHS] for channel in channels for k in range(max(len(channel) - _LENGTHS, 0) + 1)]
    if not scans:
        return None
    least = min(max(scan.p_values.min() for scan in run) for run in runs if run)
    beyond = [(s, s.ends[s.p_values <= max(level / len(scans), least)]) for s in scans]
    beyond = [(scan, ends) for scan, ends in beyond if len(ends)]
    first, ends = min(beyond, key=lambda pair: (pair[0].ticks[pair[1][0] - 1], pair[0].length))
    start, earliest = _onset(first, int(ends[0]))
    over = max(int(scan.ticks[ends[-1] - 1]) for scan, ends in beyond)
    ended = least * len(scans) < level and len(values) - over > max(over - start, 4 * _SHORTEST)
    kind = _kind(values[start : over + 1] - np.nanmean(values[normal]), all(scan.is_spread for scan, _ in beyond))
    latest = int(first.ticks[ends[0] - 1])
    p_value = min(float(least) * len(scans), _left_for_good(values, normal), 1.0)
    return Surprise(p_value, kind, start, earliest, latest, over if ended else None)


def _left_for_good(values: Floats, normal: Mask) -> float:
    """The p-value of a level that holds far outside the whole of normal running. One burst or one step in a short
    normal leaves the scans few degrees of freedom, and they would doubt even a flow that fell by half.

    The medians of long blocks are compared with the furthest normal one, and with where a random walk might get to.
    """
    usual, window = (values[part & ~np.isnan(values)] for part in (normal, ~normal))
    if (blocks := len(window) * _BLOCKS // len(usual)) < 2:
        return 1.0
    before, now = (
        np.median(part[len(part) % count :].reshape(count, -1), axis=1) - np.median(usual)
        for part, count in ((usual, _BLOCKS), (window, min(blocks, _MOST_STRETCHES)))
    )
    walk = np.sqrt(np.mean(np.sort(np.diff(before) ** 2)[:-1]) * 2 * (blocks + _BLOCKS / 2))
    held = max(np.minimum(side * now[1:], side * now[:-1]).max() for side in (1, -1))
    scale = max(np.abs(before).max(), usual.std(), walk)
    return float(8 * stdtr(_BLOCKS - 2, -held / scale)) if scale else 1.0


def only_drifts(values: Floats, normal: Mask) -> bool:
    """Whether normal running is one slow movement, such as a warm-up, and the window is no quicker or rougher.
    That it levels off or turns is then no news."""
    usual, window = (values[part & ~np.isnan(values)].astype(np.float64) for part in (normal, ~normal))
    design, length = np.vander(np.linspace(-1, 1, len(usual)), 3), max(len(usual) // (2 * _BLOCKS), _SHORTEST)
    if len(window) < length or np.var(usual - design @ least_squares(design, usual)) >= np.var(usual) / 4:
        return False
    blocks = np.r_[usual[len(usual) % length :], window[: len(window) // length * length]].reshape(-1, length)
    count, levels, scatter = len(usual) // length, np.median(blocks, axis=1), np.abs(np.diff(blocks)).mean(axis=1)
    moves = [(np.abs(levels[lag:] - levels[:-lag]), count - lag) for lag in (1, 2, 4, 8) if lag < count]
    is_slow = all(move[first:].max() < _QUICKER * move[:first].max() for move, first in moves)
    return is_slow and bool(scatter[count:].max() <= 2 * np.median(scatter[:count]))


def excursion(values: Floats, normal: Mask) -> Surprise | None:
    """For a window of a few readings: how far two in a row went beyond anything that normal running shows.

    The chance of a new record is the window's share of the readings. Beyond the record it falls as a power, which is
    Hill's estimate from the furthest normal readings, and is no steeper than `_TAILS` allows.
    """
    known = ~np.isnan(values)
    ticks, usual = np.flatnonzero(known & ~normal), values[known & normal].astype(np.float64)
    if len(usual) < LEAST_NORMAL or len(ticks) < 2:
        return None
    now, before = values[ticks] - np.median(usual), usual - np.median(usual)
    side = np.sign(now[np.argmax(np.abs(now))])
    held, far = (np.minimum(v[1:], v[:-1]) for v in (side * now, side * before))
    if held.max() <= 0:
        return None
    far = np.sort(np.maximum(far, np.std(before)))[::-1][: max(len(far) // 30, 5)]
    power = np.clip(1 / (np.mean(np.log(far[:-1] / far[-1])) + 1e-9), *_TAILS) if far[-1] else _TAILS[0]
    beyond = min(held.max() / far[0], _FURTHEST) if far[0] else _FURTHEST
    as_far = np.count_nonzero(far >= held.max()) + 1 if beyond <= 1 else beyond**-power
    if as_far > len(far):
        return None
    inside = np.flatnonzero(side * now >= min(held.max(), np.abs(now).max() / 4))
    start, end = int(ticks[inside[0]]), int(ticks[inside[-1]])
    p_value = min(2 * as_far * len(held) / len(usual), 1.0)
    return Surprise(p_value, "shift", start, max(start - 1, 0), start, end if end < ticks[-1] else None)


def _means(values: Floats, length: int) -> tuple[Ints, Floats]:
    """Of stretches that overlap by three quarters; the last one ends with the series."""
    ends = np.arange(len(values), length - 1, -(length // 4))[::-1]
    sums = np.concatenate([[0], np.cumsum(values)])
    return ends, (sums[ends] - sums[ends - length]) / length


def _freedom(means: Floats) -> float:
    """Of their mean square, by Bartlett's formula."""
    recent = means[-4096:]
    covariances = np.fft.irfft(np.abs(np.fft.rfft(recent, 2 * len(recent))) ** 2)[: len(recent) // 4 + 1]
    covariances = covariances[np.minimum.accumulate(covariances) > 0]  # beyond the first zero they are noise
    return max(float(len(means) / (2 * np.sum((covariances / covariances[0]) ** 2) - 1)) - 1, 2.0)


def _tail(reference: Floats, free: float) -> tuple[float, float]:
    """The scale and the degrees of freedom of a t distribution that covers the upper tail of these means."""
    upper = reference[reference > 0] if reference.max() > 0 else reference
    power = max(np.mean(upper**2), np.mean(reference**2))
    kurtosis = np.mean(np.square(upper**2)) / np.mean(upper**2) ** 2 - 3
    # Rare states and coarse sensors show as a worst stretch that is further out than the others would suggest.
    worst = upper.max() / -ndtri(0.1 / len(reference))
    return float(max(np.sqrt(power), worst) * (1 + _DRIFT / free)), min(free, 2 + 6 / max(kurtosis, 1e-3))


def _scans(channel: Floats, normal: Mask, is_spread: bool, noise: float = 0.0) -> list[_Scan]:
    known = ~np.isnan(channel)
    usual, ticks = channel[known & normal], np.flatnonzero(known & ~normal)
    scans: list[_Scan] = []
    if len(usual) < LEAST_NORMAL // 2:
        return scans
    usual, window = usual - usual.mean(), channel[ticks] - usual.mean()
    length = max(_SHORTEST, min(len(window) // _MOST_STRETCHES, len(usual) // 32))
    while length <= min(len(window), len(usual) // 8):
        if (reference := _means(usual, length)[1])[-4096:].std() > 1e-9 * usual.std() > 0:
            free = _freedom(reference)
            ends, means = _means(window, length)
            (low, low_free), (high, high_free) = (_tail(side * reference, free) for side in (-1, 1))
            low, high = (max(side, noise / np.sqrt(length)) for side in (low, high))
            t = np.abs(means) / np.where(means > 0, high, low)
            far, p_values = t >= min(t.max(), _NOTABLE), np.full(len(t), np.inf)
            p_values[far] = 2 * stdtr(np.where(means > 0, high_free, low_free)[far], -t[far]) * len(ends)
            scale = max(low, high)
            scans.append(_Scan(ticks, window, is_spread, length, ends, means, scale, p_values))
        length *= 2
    return scans


def _onset(scan: _Scan, end: int) -> tuple[int, int]:
    """The likeliest start of the change that this stretch shows, and the earliest one that is plausible."""
    mean = scan.means[np.searchsorted(scan.ends, end)]
    evidence = np.cumsum(((scan.values[:end] - mean / 2) * mean / (scan.scale**2 * scan.length))[::-1])[::-1]
    start = int(np.argmax(evidence))
    earliest = int(np.argmax(evidence >= evidence[start] - CHANGE_POINT_DROP / 2))
    # A change that builds up slowly began before it could be seen.
    return int(scan.ticks[start]), int(scan.ticks[max(min(earliest, 5 * start - 4 * end), 0)])


def _kind(deviations: Floats, only_spread: bool) -> Literal["shift", "ramp", "spread"]:
    known = deviations[~np.isnan(deviations)]
    if only_spread or abs(known.mean()) < known.std() / 2:
        return "spread"
    thirds = [abs(part.mean()) for part in np.array_split(known, 3) if len(part)]
    return "ramp" if len(thirds) == 3 and thirds[0] < 0.8 * thirds[1] < 0.64 * thirds[2] else "shift"
