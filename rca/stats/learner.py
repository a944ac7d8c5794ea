"""Cross-fitted predictions from a flexible model: curves, steps, the interactions that matter, and a free link."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import expit

from rca.model.arrays import Floats, Ints, Mask
from rca.stats.basis import indicators, spline, standardised
from rca.stats.boxes import Box, boxes, inside
from rca.stats.linear import least_squares
from rca.stats.penalised import products, regress, ridge_solution, ridges, working

Block = Callable[[Ints], Floats]  # the features, (width, rows), of some units; a block has one ridge

_SEARCH_ROWS = 12_000  # the form of the model is chosen on this many; its coefficients are fitted on all
_BINS = 2048
_MOST_CURVE_TERMS, _MOST_PRODUCTS, _MOST_SURFACES = 400, 100, 6


class Learner:
    """Predicts from fixed covariates. A unit's prediction uses coefficients fitted without its fold.

    Each number enters as a line and a curve, each label as indicators. Products of two or three covariates, surfaces
    over two, and the boxes of a small tree join where the residuals call for them. Units of one of the `groups` are
    alike, so a feature that varies mostly between groups needs more evidence.
    """

    def __init__(
        self, numbers: Sequence[Floats], labels: Sequence[Ints], weights: Floats, folds: Ints, groups: Ints | None
    ) -> None:
        self._weights, self._folds, self._groups = weights / weights.mean(), folds, groups
        marks = [indicators(codes).T.astype(np.float32) for codes in labels]
        columns = [*numbers, *(mark for block in marks if len(block) < 8 for mark in block)]
        self._lines = np.array([standardised(column) for column in columns], np.float32).reshape(-1, len(folds))
        self._bins = np.zeros(self._lines.shape, np.uint16)
        waves = np.arange(1, min(round(1.6 * len(folds) ** 0.25), 16, _MOST_CURVE_TERMS // max(len(numbers), 1)) + 1)
        self._tables: dict[int, Floats] = {}
        for variable, line in enumerate(self._lines):
            self._bins[variable], place = _binned(line)
            if len(place) > 2 and len(waves) >= 3:
                self._tables[variable] = (np.cos(np.pi * np.outer(waves, place)) / waves[:, None]).astype(np.float32)
        self._always: list[Block] = [lambda rows: np.ones((1, len(rows)), np.float32)]
        self._always += [partial(np.take, block, axis=1) for block in (self._lines, *(m for m in marks if len(m) >= 8))]

    def mean(self, target: Floats, rows: Mask | None = None) -> Floats:
        """The expected target for every unit, learnt from `rows`."""
        train = np.arange(len(target)) if rows is None else np.flatnonzero(rows)
        centre, scale = target[train].mean(), target[train].std()
        if scale == 0:
            return np.full(len(target), centre)
        scaled = (target - centre) / scale
        return np.asarray(centre + scale * _linked(self._predictor(scaled, train, False), scaled, train))

    def chance(self, event: Mask) -> Floats:
        return np.asarray(expit(self._predictor(event.astype(float), np.arange(len(event)), True)))

    def _predictor(self, target: Floats, train: Ints, logistic: bool) -> Floats:
        search = train if len(train) <= _SEARCH_ROWS else np.random.default_rng(0).choice(train, _SEARCH_ROWS, False)
        chosen, residual = self._form(target[search], search, logistic)
        features, blocks = _built(chosen, search)
        alike = self._inflation(features, blocks, residual, search)
        start = regress(features, target[search], self._weights[search], True, blocks, alike) if logistic else None
        grams = np.zeros((self._folds.max() + 1, len(blocks) + 1, len(blocks) + 1))
        for fold, rows in self._chunks(train):
            features = _built(chosen, rows)[0]
            so_far = target[rows] if start is None else start @ features
            weights, aim = working(so_far, target[rows], self._weights[rows], logistic)
            grams[fold] += products(features, aim, weights)
        total = grams.sum(axis=0)
        penalty = ridges(total, blocks, None if logistic else len(train), 1 + (alike - 1) * len(train) / len(search))
        coefficients = np.array([ridge_solution(total - gram, penalty) for gram in grams], np.float32)
        predictor = np.empty(len(target))
        for fold, rows in self._chunks(np.arange(len(target))):
            predictor[rows] = coefficients[fold] @ _built(chosen, rows)[0]
        return predictor

    def _chunks(self, rows: Ints) -> Iterator[tuple[int, Ints]]:
        """Each fold's rows, few enough at a time for their features to stay small."""
        for fold in range(self._folds.max() + 1):
            own = rows[self._folds[rows] == fold]
            yield from ((fold, own[start : start + 8192]) for start in range(0, len(own), 8192))

    def _form(self, target: Floats, rows: Ints, logistic: bool) -> tuple[list[Block], Floats]:
        """The blocks that are worth fitting on all the units, and residuals that show how alike a group's units are."""
        weights, bins = self._weights[rows], self._bins[:, rows]
        straight = _built(self._always[:2], rows)[0].T.astype(float)
        rough = residual = target - straight @ least_squares(straight, target)
        optional: list[Block] = [partial(self._curve, variable) for variable in self._tables]
        link = expit if logistic else np.asarray
        if self._groups is not None:
            features, blocks = _built(self._always + optional, rows)
            residual = target - link(regress(features, target, weights, logistic, blocks) @ features)
        doubt = float(self._inflation(np.ones((1, len(rows))), np.zeros(1, int), residual, rows)[0])
        found = boxes(bins, target, doubt) + boxes(bins, rough, doubt)
        optional += [partial(self._box, box) for box in dict.fromkeys(found)]
        features, blocks = _built(self._always + optional, rows)
        alike = self._inflation(features, blocks, residual, rows)
        coefficients = regress(features, target, weights, logistic, blocks, alike)
        left = target - link(coefficients @ features)
        # A block that moves the fit by less than one standard error has been shrunk away.
        noise = (1 / max(target.var(), 1e-6) if logistic else left.var()) / len(rows)
        sizes = np.bincount(blocks, coefficients**2 * features.var(axis=1), len(self._always + optional))
        kept = [block for block, size in zip(optional, sizes[len(self._always) :], strict=True) if size > noise]
        return self._always + kept + self._interactions(left, rows, doubt), residual

    def _inflation(self, features: Floats, blocks: Ints, residual: Floats, rows: Ints) -> Floats:
        """For each block, how much the groups raise the variance of its coefficients."""
        if self._groups is None:
            return np.ones(blocks[-1] + 1)
        scores = (features - features.mean(axis=1, keepdims=True) * (blocks > 0)[:, None]) * residual
        pooled = [np.sum(np.bincount(self._groups[rows], score) ** 2) for score in scores]
        return np.maximum(np.bincount(blocks, pooled) / (np.bincount(blocks, (scores**2).sum(axis=1)) + 1e-300), 1.0)

    def _interactions(self, residual: Floats, rows: Ints, doubt: float) -> list[Block]:
        """For the pairs of covariates whose score tests stand out, by `doubt` times the usual bar."""
        lines, residual = np.clip(self._lines[:, rows], -5, 5), residual.astype(np.float32)
        pairs = _best(np.triu(_pair_scores(lines, residual), 1), doubt * 4 * np.log(len(lines) + 1), _MOST_PRODUCTS)
        found: list[Block] = [partial(self._product, pair) for pair in pairs]
        bar = doubt * (8 + 6 * np.log(len(lines) + 1))
        for third in range(2, len(lines) if len(lines) <= 30 else 0):
            scores = np.triu(_pair_scores(lines[:third], residual * lines[third]), 1)
            found += [partial(self._product, (*pair, third)) for pair in _best(scores, bar, 2)]
        if (count := len(curved := list(self._tables))) > 1:
            taken = _built(self._always[:1] + found, rows)[0].T.astype(float)
            residual = residual - taken @ least_squares(taken, residual)
            waves = (self._waves(variable, rows, 3).T for variable in curved)
            scores = _pair_scores(np.vstack([np.linalg.qr(w - w.mean(axis=0))[0].T for w in waves]), residual)
            scores = np.triu(scores.reshape(count, 3, count, 3).sum(axis=(1, 3)), 1)
            pairs = _best(scores, doubt * (22 + 5 * np.log(count)), _MOST_SURFACES)
            found += [partial(self._surface, curved[first], curved[second]) for first, second in pairs]
            # A surface's edges are curves of one covariate.
            found += [partial(self._curve, curved[k]) for k in sorted({k for pair in pairs for k in pair})]
        return found

    def _waves(self, variable: int, rows: Ints, count: int | None = None) -> Floats:
        return np.asarray(self._tables[variable][:count].take(self._bins[variable, rows], axis=1))

    def _curve(self, variable: int, rows: Ints) -> Floats:
        return np.vstack([self._product((variable, variable), rows) - 1, self._waves(variable, rows)])

    def _product(self, variables: tuple[int, ...], rows: Ints) -> Floats:
        return np.asarray(np.clip([self._lines[k, rows] for k in variables], -6, 6).prod(axis=0, keepdims=True))

    def _surface(self, first: int, second: int, rows: Ints) -> Floats:
        return (self._waves(first, rows, 7)[:, None] * self._waves(second, rows, 7)).reshape(-1, len(rows))

    def _box(self, box: Box, rows: Ints) -> Floats:
        return inside(box, self._bins, rows)[None].astype(np.float32)


def _built(blocks: list[Block], rows: Ints) -> tuple[Floats, Ints]:
    """The features, and the block of each."""
    built = [block(rows) for block in blocks]
    return np.vstack(built), np.repeat(np.arange(len(built)), [len(block) for block in built])


def _binned(line: Floats) -> tuple[Ints, Floats]:
    """Each value's bin, and each bin's place from 0 to 1: the mean of its rank and its value, to serve the tails."""
    ordered = np.sort(line)
    even = np.linspace(ordered[0], ordered[-1], _BINS // 4)
    wanted = np.r_[np.linspace(0, len(line) - 1, _BINS * 3 // 4).astype(int), np.searchsorted(ordered, even[:-1])]
    edges = np.unique(ordered[wanted])
    starts = np.searchsorted(ordered, edges)
    middles = (starts + np.r_[starts[1:], len(line)] - 1) // 2
    value = np.clip(ordered[middles], -4, 4)
    place = (middles / len(line) + (value - value[0]) / (np.ptp(value) or 1)) / 2
    return np.searchsorted(edges, line, "right") - 1, place


def _pair_scores(columns: Floats, residual: Floats) -> Floats:
    """The squared score statistic of each product of two rows of `columns`."""
    columns = columns - columns.mean(axis=1, keepdims=True)
    weighted = columns * residual
    return np.asarray((weighted @ columns.T) ** 2 / (weighted**2 @ (columns**2).T + 1e-30))


def _best(scores: Floats, bar: float, most: int) -> list[tuple[int, int]]:
    top = np.argsort(-scores, axis=None)[:most]
    return [divmod(int(place), len(scores)) for place in top if scores.flat[place] > bar]


def _linked(predictor: Floats, target: Floats, train: Ints) -> Floats:
    """A curve of the predictor where that fits clearly better, as when effects multiply."""
    error = np.mean((target - predictor)[train] ** 2)
    if error > 0.9:
        return predictor
    curve = np.c_[np.ones(len(predictor)), spline(predictor, 4)]
    bent = curve @ least_squares(curve[train], target[train])
    gain = len(train) * np.log((error + 1e-12) / (np.mean((target - bent)[train] ** 2) + 1e-12))
    return bent if gain > curve.shape[1] * np.log(len(train)) else predictor
