"""Whether two columns are linked once others are held."""

from collections.abc import Iterable

import numpy as np

from rca.effects.sample import Coding, Sample
from rca.effects.support import line
from rca.stats.intervals import is_count, slope
from rca.stats.linear import Partial


def dependence(sample: Sample, cause: str, effect: str, given: Iterable[str]) -> tuple[float, float]:
    """The share of the effect's remaining variance that a curve of the cause explains, and its p-value.

    The curve's terms are tested one by one, allowing for batches and time, with Bonferroni's correction.
    """
    given = list(given)
    sample = sample.complete([cause, effect, *given])[0]
    curved = [name for name in given if not sample[name].levels and name != sample.clock][:40]
    covariates = [
        sample.design(n for n in given if n not in curved),
        *(Coding.of(sample[n], curved=True).columns for n in curved),
    ]
    response, shapes = line(sample, effect), Coding.of(sample[cause], curved=True).columns
    blocks = {"effect": response[:, None], "cause": shapes, "given": np.hstack(covariates)}
    left, *terms = Partial(blocks, np.ones(len(sample))).residuals(["effect", "cause"], ["given"])
    if left.var() <= 1e-12 * response.var() or np.ptp(response) == 0:
        return 0.0, 1.0
    p_values, strength = [], 0.0
    taken: list[np.ndarray] = []
    for term, whole in zip(terms, shapes.T, strict=True):
        for earlier in taken:
            term = term - earlier * (earlier @ term)
        if term.var() > 1e-9 * whole.var() > 0:
            taken.append(term / np.linalg.norm(term))
            p_values.append(
                slope(
                    term, left, np.ones(len(term)), sample.groups, blocks["given"].shape[1], is_count(response)
                ).p_value()
            )
            strength += float((taken[-1] @ left) ** 2 / (left @ left))
    return strength, min(min(p_values, default=1) * max(len(p_values), 1), 1.0)
