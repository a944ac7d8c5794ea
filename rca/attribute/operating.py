"""Signals that keep to one curve as the load varies, as a pump's head, flow and power do.

Their quick moves hardly show such a curve, so it is fitted to their levels, and needs no link or direction.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rca.attribute.following import left_by
from rca.attribute.mechanism import Mechanism, features
from rca.model.arrays import Floats, Ints
from rca.model.panel import LEAST_NORMAL, Panel

_MOST_PARTNERS = 6
_SWINGS = 4  # from low to high or back; any two signals that only rose once go together


def off_their_curves(panel: Panel) -> Iterator[tuple[str, Floats]]:
    """For each varying signal that has a curve, what its closest partners leave of it."""
    usual = panel.values[:, panel.normal]
    rows = np.flatnonzero((~np.isnan(usual)).sum(axis=1) >= 4 * LEAST_NORMAL)
    rows = np.array([k for k in rows if _swings(usual[k]) >= _SWINGS], int)
    if len(rows) < 2:
        return
    z = (panel.values[rows] - np.nanmean(usual[rows], axis=1)[:, None]) / np.nanstd(usual[rows], axis=1)[:, None]
    filled = np.nan_to_num(z[:, panel.normal])
    closeness = np.abs(filled @ filled.T) / filled.shape[1] - 2 * np.eye(len(rows))
    for k, close in enumerate(closeness):
        node, partners = panel.signals[rows[k]].node, np.argsort(-close.round(4), kind="stable")[:-1][:_MOST_PARTNERS]
        ticks = np.flatnonzero(panel.normal & ~np.isnan(z[[k, *partners]]).any(axis=0))
        if node not in panel.states and close.max() ** 2 > 1 / 2 and len(ticks) >= 4 * LEAST_NORMAL:
            curves = [features(z[j].astype(np.float64), (), (), is_flexible=False) for j in partners]
            values = panel.values[rows[k]].astype(np.float64)
            left = left_by(Mechanism.of(values, curves, partial(_centred, ticks)), values, ticks)
            loads = z[partners]
            low, high = loads[:, ticks].min(axis=1)[:, None], loads[:, ticks].max(axis=1)[:, None]
            # Beyond the loads of normal running, the curve is not known.
            yield node, np.where(((loads < low) | (loads > high)).any(axis=0), np.nan, left)


def _centred(ticks: Ints, values: Floats) -> Floats:
    return np.asarray(values - values[ticks].mean())


def _swings(values: Floats) -> int:
    low, high = np.nanquantile(values, [0.2, 0.8])
    return int(np.count_nonzero(np.diff(values[(values <= low) | (values >= high)] >= high))) if low < high else 0
