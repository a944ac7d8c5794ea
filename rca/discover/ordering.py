"""Directions among values whose order the process does not give, by the likelihood of an additive noise model.

Each value is a sum of curves of its parents plus noise, and the order with the best penalised likelihood wins
(Bühlmann, Peters and Ernest, 2014). That uses both what a curved link and what two causes of one effect reveal.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from rca.model.arrays import Floats
from rca.stats.basis import spline

_CURVE = 3  # coefficients for each parent
# In log likelihood. A curve must earn its bends, so that a straight link ties with its reverse and stays undecided.
_PARENT_COST, _BEND_COST = 3.0, 1.0
_MARGIN = 0.2
_SWEEPS = 3


class Ordering:
    """`scores` is (values, units), in normal scores with 0 for a gap. `near` gives each value's possible parents;
    two values that list each other may come in either order."""

    def __init__(self, scores: Floats, near: Mapping[int, frozenset[int]]) -> None:
        self._scores, self._near = scores, near
        self._grams: dict[int, tuple[Floats, dict[int, int], int]] = {}
        self._costs: dict[tuple[int, frozenset[int]], float] = {}
        self._free = {k: {j for j in near[k] if k in near.get(j, ())} for k in near}
        used = {j for k in near if self._free[k] for j in near[k]}
        self._curves = {j: spline(scores[j], _CURVE).T.astype(np.float32) for j in used}
        self._place = {k: float(k) for k in sorted(near) if self._free[k]}
        for _ in range(_SWEEPS):
            for k in self._place:
                self._move(k)

    def links(self) -> Iterator[tuple[int, int, bool]]:
        """Cause, effect, and whether the reverse is worse, for the pairs that could go either way."""
        settled: dict[int, frozenset[int]] = {}
        for k in sorted(self._place, key=self._place.__getitem__):
            parents = settled[k] = self._best(k, self._allowed(k))[1]
            for j in sorted(parents & self._free[k]):
                # A parent of the cause whose own direction is open could turn round with it, so it does not count.
                shared = (parents - {j}) & self._allowed(j)
                forward = self._best(j, shared | settled[j])[0] + self._best(k, parents)[0]
                backward = self._best(j, shared | settled[j] | {k})[0] + self._best(k, parents - {j})[0]
                if not (sure := backward - forward > _MARGIN):
                    settled[k] -= {j}
                yield j, k, sure

    def _allowed(self, k: int) -> frozenset[int]:
        return frozenset(j for j in self._near[k] if j not in self._free[k] or self._place[j] < self._place[k])

    def _move(self, k: int) -> None:
        around = sorted(self._place[j] for j in self._free[k])
        between = (np.array([around[0] - 1, *around]) + np.array([*around, around[-1] + 1])) / 2 + 1e-9 * k
        places, costs = [self._place[k], *between.tolist()], []
        for self._place[k] in places:
            costs.append(round(sum(self._best(j, self._allowed(j))[0] for j in (k, *sorted(self._free[k]))), 2))
        self._place[k] = places[int(np.argmin(costs))]

    def _best(self, k: int, parents: frozenset[int]) -> tuple[float, frozenset[int]]:
        while parents:
            fewer = min((parents - {j} for j in sorted(parents)), key=lambda fewer: round(self._cost(k, fewer), 2))
            if self._cost(k, fewer) >= self._cost(k, parents):
                break
            parents = fewer
        return self._cost(k, parents), parents

    def _cost(self, k: int, parents: frozenset[int]) -> float:
        if (k, parents) not in self._costs:
            gram, starts, units = self._gram(k)
            straight = [starts[j] for j in sorted(parents)]
            curved = [starts[j] + c for j in sorted(parents) for c in range(len(self._curves[j]))]
            costs = []
            for columns in (straight, curved):
                left = 1 - gram[0, columns] @ np.linalg.solve(gram[columns][:, columns], gram[0, columns]) / gram[0, 0]
                costs.append(units / 2 * float(np.log(max(left, 1e-4))) + _BEND_COST * (len(columns) - len(parents)))
            self._costs[k, parents] = min(costs) + _PARENT_COST * len(parents)
        return self._costs[k, parents]

    def _gram(self, k: int) -> tuple[Floats, dict[int, int], int]:
        if k not in self._grams:
            near = sorted(self._near[k])
            columns = np.vstack([self._scores[k], *(self._curves[j] for j in near)]).astype(np.float64)
            columns -= columns.mean(axis=1, keepdims=True)
            starts = np.cumsum([1, *(len(self._curves[j]) for j in near)]).tolist()
            gram = columns @ columns.T + 1e-3 * np.eye(len(columns))
            self._grams[k] = gram, dict(zip(near, starts, strict=False)), int(np.count_nonzero(self._scores[k]))
        return self._grams[k]
