"""One pass over everything searched, in three sieves: rough scores for all, exact scores for many, refits for few.

A sieve can only lose power. The evidence that counts is the refit's likelihood ratio.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from rca.detect.robust import robust_z
from rca.detect.space import Contrast, HypothesisFamily
from rca.effects.outcome import Fitted
from rca.model.arrays import Floats
from rca.stats.mixed import Fit, fit, skewed_z
from rca.stats.threads import mapped

VAGUE = 1 / 5.0**2  # precision of a coefficient's prior: it only keeps a perfect separation finite
_REFITS = 6
_RIVAL_GAP = 8.0
_SCORED = 24


@dataclass(frozen=True)
class Score:
    """`log_p` allows for the whole search: it is the log of how many as strong as this chance would give."""

    contrast: Contrast
    z: float
    ratio: float = 0.0  # the z of the likelihood ratio, where `z` allows for more dependence than the model has

    @classmethod
    def of(cls, contrast: Contrast, log_p: float) -> "Score":
        """From another test than the contrast's own."""
        return cls(contrast, float(-ndtri_exp(min(log_p - contrast.cost, -1))))

    @property
    def log_p(self) -> float:
        return float(log_ndtr(-self.z)) + self.contrast.cost

    @property
    def misfit(self) -> float:
        """On the scale of `log_p`. Only likelihoods say which of two contrasts is the better account."""
        return float(log_ndtr(-max(self.z, self.ratio))) + self.contrast.cost


def centred(regressor: Floats, information: Floats) -> Floats:
    """A unit with no value gets the average regressor, so that a gap is no evidence."""
    present = ~np.isnan(regressor)
    if present.all():
        return np.asarray(regressor - regressor @ information / max(information.sum(), 1e-12))
    filled = np.where(present, regressor, 0)
    return np.where(present, filled - filled @ information / max(float(information @ present), 1e-12), 0)


def rough_scores(
    families: Sequence[HypothesisFamily], residuals: Sequence[Floats], information: Floats, skewed: bool
) -> list[list[tuple[float, Contrast]]]:
    """For each set of residuals: each family's best contrast and its z, as if units were independent, best first."""
    found: list[list[tuple[float, float, Contrast]]] = [[] for _ in residuals]
    for shapes in dict.fromkeys(family.shapes for family in families):
        alike = [family for family in families if family.shapes is shapes]
        sizes = np.array([len(family.weights) for family in alike])
        starts, twice = np.cumsum(sizes) - sizes, np.array([1.0 + family.pooled for family in alike])
        runs = (list(run) for _, run in groupby(alike, lambda family: id(family.rows)))
        every = np.hstack(list(chain(*mapped(partial(_sums, [information, *residuals]), runs, len(information)))))
        weights, *sums = every
        whole, *totals = np.repeat(np.add.reduceat(every.sum(axis=2), starts, axis=1) / twice, sizes, 1)[..., None]
        first, second, third = (weights @ shapes.regressors**power for power in (1, 2, 3))
        mean = first / (whole + 1e-12)
        variance = second - mean * first
        third = (third - 3 * mean * second + 2 * mean**2 * first) * skewed
        with np.errstate(divide="ignore"):
            prior = np.log(np.concatenate([family.weights for family in alike]))[:, None] - shapes.cost
        for own, total, best in zip(sums, totals, found, strict=True):
            z = skewed_z(own @ shapes.regressors - mean * total, variance, third)
            z[variance <= 1e-6 * second] = -9
            merit = (z * np.abs(z) / 2 + prior).round(6)
            for family, start, size in zip(alike, starts, sizes, strict=True):
                scope, shape = divmod(int(merit[start : start + size].argmax()), merit.shape[1])
                at = start + scope, shape
                best.append((-float(merit[at]), float(z[at]), Contrast(family, scope, shape)))
    return [[(z, contrast) for _, z, contrast in sorted(best, key=lambda row: row[0])] for best in found]


def _sums(series: Sequence[Floats], families: Sequence[HypothesisFamily]) -> list[Floats]:
    """The columns of one station share their rows, which are picked only once."""
    picked = [values[families[0].rows] for values in series]
    return [family.sums(picked) for family in families]


def exact_scores(current: Fit, regressors: Iterable[Floats]) -> Floats:
    """Takes the regressors a few at a time, so that memory does not grow with their number."""
    regressors, scores = iter(regressors), []
    while some := [
        centred(regressor, current.information) for regressor in islice(regressors, max(200_000 // len(current.eta), 1))
    ]:
        scores.append(current.scores(np.column_stack(some)))
    return np.concatenate(scores)


def ratio_z(without: Fit, with_it: Fit) -> float:
    """The signed root of the likelihood ratio for the last term."""
    return float(
        np.sign(with_it.coefficients[-1])
        * np.sqrt(2 * max(with_it.log_marginal_likelihood - without.log_marginal_likelihood, 0))
    )


def with_regressor(current: Fit, precision: Floats, regressor: Floats) -> Fit:
    terms = np.column_stack([current.terms, centred(regressor, current.information)])
    return fit(current.model, terms, np.append(precision, VAGUE), current, rescale=False)


def gain(model: Fitted, regressor: Floats) -> float:
    """The likelihood-ratio z of adding it."""
    return ratio_z(model.fit, with_regressor(model.fit, model.precision, regressor))


def evidence(current: Fit, precision: Floats, regressor: Floats) -> tuple[float, float]:
    """The robust z of adding it, and the likelihood ratio's."""
    refit = with_regressor(current, precision, regressor)
    ratio = ratio_z(current, refit)
    return robust_z(ratio, current, refit, refit.terms[:, -1]), ratio


def tested(contrast: Contrast, current: Fit, precision: Floats) -> Score:
    return Score(contrast, *evidence(current, precision, contrast.regressor()))


def screen(families: Sequence[HypothesisFamily], current: Fit, precision: Floats) -> list[Score]:
    """The strongest contrasts given the model so far, the best first."""
    skewed = current.model.family != "measure"
    contrasts: dict[Contrast, None] = {}
    for rough in rough_scores(
        families, [current.residuals, current.without_random_effects()], current.information, skewed
    ):
        contrasts |= dict.fromkeys(contrast for _, contrast in rough[:_SCORED])
    if not contrasts:
        return []
    scores = exact_scores(current, (contrast.regressor() for contrast in contrasts))
    scored = ranked([Score(contrast, float(z)) for contrast, z in zip(contrasts, scores, strict=True)])
    best: dict[tuple[str, str], Score] = {}
    for score in scored:
        key = score.contrast.family.column.node, score.contrast.family.group
        # Scores understate a slow cause, since the drift has grown to absorb it, so the gap allowed is wide.
        level = max(one.log_p for one in (scored[0], *best.values()))
        near = score.log_p < min(0.5 * level, level + _RIVAL_GAP) + _RIVAL_GAP / 2
        if key not in best and len(best) < _REFITS and near:
            best[key] = tested(score.contrast, current, precision)
    return ranked(list(best.values()))


def ranked(best: list[Score]) -> list[Score]:
    return sorted(best, key=lambda score: (round(score.log_p, 3), score.contrast.family.column.node))
