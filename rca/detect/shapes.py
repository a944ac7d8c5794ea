"""The shapes in which a candidate may act, and how many independent tests they amount to."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import ndtr

from rca.model.arrays import Floats

RANK_EDGES = np.arange(-3, 3.01, 0.25)  # normal scores that bound a value's bins
TIME_BINS = 24
_TYPICAL_THRESHOLD = 4.5

Form = Literal["level", "above", "below", "outside", "within", "since", "ramp", "during", "jointly"]


@dataclass(frozen=True, eq=False)
class Shapes:
    """Doses over bins. Every test is one-sided: more regressor, more harm.

    `cost` is the log of how many times smaller a shape's share of the error budget is than the whole set's.
    """

    regressors: Floats  # (bins, shapes)
    forms: tuple[Form, ...]
    cost: Floats
    tests: float


def _tests(regressors: Floats, share: Floats) -> float:
    """Shapes that resemble each other count as less than one test each: Hunter and Worsley's bound on the chance
    that any exceeds the threshold, along the tree that joins each shape to its nearest earlier one."""
    centred = (regressors - share @ regressors) * np.sqrt(share)[:, None]
    centred /= np.linalg.norm(centred, axis=0)
    nearest = np.tril(centred.T @ centred + 1, -1).max(axis=1)[1:] - 1
    return float(1 + np.minimum(np.arccos(nearest.clip(-1, 1)) * _TYPICAL_THRESHOLD / np.sqrt(2 * np.pi), 1).sum())


def shapes_of(share: Floats, *sets: tuple[Form, float, list[Floats]]) -> Shapes:
    tests = [_tests(np.array(regressors, float).T, share) for _, _, regressors in sets]
    cost = [
        np.full(len(regressors), np.log(count / part)) for (_, part, regressors), count in zip(sets, tests, strict=True)
    ]
    forms = tuple(form for form, _, regressors in sets for _ in regressors)
    return Shapes(
        np.array([d for _, _, regressors in sets for d in regressors], float).T, forms, np.concatenate(cost), sum(tests)
    )


LEVEL = Shapes(np.ones((1, 1)), ("level",), np.zeros(1), 1.0)


@cache
def value_shapes(only_rising: bool = False) -> Shapes:
    """Harm past a limit: from a straight line, through hinges further and further out, to the tail alone.

    A band, such as a speed at which something resonates, is rare and gets little of the budget.
    """
    z = np.append(RANK_EDGES - 0.125, RANK_EDGES[-1] + 0.25)
    share = np.diff(ndtr(np.concatenate([[-np.inf], RANK_EDGES, [np.inf]])))

    def past(x: Floats, knots: Floats) -> list[Floats]:
        return [np.maximum(x - knot, 0) for knot in knots]

    def centred(regressors: list[Floats]) -> list[Floats]:
        """One that most units get would otherwise be, on one machine, a test of the machine itself."""
        return [regressor - (share @ regressor) * (share @ (regressor > 0) > 0.55) for regressor in regressors]

    knots = np.array([-3.2, -1, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5])
    rising = centred(past(z, knots) + [np.clip(z - knot, 0, 0.5) for knot in (1.5, 1, 0.5, 0)])
    if only_rising:
        return shapes_of(share, ("above", 1.0, rising))
    falling = [regressor[::-1] for regressor in rising]
    bands = [1.0 * (np.abs(z - middle) < width / 2) for width in (1, 0.5) for middle in np.arange(-1, 1.01, width / 2)]
    outside = centred(past(np.abs(z), knots[3::2]))
    return shapes_of(
        share, ("above", 0.42, rising), ("below", 0.42, falling), ("outside", 0.14, outside), ("within", 0.02, bands)
    )


def timing(form: Form, at: Floats, start: float, end: float) -> Floats:
    """0 before `start`; then 1 for good, rising to 1 at `end`, or 1 until `end`."""
    if form == "ramp":
        return np.clip((at - start) / (end - start), 0, 1)
    return ((at >= start) & ((at < end) | (form == "since"))).astype(float)


@cache
def time_shapes() -> Shapes:
    at, last = np.arange(TIME_BINS) + 0.5, TIME_BINS
    return shapes_of(
        np.full(last, 1 / last),
        ("since", 0.5, [timing("since", at, a, last) for a in range(1, last)]),
        ("ramp", 0.15, [timing("ramp", at, a, b) for a in range(0, last, 3) for b in range(a + 6, last + 1, 6)]),
        ("during", 0.35, [timing("during", at, a, b) for a in range(last) for b in range(a + 1, last)]),
    )
