"""Which of two variables causes the other, from the shape of their noise."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rca.discover.independence import Dependence, features, hsic
from rca.model.arrays import Floats
from rca.model.errors import DataError
from rca.stats.basis import normal_scores, ranks, spline, standardised
from rca.stats.entropy import entropy
from rca.stats.linear import least_squares

_FEWEST_POINTS = 20
_REJECTED, _ACCEPTED = 0.002, 0.05


@dataclass(frozen=True)
class Direction:
    """`score` is above 0 where x looks like the cause, and beyond ±1 only where a noise model fits one way alone.

    `p_forward` tests whether y is a function of x plus independent noise, and `p_backward` the reverse.
    """

    score: float
    verdict: Literal["x->y", "y->x", "undecided"]
    p_forward: float
    p_backward: float
    reason: str


@dataclass(frozen=True)
class _Fit:
    """One direction's evidence. Each `cost` is lower for the better direction."""

    additive: Dependence
    scaled: Dependence
    costs: Floats


def anm(x: ArrayLike, y: ArrayLike) -> Direction:
    """Fits effect = f(cause) + g(cause) * noise both ways, and tests each noise for independence of its cause.

    With constant g this is the additive noise model of Hoyer and others (2008), which covers linear links with
    non-Gaussian noise. Where it holds both ways, as for linear Gaussian pairs, nothing can decide. Three scores
    vote: independence and entropy with a varying g, and the likelihood on normal scores. A verdict needs a noise
    model that fits one way only and the majority, or else all three votes. Points are taken as independent, and
    the pair as having no common cause. Points with a missing or infinite value are left out.
    """
    first, second = _paired(x, y)
    if min(len(np.unique(first)), len(np.unique(second))) < 3:
        return Direction(0.0, "undecided", 1.0, 1.0, "One of the two takes fewer than three values.")
    first, second = standardised(first), standardised(second)
    if abs(first @ second) / len(first) > 1 - 1e-12:
        return Direction(0.0, "undecided", 1.0, 1.0, "One is a multiple of the other, with no noise to tell them by.")
    shapes, scores = (features(first), features(second)), (normal_scores(first), normal_scores(second))
    forward, backward = _fit(first, second, shapes[0], *scores), _fit(second, first, shapes[1], *scores[::-1])
    p_values = forward.additive.p_value, backward.additive.p_value
    votes = backward.costs - forward.costs
    # The two likelihoods say much the same, so independence weighs as much as both.
    score = float(np.average(np.sign(votes) + np.tanh(votes), weights=(2, 1, 1)) / 2)
    if hsic(*shapes).p_value > _REJECTED:
        return Direction(score, "undecided", *p_values, "The two show no dependence.")
    if min(p_values) > _REJECTED:
        return Direction(score, "undecided", *p_values, "Additive noise fits both ways, as for a linear Gaussian pair.")
    sign = int(np.sign(np.sign(votes).sum()))
    is_unanimous = abs(np.sign(votes).sum()) == len(votes)
    additive = _fits_one_way(forward.additive, backward.additive)
    fits = additive or _fits_one_way(forward.scaled, backward.scaled)
    # A noise whose scale may vary often nearly fits the wrong way. So it must truly fit, and its entropy must agree.
    is_firm = max(forward.scaled.p_value, backward.scaled.p_value) > _ACCEPTED and votes[0] * votes[1] > 0
    if fits and fits == sign and (additive or is_firm or is_unanimous):
        score, reason = sign * (1 + abs(score)), "The noise is independent of the cause in this direction only."
    elif not fits and is_unanimous:
        reason = "No noise model singles out a direction, but all three scores favour this one."
    else:
        return Direction(score, "undecided", *p_values, "The evidence points both ways.")
    return Direction(score, "x->y" if score > 0 else "y->x", *p_values, reason)


def is_effect(x: Floats, y: Floats) -> bool:
    """Whether x is a function of y plus independent noise, while no usual way for x to cause y fits: with noise that
    is added, that grows with x, or that is added before y is bent (Zhang and Hyvärinen's post-nonlinear model)."""
    first, second = standardised(x), standardised(y)
    scores = normal_scores(first), normal_scores(second)
    raw, unbent = (_fit(cause, effect, features(first), *scores) for cause, effect in ((first, second), scores))
    if max(raw.additive.p_value, unbent.additive.p_value, min(raw.scaled.p_value, unbent.scaled.p_value)) > _REJECTED:
        return False
    return _fit(second, first, features(second), *scores[::-1]).additive.p_value > _REJECTED


def _fits_one_way(forward: Dependence, backward: Dependence) -> int:
    """1 or -1 for the direction that alone has independent noise, else 0."""
    better, worse = sorted((forward, backward), key=lambda dependence: dependence.statistic)
    # With many points the small error of a fitted curve shows as dependence, so a far smaller one also counts.
    fits = better.p_value > _ACCEPTED or (better.statistic < 5 and worse.statistic > 10 * better.statistic)
    return (1 if better is forward else -1) if fits and worse.p_value < _REJECTED else 0


def _paired(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    try:
        first, second = (np.atleast_1d(np.asarray(values, float).squeeze()) for values in (x, y))
    except (TypeError, ValueError) as error:
        raise DataError(f"x and y must hold numbers ({error}). Labels have no additive noise.") from None
    if first.ndim != 1 or first.shape != second.shape:
        raise DataError(
            f"x and y must be two columns of one length; their shapes are {first.shape} and {second.shape}."
        )
    whole = np.isfinite(first) & np.isfinite(second)
    if whole.sum() < _FEWEST_POINTS:
        raise DataError(f"Only {whole.sum()} points have both x and y, and at least {_FEWEST_POINTS} are needed.")
    return first[whole], second[whole]


def _fit(cause: Floats, effect: Floats, shape: Floats, cause_scores: Floats, effect_scores: Floats) -> _Fit:
    size = int(np.clip(round(1.6 * len(cause) ** 0.25), 3, 12))
    constant = np.ones((len(cause), 1))
    curve, residual = _curve(cause, effect, size)
    noise, spread = _scaled_noise(curve, np.hstack([constant, spline(ranks(cause), size // 2 + 1)]), effect, residual)
    scaled = hsic(shape, features(noise))
    on_scores = np.hstack([constant, spline(cause_scores, size)])
    unexplained = np.var(effect_scores - on_scores @ least_squares(on_scores, effect_scores)) / np.var(effect_scores)
    costs: list[float] = [
        np.log(max(scaled.statistic, 1e-9)),
        entropy(cause) + entropy(noise) + np.log(spread).mean(),
        np.log(max(float(unexplained), 1e-12)) / 2,
    ]
    return _Fit(hsic(shape, features(residual)), scaled, np.array(costs))


def _curve(cause: Floats, effect: Floats, size: int) -> tuple[Floats, Floats]:
    """The regressors and residuals of a line, a cubic or a spline, whichever Schwarz's criterion prefers."""
    count = len(cause)
    columns = np.column_stack([np.ones(count), cause, cause * cause, cause * cause * cause, spline(cause, size)[:, 1:]])
    designs = [columns[:, :2], columns[:, :4], columns]
    fits = [(design, effect - design @ least_squares(design, effect)) for design in designs]
    return min(fits, key=lambda fit: count * np.log(np.var(fit[1]) + 1e-12) + fit[0].shape[1] * np.log(count))


def _scaled_noise(curve: Floats, width: Floats, effect: Floats, residual: Floats) -> tuple[Floats, Floats]:
    """The noise and its scale at each point, fitting the scale and the weighted mean by turns."""
    floor = 0.01 * np.abs(residual).mean() + 1e-12
    log_spread = np.full(len(effect), np.log(100 * floor))
    for _ in range(4):
        for _ in range(2):
            excess = (np.abs(residual) + floor) * np.exp(-log_spread) - 1
            log_spread = log_spread + np.clip(width @ least_squares(width, excess), -1, 1)
        residual = effect - curve @ least_squares(curve, effect, np.exp(-2 * log_spread))
    spread = np.exp(log_spread)
    return residual / spread, spread
