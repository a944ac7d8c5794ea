"""Aligns a signal's curves, and makes a candidate of each part of its cycle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.model.result import CyclePart
from rca.model.table import Column, Cycle
from rca.segment.curves import Phases
from rca.stats.groups import group_medians
from rca.stats.linear import least_squares
from rca.stats.warping import warped

_MOST_WINDOWS, _IN_PHASE, _POINTS_IN_WINDOW = 32, 6, 2
_WARPED_POINTS, _MOST_LANDMARKS = 64, 6
_MISFIT = 0.003  # of the variation within stays; rigid alignment that leaves less needs no landmarks
_REPEAT = 0.98  # correlation with the part before, which then says all that this one would
_UNITS_OF_A_PRODUCT = 5
_AT_ONCE = 50_000  # values, so that the passes over them stay in the processor's cache


@dataclass(frozen=True)
class Curves:
    """A step's stays, over all its machines. `values` is (stays, points), and `stay` has each unit's, or -1."""

    values: Floats
    seconds: Floats
    stay: Ints

    @classmethod
    def pooled(cls, machines: Sequence[Floats], seconds: Floats, stay: Ints) -> "Curves":
        points = min(values.shape[1] for values in machines)
        shares = np.array(list(pairwise(np.linspace(0, 1, points + 1))))
        same = [
            v if v.shape[1] == points else _means(v, np.broadcast_to(shares, (len(v), points, 2))) for v in machines
        ]
        return cls(np.vstack(same), seconds, stay)


@dataclass(frozen=True)
class _Alignment:
    parts: tuple[CyclePart, ...]
    values: Floats  # (stays, parts)
    landmarks: Phases | None = None

    def misfit(self, product: Ints) -> float:
        """The share of the variation within stays that the products' common shapes leave."""
        known = ~np.isnan(self.values).any(axis=1)
        shapes = self.values[known] - self.values[known].mean(axis=1, keepdims=True)
        return (
            float(np.sum(_less_normal(shapes, product[known]) ** 2) / (np.sum(shapes**2) + 1e-300))
            if known.any()
            else 1.0
        )


def cycle(step: str, name: str, curves: Curves, phases: Phases | None, product: Ints) -> tuple[Cycle, list[Column]]:
    """`product` has a code for each unit. Each product has its own normal curve."""
    of_stay = np.zeros(len(curves.seconds), np.int64)
    of_stay[curves.stay[curves.stay >= 0]] = product[curves.stay >= 0]
    aligned = _by_phases(curves, phases) if phases else _without_phases(curves, of_stay)
    levels = _less_normal(aligned.values, of_stay)
    found = [*zip(aligned.parts, levels.T, strict=True)]
    found += [(part.model_copy(update={"kind": "shape"}), _shape(levels, k)) for k, part in enumerate(aligned.parts)]
    found += lengths(aligned.landmarks, curves.seconds) if aligned.landmarks else []
    columns = [Column.of(step, name, "signal", per_unit(v, curves.stay), "part", part=p) for p, v in _distinct(found)]
    return Cycle(aligned.parts, per_unit(aligned.values, curves.stay)), columns


def per_unit(values: Floats, stay: Ints) -> Floats:
    return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)], dtype=np.float32)[stay]


def lengths(phases: Phases, seconds: Floats) -> list[tuple[CyclePart, Floats]]:
    lasted = np.nan_to_num(np.diff(phases.bounds)[..., 0]) * seconds[:, None]
    return [
        (CyclePart(kind="length", start=0, end=1, usual_seconds=np.median(own), phase=name), own)
        for name, own in zip(phases.names, lasted.T, strict=True)
    ]


def _means(values: Floats, bounds: Floats) -> Floats:
    """(stays, windows): between `bounds` of (stays, windows, 2), in shares of the stay. NaN if it meets a gap."""
    if values.size > _AT_ONCE and (half := len(values) // 2):
        return np.vstack([_means(values[:half], bounds[:half]), _means(values[half:], bounds[half:])])
    points, gaps = values.shape[1], np.isnan(values)
    at = np.fmin(np.fmax(bounds, 0), 1).reshape(len(values), -1) * points
    whole = np.minimum(at.astype(int), points - 1)
    width, part = np.diff(at.reshape(bounds.shape))[..., 0], at - whole
    whole += points * np.arange(len(values))[:, None]

    def within(series: Floats) -> Floats:
        before = np.cumsum(series, axis=1, dtype=np.float64) - series
        reached = before.take(whole) + part * series.take(whole)
        return np.asarray(np.diff(reached.reshape(bounds.shape))[..., 0])

    is_whole = within(gaps) < 1e-6 if gaps.any() else True
    return within(np.where(gaps, 0, values)) / np.where((width > 0) & is_whole, width, np.nan)


def _by_phases(curves: Curves, phases: Phases) -> _Alignment:
    """A long phase gets as many windows as it would have had without the phases."""
    parts, bounds = [], []
    for name, (start, end) in zip(phases.names, phases.bounds.transpose(1, 2, 0), strict=True):
        share, usual = np.nanmedian(end - start), np.nanmedian((end - start) * curves.seconds)
        count = int(
            np.clip(share * curves.values.shape[1] // (2 * _POINTS_IN_WINDOW), 1, max(_IN_PHASE, share * _MOST_WINDOWS))
        )
        # The points on its bounds hold some of the next phase, and the more of it the shorter this one is.
        margin = np.minimum(1 / curves.values.shape[1], (end - start) / 4)
        start, end = start + margin, end - margin
        for low, high in pairwise(np.linspace(0, 1, count + 1)):
            parts.append(CyclePart(kind="level", start=low, end=high, usual_seconds=usual, phase=name))
            bounds.append([start + low * (end - start), start + high * (end - start)])
    return _Alignment(tuple(parts), _means(curves.values, np.array(bounds).transpose(2, 0, 1)))


def _without_phases(curves: Curves, product: Ints) -> _Alignment:
    """By the time from the start, by the share of the stay, or by the curve's own landmarks: whichever fits."""
    usual, count = float(np.median(curves.seconds)), min(curves.values.shape[1] // _POINTS_IN_WINDOW, _MOST_WINDOWS)
    shares = np.array(list(pairwise(np.linspace(0, 1, count + 1))))
    seconds = shares * np.quantile(curves.seconds, 0.1)

    def aligned(timed: bool, windows: Floats) -> _Alignment:
        parts = (CyclePart(kind="level", start=a, end=b, usual_seconds=usual, from_start=timed) for a, b in windows)
        bounds = windows / (curves.seconds if timed else np.ones(len(product)))[:, None, None]
        return _Alignment(tuple(parts), _means(curves.values, bounds))

    rigid = [aligned(True, seconds), aligned(False, shares)]
    misfits = [alignment.misfit(product) for alignment in rigid]
    best = rigid[int(misfits[1] < 0.9 * misfits[0])]
    varies = np.std(curves.seconds) > usual / _MOST_WINDOWS
    if varies and min(misfits) > _MISFIT and (landmarks := _landmarks(curves)):
        flexible = replace(_by_phases(curves, landmarks), landmarks=landmarks)
        return flexible if flexible.misfit(product) < 0.7 * min(misfits) else best
    return best


def _landmarks(curves: Curves) -> Phases | None:
    """The sharpest steps and corners of the most typical curve, found again in each of the others."""
    points = min(_WARPED_POINTS, curves.values.shape[1])
    shares = np.array(list(pairwise(np.linspace(0, 1, points + 1))))
    values = _means(curves.values, np.broadcast_to(shares, (len(curves.values), points, 2)))
    known = ~np.isnan(values).any(axis=1)
    if known.sum() < len(values) / 2:
        return None
    shapes = values[known] - (values[known].max(axis=1, keepdims=True) + values[known].min(axis=1, keepdims=True)) / 2
    shapes /= shapes.std() or 1
    typical = shapes[np.argmin(np.abs(shapes - np.median(shapes, axis=0)).sum(axis=1))]
    padded = np.pad(typical, 3, mode="reflect", reflect_type="odd")
    sharpness, marks = np.abs(padded[6:] + padded[:-6] - 2 * typical), list[int]()
    steps = np.abs(np.diff(typical, prepend=typical[0]))
    sharpness = np.maximum(sharpness / 2, steps + np.roll(steps, 1) / 2 + np.roll(steps, -1) / 2)
    least = max(3 * np.median(sharpness), sharpness.max() / 20)
    for point in np.argsort(-sharpness, kind="stable").tolist():
        if (
            sharpness[point] > least
            and len(marks) < _MOST_LANDMARKS
            and all(abs(point - m) > 3 for m in (0, points, *marks))
        ):
            marks.append(point)
    if not marks:
        return None
    marks.sort()
    path = warped(shapes, typical)
    edges = np.full((len(values), len(marks) + 2), np.nan)
    between = (path[:, marks] + path[:, np.array(marks) - 1] + 1) / 2 / points
    edges[known] = np.column_stack([np.zeros(len(path)), between, np.ones(len(path))])
    return Phases(
        tuple(f"stage {k + 1}" for k in range(len(marks) + 1)), np.stack([edges[:, :-1], edges[:, 1:]], axis=2)
    )


def _less_normal(values: Floats, product: Ints) -> Floats:
    """A product with too few stays for a curve of its own is compared with all of them."""
    product = np.where(np.bincount(product)[product] >= _UNITS_OF_A_PRODUCT, product + 1, 0)
    normal = group_medians(values, product, product.max() + 1)
    if not product.all():
        normal[:1] = group_medians(values, 0 * product, 1)
    return np.asarray(values - normal[product])


def _shape(levels: Floats, k: int) -> Floats:
    """The next window on either side may share in a dip, so the ones after those predict it."""
    beside = [at for at in (k - 2, k + 2) if 0 <= at < levels.shape[1]]
    others, known = np.nan_to_num(levels[:, beside]), ~np.isnan(levels[:, k])
    return np.asarray(levels[:, k] - others @ least_squares(others[known], levels[known, k]))


def _distinct(found: Sequence[tuple[CyclePart, Floats]]) -> Iterator[tuple[CyclePart, Floats]]:
    kept, count = np.empty((len(found), len(found[0][1]))), 0
    for part, values in found:
        centred = np.nan_to_num(values - np.nanmean(values)) if not np.isnan(values).all() else np.zeros(len(values))
        if (size := np.linalg.norm(centred)) > 0 and np.abs(kept[:count] @ centred).max(initial=0) < _REPEAT * size:
            kept[count], count = centred / size, count + 1
            yield part, values
