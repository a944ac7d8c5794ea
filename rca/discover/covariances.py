"""What discovery keeps of a machine's series: small enough to pool with its siblings'."""

from dataclasses import dataclass

import numpy as np

from rca.model.arrays import Floats
from rca.model.series import MachineSeries
from rca.stats.lagged import lagged_products

SHORT_LAGS = 4
LONGEST_LAG = 128
COARSE = 16  # ticks in one of the coarse scale, which finds the lags beyond the longest
_MOST_TICKS = 45_000
_MOST_BENT = 64
_SAMPLE = 1_000
_WILD = 6.0  # times the jump that nine in ten stay below
_SETTING = 0.005  # of its ticks, the most at which a set point or a switch moves


@dataclass(frozen=True)
class LaggedCovariances:
    """Channels are the nodes and, where there are few enough, an odd and an even bend of each.

    All have passed one common whitening filter, which keeps the relations between them.
    """

    step: str
    machine: str | None
    nodes: tuple[str, ...]
    period: float
    coarse: bool
    ticks: Floats  # (nodes,) that have a value
    products: Floats  # (lags, channels, channels)
    recent: Floats  # (sample, SHORT_LAGS + 1, nodes): whitened values, and those just before them
    levels: Floats  # (sample, nodes): standardised values at the same ticks


def lagged_covariances(series: MachineSeries) -> list[LaggedCovariances]:
    values = remove_jumps(series.values)
    whole = values.shape[1] // COARSE * COARSE
    scales = [(values, False), (values[:, :whole].reshape(len(values), -1, COARSE).mean(axis=2), True)]
    return [
        _at_scale(series, v, coarse) for v, coarse in scales if len(v) > 1 and v.shape[1] >= (1000 if coarse else 60)
    ]


def remove_jumps(values: Floats) -> Floats:
    """Without the wild jumps of a glitch, a stop or a change of recipe, a few of which would outweigh all the rest.

    A jump that follows a recorded setting's is kept: it may be all that shows their link.
    """
    smooth, commanded, rough = values.copy(), np.zeros(values.shape[1] + SHORT_LAGS + 1, bool), {}
    for k, row in enumerate(values):
        ticks = np.flatnonzero(~np.isnan(row))
        jumps = np.diff(row[ticks])
        moves = jumps[jumps != 0]
        if len(moves) <= _SETTING * len(jumps):
            commanded[np.add.outer(ticks[1:][jumps != 0], np.arange(-1, SHORT_LAGS + 1))] = True
            continue
        some = moves[:: len(moves) // _SAMPLE + 1]
        wild, counts_up = np.abs(jumps) > _WILD * np.quantile(np.abs(some), 0.9), np.mean(some > 0) > 0.95
        if wild.any() or counts_up:
            rough[k] = ticks, wild, counts_up
    for k, (ticks, wild, counts_up) in rough.items():
        jumps = np.diff(values[k, ticks].astype(np.float64))
        jumps -= counts_up * jumps[~wild].mean()  # any two counters rise together
        smooth[k, ticks] = np.append(0, np.cumsum(jumps * (~wild | commanded[ticks[1:]])))
    # Squares must fit in a float32, whatever the sensor's unit.
    _, exponent = np.frexp(np.fmax.reduce(np.abs(smooth), axis=1, initial=0))
    return np.asarray(np.ldexp(smooth, -exponent[:, None]))


def _thinned(values: Floats) -> Floats:
    """Evenly spread stretches of a very long series, kept apart by gaps. More would not change a verdict."""
    length = 7 * LONGEST_LAG
    whole = values.shape[1] // length
    if values.shape[1] <= _MOST_TICKS + length:
        return values
    picked = np.linspace(0, whole - 1, _MOST_TICKS // length).astype(int)
    stretches = values[:, : whole * length].reshape(len(values), whole, length)[:, picked]
    stretches[:, :, 0] = np.nan
    return stretches.reshape(len(values), -1)


def _power(values: Floats) -> Floats:
    """Each row's mean square, over the values that it has."""
    missing = np.isnan(values)
    filled = np.where(missing, 0, values)
    power: Floats = np.einsum("ij,ij->i", filled, filled) / np.maximum(values.shape[1] - missing.sum(axis=1), 1)
    return power.astype(np.float32)


def _at_scale(series: MachineSeries, values: Floats, coarse: bool) -> LaggedCovariances:
    values = _thinned(values)
    ticks = (~np.isnan(values)).sum(axis=1)
    centred = values - (np.nansum(values, axis=1, dtype=np.float64) / np.maximum(ticks, 1)).astype(np.float32)[:, None]
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    levels = centred * (varies / np.sqrt(_power(centred) + 1e-30))[:, None]
    jumps = _power(np.diff(levels))
    memory = np.float32(np.clip(1 - np.median(jumps[varies]) / 2, 0, 0.95) if varies.any() else 0)
    bent = [np.tanh(levels), np.sqrt(1 + levels**2)] if len(levels) <= _MOST_BENT else []
    white = np.vstack([levels, *bent])
    for row in white:
        row[1:] -= memory * row[:-1]
    white[:, 0] = np.nan
    # Scaled by the jumps, which a shift in level leaves alone, so that siblings' gains agree.
    white *= np.tile(1 / np.sqrt(jumps + 1e-12), 1 + len(bent))[:, None]
    longest = int(np.clip(white.shape[1] // 35, 8, LONGEST_LAG // 2 if coarse else LONGEST_LAG))
    at = np.unique(np.linspace(SHORT_LAGS + 1, white.shape[1] - 1, _SAMPLE).astype(int))
    recent = white[: len(levels), at[:, None] - np.arange(SHORT_LAGS + 1)].transpose(1, 2, 0)
    period = series.period * (COARSE if coarse else 1)
    machine = series.machine
    products = lagged_products(white, longest)
    return LaggedCovariances(
        machine.step, machine.name, series.nodes, period, coarse, ticks * varies, products, recent, levels[:, at].T
    )
