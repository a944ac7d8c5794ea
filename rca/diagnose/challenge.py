"""Attempts to refute a finding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rca.diagnose.loss import Mending, mended_mean
from rca.diagnose.screen import exact_scores, rough_leads
from rca.diagnose.space import Probe
from rca.diagnose.term import Fitted, Term
from rca.model.arrays import Mask
from rca.model.result import Challenge, Interval
from rca.model.table import UnitTable
from rca.stats.mixed import Fit

_PLACEBOS = 19
_STRETCHES = 20


def challenges(
    table: UnitTable, model: Fitted, terms: Sequence[Term], mending: Mending, exposed: Mask, size: Interval
) -> tuple[Challenge, ...]:
    rest, probe = model.without(terms).fit, terms[0].lead.probe
    return _placebo(rest, probe), _held_out(table, rest, probe), _confounding(model, mending, exposed, size)


def _placebo(rest: Fit, probe: Probe) -> Challenge:
    """The same values, given to units made at another time, keep their rhythm and can have no effect."""
    dose = probe.dose()
    shifts = (np.linspace(0.15, 0.85, _PLACEBOS) * len(dose)).astype(int)
    real, *placebos = exact_scores(rest, (np.roll(dose, shift) for shift in (0, *shifts)))
    beaten = sum(z >= real for z in placebos)
    text = (
        f"Shifted to {_PLACEBOS} wrong times, it {f'{beaten} times' if beaten else 'never'} explained the loss as well."
    )
    return Challenge(name="placebo", passed=not beaten, value=beaten, text=text)


def _held_out(table: UnitTable, rest: Fit, probe: Probe) -> Challenge:
    """Chooses the shape again on every other stretch of time, and tests it on the stretches between."""
    held = np.arange(len(table)) * _STRETCHES // len(table) % 2 == 1
    track = replace(probe.track, weights=probe.track.weights * (np.arange(len(probe.track.weights)) == probe.scope))
    learning = rest.without_random_effects() * ~held, rest.information * ~held
    [(learnt, chosen)] = rough_leads([track], *learning, skewed=rest.model.family != "measure")
    dose = np.where(held, chosen.dose(), np.nan)
    if learnt < 1 or np.isnan(dose).all() or np.nanstd(dose) == 0:
        return Challenge(name="held_out", passed=None, value=None, text="It is too brief to hold any of it out.")
    z = float(exact_scores(rest, [dose])[0])
    what = "the time" if table.time is not None else "the units"
    text = (
        f"Found in one half of {what}, it {'also showed' if z > 1.645 else 'did not show'} in the other (z = {z:.1f})."
    )
    return Challenge(name="held_out", passed=z > 1.645, value=z, text=text)


def _confounding(model: Fitted, mending: Mending, exposed: Mask, size: Interval) -> Challenge:
    """The E-value of VanderWeele and Ding (2017), with their conversion of a shift in the mean to a risk ratio."""
    fit = model.fit
    among = exposed & (fit.model.weights > 0)
    if not among.any() or size.estimate <= 0:
        return Challenge(
            name="confounding", passed=None, value=None, text="It has no measurable effect to explain away."
        )
    now, mended = fit.mean[among].mean(), mended_mean(model, mending)[among].mean()
    excess = np.array([1, max(size.low, 0) / size.estimate]) * max(now - mended, 0)
    is_measure = fit.model.family == "measure"
    ratio = np.exp(np.minimum(0.91 * excess / np.sqrt(fit.dispersion), 10)) if is_measure else now / (now - excess)
    strength, least = ratio + np.sqrt(ratio * (ratio - 1))
    text = (
        f"To explain it away, something unrecorded would have to be {strength:.1f} times as common among the exposed "
        f"units and multiply their risk by as much ({least:.1f} to put it in doubt)."
    )
    return Challenge(name="confounding", passed=bool(least > 1.5), value=strength, text=text)
