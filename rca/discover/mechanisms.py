"""How well parents account for a per-unit value, by Schwarz's criterion, under the best of four models."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from rca.model.arrays import Floats
from rca.stats.basis import spline
from rca.stats.entropy import entropy, entropy_error

_CURVE = 3  # coefficients of a curve: the fewest with which it can rise and fall, or level off at both ends
_EXACT = 1e-4  # of the variance; what is left below it is rounding
_QUANTILES = ndtri((np.arange(64) + 0.5) / 64)
# The derivatives of a sensor's possible curves, which `Mechanisms` lists in the same order.
_SLOPES = np.array([np.ones_like(_QUANTILES), _QUANTILES / np.hypot(1, _QUANTILES), np.cosh(_QUANTILES) ** -2])


class Value:
    """`raw` has NaN for a gap, and its normal `scores` have 0."""

    def __init__(self, raw: Floats, scores: Floats) -> None:
        self._raw, self.scores, self.present = raw, scores, ~np.isnan(raw)

    @cached_property
    def curves(self) -> Floats:
        return spline(self.scores, _CURVE).T.astype(np.float32)

    @cached_property
    def standard(self) -> Floats:
        raw = self._raw.astype(float)
        return np.asarray(np.nan_to_num((raw - np.nanmean(raw)) / (np.nanstd(raw) or 1)))


class Mechanisms:
    """Of one effect. A cost is a penalised negative log likelihood, less that of having no parents."""

    def __init__(self, effect: Value, causes: Mapping[int, Value]) -> None:
        self._effect, self._causes, self._units = effect, causes, int(effect.present.sum())
        self._penalty = float(np.log(self._units)) / 2  # for each coefficient
        ends = np.cumsum([len(_SLOPES), *(len(cause.curves) for cause in causes.values())])
        self._places = {j: list(range(ends[k], ends[k + 1])) for k, j in enumerate(causes)}
        warps = effect.scores, np.hypot(1, effect.scores), np.tanh(effect.scores)
        columns = np.vstack([*warps, *(cause.curves for cause in causes.values())])[:, effect.present].astype(float)
        columns -= columns.mean(axis=1, keepdims=True)
        self._gram = columns @ columns.T + 1e-3 * np.eye(len(columns))
        self._parents: dict[frozenset[int], frozenset[int]] = {}
        self._costs = {frozenset[int](): 0.0}

    def best(self, allowed: frozenset[int]) -> tuple[float, frozenset[int]]:
        """The cost and the parents, chosen from those allowed."""
        if allowed not in self._parents:
            chosen = self._chosen(allowed)
            parents = self._parents[allowed] = frozenset(chosen)
            if parents not in self._costs:
                places = [place for some in chosen.values() for place in some]
                additive = self._units / 2 * np.log(self._left(places)[0, 0] / self._gram[0, 0])
                curved = min(additive, additive + self._spreading(chosen), self._post_nonlinear(places))
                self._costs[parents] = min(curved + self._penalty * len(places), self._straight(sorted(parents)))
        return self._costs[self._parents[allowed]], self._parents[allowed]

    def _chosen(self, allowed: Iterable[int]) -> dict[int, list[int]]:
        """Curves plus normal noise (Bühlmann, Peters and Ernest, 2014). In turn, a parent loses its bends or leaves."""
        chosen = {j: self._places[j] for j in sorted(allowed)}
        while chosen:
            places = [place for some in chosen.values() for place in some]
            inverse = np.linalg.inv(self._gram[places][:, places])
            weights = inverse @ self._gram[0, places]
            left = max(self._gram[0, 0] - weights @ self._gram[0, places], _EXACT * self._gram[0, 0])
            options = []
            for j, some in chosen.items():
                for kept in range(min(len(some), 2)):
                    lost = slice(places.index(some[kept]), places.index(some[-1]) + 1)
                    more = weights[lost] @ np.linalg.solve(inverse[lost, lost], weights[lost])
                    change = self._units / 2 * np.log1p(more / left) - self._penalty * (len(some) - kept)
                    options.append((round(change, 2), j, kept))
            change, j, kept = min(options)
            if change >= 0:
                break
            chosen = {other: some for other, some in (chosen | {j: chosen[j][:kept]}).items() if some}
        return chosen

    def _left(self, places: list[int]) -> Floats:
        """The Gram matrix of the effect's warps, given these regressors."""
        cross, own = self._gram[places, : len(_SLOPES)], self._gram[: len(_SLOPES), : len(_SLOPES)]
        return np.asarray(own - (1 - _EXACT) * cross.T @ np.linalg.solve(self._gram[places][:, places], cross))

    def _post_nonlinear(self, places: list[int]) -> float:
        """The sum is seen through a sensor's own rising curve (Zhang and Hyvärinen, 2009)."""
        given, alone = (_least_warped(self._left(some) / self._units) for some in (places, []))
        return self._units * (given - alone) + self._penalty * (len(_SLOPES) - 1)

    def _spreading(self, chosen: Mapping[int, list[int]]) -> float:
        """What it adds to the cost if the noise grows with the parents (Immer and others, 2023)."""
        places, present = [place for some in chosen.values() for place in some], self._effect.present
        curves = np.vstack([self._causes[j].curves[: len(some), present] for j, some in chosen.items()])
        curves -= curves.mean(axis=1, keepdims=True)
        noise = (
            self._effect.scores[present]
            - np.linalg.solve(self._gram[places][:, places], self._gram[0, places]) @ curves
        )
        lines = [self._places[j][0] for j in chosen]
        straight, squares = curves[[places.index(line) for line in lines]], (noise - noise.mean()) ** 2 + _EXACT
        scaled = squares
        for _ in range(3):  # Fisher scoring, for the logarithm of the variance
            step = np.linalg.solve(self._gram[lines][:, lines], straight @ (scaled / scaled.mean() - 1))
            scaled = scaled * np.exp(-(step @ straight).clip(-20, 20))
        return float(self._units / 2 * np.log(scaled.mean() / squares.mean()) + self._penalty * len(lines))

    def _straight(self, parents: list[int]) -> float:
        """A straight link, with noise of any shape (Shimizu and others, 2006). It pays for its estimates' own error."""
        noise = straight_noise(self._effect, [self._causes[j] for j in parents])
        fitted = entropy(noise) - self._entropy + 2 * np.sqrt(2) * entropy_error(self._units)
        return float(self._units * fitted + self._penalty * len(parents))

    @cached_property
    def _entropy(self) -> float:
        return entropy(self._effect.standard[self._effect.present])


def straight_noise(effect: Value, causes: Sequence[Value]) -> Floats:
    """What a straight line in the causes leaves of the standardised effect."""
    y = effect.standard[effect.present]
    x = np.array([cause.standard[effect.present] for cause in causes], float).reshape(len(causes), len(y))
    return np.asarray(y - (1 - _EXACT) * np.linalg.solve(x @ x.T + 1e-3 * np.eye(len(x)), x @ y) @ x)


def _least_warped(covariance: Floats) -> float:
    """The least negative log likelihood of a unit, over the rising warps. It is convex, so Newton's steps find it."""
    weights = np.eye(len(covariance))[0] / np.sqrt(covariance[0, 0])
    for _ in range(8):
        relative = _SLOPES / (weights @ _SLOPES)
        curvature = covariance + relative @ relative.T / len(_QUANTILES)
        step = np.linalg.solve(curvature, relative.mean(axis=1) - covariance @ weights)
        weights = weights + step / max(1, 2 * np.max(-step @ relative))  # no slope may reach 0
        if np.abs(step @ relative).max() < 1e-3:
            break
    return float(weights @ covariance @ weights / 2 - np.log(weights @ _SLOPES).mean())
