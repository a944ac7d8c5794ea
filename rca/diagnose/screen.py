"""One pass over everything searched, in three sieves: rough scores for all, exact scores for many, refits for few.

A sieve can only lose power. The evidence that counts is the refit's likelihood ratio.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.special import log_ndtr

from rca.diagnose.space import Probe, Track
from rca.model.arrays import Floats
from rca.stats.dealt import dealt_z
from rca.stats.mixed import Fit, fit, skewed_z

VAGUE = 1 / 5.0**2  # precision of a coefficient's prior: it only keeps a perfect separation finite
_REFITS = 6
_RIVAL_GAP = 8.0
_SCORED = 24
_ABSORBED = 1.0  # variance of the drift
_FAIL_WHOLE = 2.0  # variance of the batches, in log odds


@dataclass(frozen=True)
class Lead:
    """`log_p` allows for the whole search: it is the log of how many as strong as this chance would give."""

    probe: Probe
    z: float

    @property
    def log_p(self) -> float:
        return float(log_ndtr(-self.z)) + self.probe.cost


def centred(dose: Floats, information: Floats) -> Floats:
    """A unit with no value gets the average dose, so that a gap is no evidence."""
    present = dose == dose
    filled = np.where(present, dose, 0)
    return np.where(present, filled - filled @ information / max(information @ present, 1e-12), 0)


def rough_leads(
    tracks: Sequence[Track], residuals: Floats, information: Floats, skewed: bool
) -> list[tuple[float, Probe]]:
    """Each track's best probe and its z, as if units were independent; the best first."""
    found = []
    for shapes in dict.fromkeys(track.shapes for track in tracks):
        alike = [track for track in tracks if track.shapes is shapes]
        sizes = np.array([len(track.weights) for track in alike])
        starts = np.cumsum(sizes) - sizes
        sums, weights = (np.vstack([track.sums(v) for track in alike]) for v in (residuals, information))
        twice = np.array([1.0 + track.pooled for track in alike])
        total, whole = (
            np.repeat(np.add.reduceat(v.sum(axis=1), starts) / twice, sizes)[:, None] for v in (sums, weights)
        )
        first, second, third = (weights @ shapes.doses**power for power in (1, 2, 3))
        mean = first / (whole + 1e-12)
        variance = second - mean * first
        third = (third - 3 * mean * second + 2 * mean**2 * first) * skewed
        z = np.where(variance > 1e-6 * second, skewed_z(sums @ shapes.doses - mean * total, variance, third), -9)
        with np.errstate(divide="ignore"):
            merit = z * np.abs(z) / 2 - shapes.cost + np.log(np.concatenate([t.weights for t in alike]))[:, None]
        for track, start, size in zip(alike, starts, sizes, strict=True):
            scope, shape = divmod(int(np.argmax(merit[start : start + size].round(6))), merit.shape[1])
            found.append((merit[start + scope, shape], float(z[start + scope, shape]), Probe(track, scope, shape)))
    return [(z, probe) for _, z, probe in sorted(found, key=lambda row: -round(row[0], 6))]


def exact_scores(current: Fit, doses: Iterable[Floats]) -> Floats:
    """Takes the doses a few at a time, so that memory does not grow with their number."""
    doses, scores = iter(doses), []
    while some := [centred(dose, current.information) for dose in islice(doses, max(200_000 // len(current.eta), 1))]:
        scores.append(current.scores(np.column_stack(some)))
    return np.concatenate(scores)


def ratio_z(without: Fit, with_it: Fit) -> float:
    """The signed root of the likelihood ratio for the last term."""
    return float(np.sign(with_it.coefficients[-1]) * np.sqrt(2 * max(with_it.evidence - without.evidence, 0)))


def with_dose(current: Fit, precision: Floats, dose: Floats) -> Fit:
    terms = np.column_stack([current.terms, dose])
    return fit(current.model, terms, np.append(precision, VAGUE), current, rescale=False)


def tested(probe: Probe, current: Fit, precision: Floats) -> Lead:
    dose = centred(probe.dose(), current.information)
    refit = with_dose(current, precision, dose)
    return Lead(probe, min(ratio_z(current, refit) / np.sqrt(_inflation(refit, dose)), _among_batches(current, dose)))


def screen(tracks: Sequence[Track], current: Fit, precision: Floats) -> list[Lead]:
    """The strongest leads given the model so far, the best first."""
    skewed = current.model.family != "measure"
    probes: dict[Probe, None] = {}
    for residuals in (current.residuals, current.without_random_effects()):
        rough = rough_leads(tracks, residuals, current.information, skewed)
        probes |= dict.fromkeys(probe for _, probe in rough[:_SCORED])
    if not probes:
        return []
    scores = exact_scores(current, (probe.dose() for probe in probes))
    scored = ranked([Lead(probe, float(z)) for probe, z in zip(probes, scores, strict=True)])
    leads: dict[tuple[str, str], Lead] = {}
    for lead in scored:
        key = lead.probe.track.column.node, lead.probe.track.family
        # Scores understate a slow cause, since the drift has grown to absorb it, so the gap allowed is wide.
        near = lead.log_p < min(0.5 * scored[0].log_p, scored[0].log_p + _RIVAL_GAP) + _RIVAL_GAP / 2
        if key not in leads and len(leads) < _REFITS and near:
            leads[key] = tested(lead.probe, current, precision)
    crude = rough[0][1]
    if current.variances[1] > _ABSORBED and not crude.track.column.levels:
        # The drift has taken up an outage, so scores say little of the number that plainly goes with it.
        track, key = crude.track, (crude.track.column.node, crude.track.family)
        shapes = [replace(crude, shape=k) for k, form in enumerate(track.shapes.forms) if form == crude.form]
        refits = [tested(shape, current, precision) for shape in shapes]
        leads[key] = ranked([leads.get(key, refits[0]), *refits])[0]
    return ranked(list(leads.values()))


def ranked(leads: list[Lead]) -> list[Lead]:
    return sorted(leads, key=lambda lead: (round(lead.log_p, 3), lead.probe.track.column.node))


def _inflation(refit: Fit, dose: Floats) -> float:
    """How much noisier the outcome is where the dose varies than the model takes it to be (a sandwich estimate)."""
    weights = refit.model.weights
    if refit.model.family == "binary" and np.ptp(weights[weights > 0]) == 0:
        return 1.0
    return max(float((dose**2 @ refit.residuals**2) / (dose**2 @ refit.information)), 1.0)


def _among_batches(current: Fit, dose: Floats) -> float:
    """Where batches fail whole, their effects are far from normal and a few of them would pass for strong evidence.

    So a dose that is much the same within a batch gets no larger z than if the batches' results were dealt at random.
    """
    model = current.model
    if model.family != "binary" or current.variances[0] < _FAIL_WHOLE:
        return np.inf
    batch = model.background.batch[model.background.cell]
    sizes = np.bincount(batch, model.weights)
    doses, results = (
        np.bincount(batch, v)[sizes > 0] / sizes[sizes > 0]
        for v in (model.weights * dose, current.without_random_effects())
    )
    between = sizes[sizes > 0] @ doses**2 - (model.weights @ dose) ** 2 / sizes.sum()
    whole = model.weights @ dose**2 - (model.weights @ dose) ** 2 / sizes.sum()
    return dealt_z(doses, results) if between > 0.5 * whole > 0 else np.inf
