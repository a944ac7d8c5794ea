"""Attempts to refute a finding."""

from dataclasses import replace

import numpy as np

from rca.detect.screen import exact_scores, gain, rough_scores
from rca.detect.space import Contrast
from rca.effects.loss import expected
from rca.effects.outcome import Fitted
from rca.model.hypothesis import Hypothesis
from rca.model.result import Challenge, Interval
from rca.model.table import UnitTable
from rca.stats.mixed import Fit

_PLACEBOS = 19
_STRETCHES = 20


def challenges(
    table: UnitTable, model: Fitted, root: Hypothesis, contrast: Contrast, size: Interval
) -> tuple[Challenge, ...]:
    rest = model.without(list(root.counterfactual))
    return _placebo(table, rest, contrast), _held_out(table, rest.fit, contrast), _confounding(model, root, size)


def is_refuted(root: Hypothesis, tried: tuple[Challenge, ...]) -> bool:
    """By both the placebo and held-out time. A step that is moved in time stays much the same, so it is spared."""
    return root.timing.onset is None and [challenge.passed for challenge in tried[:2]] == [False, False]


def _placebo(table: UnitTable, rest: Fitted, contrast: Contrast) -> Challenge:
    """The same values, given to units made at another time, keep their rhythm and can have no effect.

    A shift by a whole number of rounds gives each unit its own value again, and is passed over.
    """
    if table.sequence is None:
        return Challenge(name="placebo", passed=None, value=None, text="The rows are not in the order of production.")
    real = contrast.regressor()
    centred = np.nan_to_num(real - np.nanmean(real))
    nearby = (np.linspace(0.15, 0.85, _PLACEBOS) * len(real)).astype(int)[:, None] + np.arange(3)
    unlike = [next((s for s in row if centred @ np.roll(centred, s) < centred @ centred / 2), 0) for row in nearby]
    if not (shifts := [shift for shift in unlike if shift]):
        return Challenge(name="placebo", passed=None, value=None, text="It looks the same wherever it is moved.")
    z, *placebos = exact_scores(rest.fit, (np.roll(real, shift) for shift in (0, *shifts)))
    # Scores understate a slow cause, which the drift has taken up, so refits decide.
    rivals = [np.roll(real, shift) for shift, placebo in zip(shifts, placebos, strict=True) if placebo >= z]
    gains = [gain(rest, regressor) for regressor in (real, *rivals) if rivals]
    beaten = sum(other >= gains[0] for other in gains[1:])
    text = (
        f"Moved to {len(shifts)} wrong places in the order of production, it explained the loss as well in "
        f"{beaten or 'none'} of them."
    )
    return Challenge(name="placebo", passed=not beaten, value=beaten, text=text)


def _held_out(table: UnitTable, rest: Fit, contrast: Contrast) -> Challenge:
    """Chooses the shape again on every other stretch of time, and tests it on the stretches between."""
    held = np.arange(len(table)) * _STRETCHES // len(table) % 2 == 1
    family = replace(
        contrast.family, weights=contrast.family.weights * (np.arange(len(contrast.family.weights)) == contrast.scope)
    )
    learning = [rest.without_random_effects() * ~held], rest.information * ~held
    [[(learnt, chosen)]] = rough_scores([family], *learning, skewed=rest.model.family != "measure")
    regressor = np.where(held, chosen.regressor(), np.nan)
    if learnt < 1 or np.isnan(regressor).all() or np.nanstd(regressor) == 0:
        return Challenge(name="held_out", passed=None, value=None, text="Half of the data is too little to show it.")
    z = float(exact_scores(rest, [regressor])[0])
    what = "the time" if table.time is not None else "the units"
    text = (
        f"Found in one half of {what}, it {'also showed' if z > 1.645 else 'did not show'} in the other (z = {z:.1f})."
    )
    return Challenge(name="held_out", passed=z > 1.645, value=z, text=text)


def _confounding(model: Fitted, root: Hypothesis, size: Interval) -> Challenge:
    """The E-value of VanderWeele and Ding (2017), with their conversion of a shift in the mean to a risk ratio."""
    fit = model.fit
    among = np.asarray(root.exposed) & (fit.model.weights > 0)
    if not among.any() or size.estimate <= 0:
        return Challenge(
            name="confounding", passed=None, value=None, text="It has no measurable effect to explain away."
        )
    now, without = fit.mean[among].mean(), expected(model, root.counterfactual)[among].mean()
    excess = np.array([1, np.clip(size.low / size.estimate, 0, 1)]) * np.clip(
        now - without, 0, np.inf if fit.model.family == "measure" else now * (1 - 1e-4)
    )
    is_measure = fit.model.family == "measure"
    ratio = np.exp(np.minimum(0.91 * excess / np.sqrt(fit.dispersion), 10)) if is_measure else now / (now - excess)
    strength, least = ratio + np.sqrt(ratio * (ratio - 1))
    text = (
        f"To explain it away, something unrecorded would have to be {strength:.1f} times as common among the exposed "
        f"units and multiply their risk by as much ({least:.1f} to put it in doubt)."
    )
    return Challenge(name="confounding", passed=bool(least > 1.5), value=strength, text=text)
