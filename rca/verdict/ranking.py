"""Judged hypotheses in rank order, and the share of the loss that each may claim."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rca.effects.outcome import Scale
from rca.model.arrays import Mask
from rca.model.hypothesis import Hypothesis
from rca.model.result import Challenge, Interval
from rca.model.table import Response
from rca.verdict.gates import Assessment


@dataclass(frozen=True)
class Judged:
    root: Hypothesis
    assessment: Assessment
    scale: Scale
    challenges: tuple[Challenge, ...]
    cost: float = 0.0  # of its test, as in `Contrast`

    @property
    def is_cause(self) -> bool:
        return not self.assessment.objections

    def overlaps(self, other: "Judged") -> bool:
        """Whether two searches found the same thing."""
        return not {*self.root.path, *(twin.node for twin in self.root.twins)}.isdisjoint(other.root.path)

    @property
    def grounds(self) -> set[str]:
        return {objection.ground for objection in self.assessment.objections}


def stronger(level: list[Judged], scatter: list[Judged]) -> list[Judged]:
    """What moves the level also leaves the model's misfit as scatter, and what scatters also fakes a level.

    The level is the story if it accounts for more variance, or has the stronger evidence.
    """

    def is_level(moves: Judged, scatters: Judged) -> bool:
        harm, added = moves.assessment.harm, scatters.assessment.size
        moved = np.var(harm * moves.scale.unit_size) if moves.is_cause and harm is not None else 0
        is_larger = scatters.scale.unit == "variance" and added is not None and moved > max(added.estimate, 0)
        return bool(is_larger) or moves.root.p_value <= scatters.root.p_value

    pairs = [(a, b) for a in level for b in scatter if a.overlaps(b)]
    beaten = [b if is_level(a, b) else a for a, b in pairs]
    return [one for one in (*level, *scatter) if all(one is not other for other in beaten)]


def in_rank_order(judged: list[Judged], leads: Callable[[Judged], bool] = lambda _: False) -> list[Judged]:
    """Causes by their loss, and then suspects by their evidence. Of two measures of loss, the surer comes first."""
    causes = [one for one in judged if one.is_cause]
    surest = {
        unit: min(o.root.p_value for o in causes if o.scale.unit == unit) for unit in {o.scale.unit for o in causes}
    }
    causes.sort(key=lambda o: (surest[o.scale.unit], -round(o.assessment.size.estimate if o.assessment.size else 0, 9)))
    causes.sort(key=lambda one: not leads(one))
    return causes + sorted((one for one in judged if not one.is_cause), key=lambda one: "chance" in one.grounds)


def avoidable_losses(judged: Sequence[Judged], response: Response) -> Iterator[tuple[Interval | None, Interval | None]]:
    """Each one's avoidable loss; and what it would be alone, where that is more.

    No cause has more defects than its units have. Where the causes would have more than there are, some defects needed
    two of them, and those go to the larger.
    """
    claimed = 0.0
    for one in judged:
        size, scale, alone = one.assessment.size, one.scale, None
        if size is not None:
            most = _loss_among(scale, response, np.asarray(one.root.exposed))
            size = Interval(**{end: np.clip(value, 0 if one.is_cause else -np.inf, most) for end, value in size})
            if one.is_cause and scale.loss is not None and claimed + size.estimate > scale.loss:
                size, alone = size * (max(scale.loss - claimed, 0) / size.estimate), size
            claimed += size.estimate * one.is_cause
        yield size, alone


def _loss_among(scale: Scale, response: Response, units: Mask) -> float:
    """All that there is to avoid in them. Only defects, and the distance from a target, have such an end."""
    if scale.is_count:
        return float((scale.counted * scale.defects)[units].sum())
    is_distance = response.aim is not None and not scale.is_scatter
    return float(np.nansum((scale.counted * response.harm)[units]) / scale.counted.sum()) if is_distance else np.inf
