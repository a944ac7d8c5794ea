"""The outcome's model: what must not be blamed, and then a term for each thing that touches the outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.hypothesis import Term
from rca.model.result import LossUnit
from rca.model.table import Column, Response, UnitTable
from rca.stats.background import Background
from rca.stats.groups import crossed, equal_bins, normal_scores
from rca.stats.mixed import Family, Fit, Model, fit, fit_background

UNSHRUNK = 3.0  # times a covariate of about unit size, which the model's prior then hardly shrinks
_MOST_LEVELS = 150
_UNITS_IN_RUN = 16
_LEAST_UNITS = 30
_LEAST_DEFECTS = 5
_LEAST_OUTSIDE = 20  # the 95% interval of a smaller count is wider than the count
_SPARSE = 0.3  # of units with a count of zero
_MOST_CROSSED = 40
_KNOTS = (-3, -2, -1.4, -0.9, -0.45, 0, 0.45, 0.9, 1.4, 2)  # normal scores at which a `given` number may bend


@dataclass(frozen=True)
class Fitted:
    """A model with the covariates, then the terms."""

    covariates: Floats  # (units, columns)
    terms: tuple[Term, ...]
    fit: Fit

    @classmethod
    def of(
        cls, model: Model, covariates: Floats, terms: Sequence[Term], start: Fit | None = None, rescale: bool = True
    ) -> "Fitted":
        columns = np.hstack([covariates, *(term.basis for term in terms)])
        return cls(covariates, tuple(terms), fit(model, columns, _precision(covariates, terms), start, rescale))

    @property
    def precision(self) -> Floats:
        return _precision(self.covariates, self.terms)

    def place(self, term: Term) -> slice:
        first = self.covariates.shape[1] + sum(len(t.precision) for t in self.terms[: self.terms.index(term)])
        return slice(first, first + len(term.precision))

    def harm(self, term: Term) -> Floats:
        """The term's part of the linear predictor."""
        return term.basis @ self.fit.coefficients[self.place(term)]

    def having(self, terms: Sequence[Term], rescale: bool = True) -> "Fitted":
        return Fitted.of(self.fit.model, self.covariates, terms, self.fit, rescale)

    def without(self, terms: Sequence[Term]) -> "Fitted":
        """Keeps the dispersion, so that the likelihoods can be compared."""
        return self.having([term for term in self.terms if term not in terms], rescale=False)

    def leaving_out(self, units: Mask) -> "Fitted":
        model = replace(self.fit.model, weights=self.fit.model.weights * ~units)
        return Fitted.of(model, self.covariates, self.terms, self.fit) if model.weights.any() else self

    def adjusted(self, covariates: Floats) -> "Fitted":
        """With these covariates too."""
        if not covariates.shape[1]:
            return self
        return Fitted.of(self.fit.model, np.hstack([self.covariates, covariates]), self.terms, self.fit)


def _precision(covariates: Floats, terms: Sequence[Term]) -> Floats:
    return np.concatenate([np.ones(covariates.shape[1]), *(term.precision for term in terms)])


@dataclass(frozen=True)
class Scale:
    """An outcome as two models: one that is robust to search in, and one in which loss is counted.

    Loss is `worth` times the sum, over units, of `counted` times the sizing model's mean.
    """

    search: Model
    sizing: Model
    covariates: Floats  # (units, columns): the `given` numbers
    counted: Floats  # how many of the window's units each row stands for
    unit_size: float  # 1 on the sizing model's scale, in the outcome's own unit
    unit: LossUnit
    is_scatter: bool = False
    # Where the models are of one direction of a measurement with a target: each unit's loss, had it been so much less.
    loss_at: Callable[[Floats], Floats] | None = None

    @property
    def is_count(self) -> bool:
        return self.unit in ("units", "defects")

    @property
    def worth(self) -> float:
        return 1.0 if self.is_count else self.unit_size / float(self.counted.sum())

    @property
    def loss(self) -> float | None:
        return float(self.counted @ self.defects) if self.is_count else None

    @property
    def defects(self) -> Floats:
        return self.sizing.y if self.loss_at is None else self.loss_at(np.zeros(len(self.counted)))

    def start(self) -> Fitted:
        first = fit_background(self.search, self.covariates, _precision(self.covariates, ()))
        start = Fitted(self.covariates, (), first)
        if not first.model.background.is_smooth:
            return start
        # Within a bin, a smooth drift still rises along with any slow number.
        return start.adjusted(UNSHRUNK * first.drift_within_bins()[:, None])

    def sized(self, model: Fitted) -> Fitted:
        return model if self.sizing is self.search else Fitted.of(self.sizing, model.covariates, model.terms)

    def toward(self, direction: int, response: Response) -> "Scale":
        """The distance from a target hardly shows a small shift of a centred process. The values themselves do."""
        values = direction * _winsorized(response.values.astype(np.float64))
        spread = float(np.nanstd(values)) or 1.0

        def loss_at(less: Floats) -> Floats:
            moved = replace(
                response, values=(response.values - direction * spread * less).astype(response.values.dtype)
            )
            return np.nan_to_num(1.0 * moved.outside if self.is_count else moved.harm / self.unit_size)

        search = _model(self.search, "measure", normal_scores(values))
        sizing = _model(self.search, "measure", (values - np.nanmean(values)) / spread)
        return replace(self, search=search, sizing=sizing, loss_at=loss_at)

    def of_scatter(self, level: Fit, spread: float) -> "Scale":
        """How far measurements lie from what `level` expects. Scatter that only grows with the level is no news."""
        distance = np.where(self.search.weights > 0, spread * np.abs(level.model.y - level.mean), np.nan)
        expected = level.terms @ level.coefficients
        covariates = np.column_stack([self.covariates, expected, np.abs(expected)])
        search = _model(self.search, "measure", normal_scores(distance))
        scatter = replace(self, search=search, covariates=covariates, is_scatter=True)
        if self.is_count:
            return scatter
        squares = _winsorized(distance) ** 2
        variance = float(np.nanmean(squares)) or 1.0
        return replace(
            scatter, sizing=_model(self.search, "count", squares / variance), unit_size=variance, unit="variance"
        )


def _model(like: Model, family: Family, y: Floats) -> Model:
    return replace(like, family=family, y=np.where(like.weights > 0, y, 0.0))


def signed(response: Response, model: Fitted) -> tuple[Fit, float]:
    """The same terms, fitted to the measurement itself; and the size of 1 in that fit."""
    values = _winsorized(response.values.astype(np.float64))
    spread = float(np.nanstd(values)) or 1.0
    measure = _model(model.fit.model, "measure", (values - np.nanmean(values)) / spread)
    return Fitted.of(measure, model.covariates, model.terms).fit, spread


def why_not(table: UnitTable, response: Response) -> str | None:
    """Why the outcome cannot be explained at all."""
    values = response.values[~np.isnan(response.values)]
    if np.isnan(response.values[table.in_window]).all():
        return "No unit in the window has a result."
    inside = response.values[table.in_window & ~np.isnan(response.values)]
    if len(inside) < min(_LEAST_DEFECTS, len(values)):
        return f"Too few units in the window have a result: {len(inside)}."
    if response.kind != "measure" and values.any() and not inside.any():
        return "There are no defects in the window."
    if len(values) < _LEAST_UNITS:
        return f"Only {len(values)} units have a result; at least {_LEAST_UNITS} are needed."
    if response.part is not None and (parts := response.part.max() + 1) < _LEAST_UNITS // 2:
        return f"The rows repeat the results of only {parts} parts; at least {_LEAST_UNITS // 2} are needed."
    if values.min() == values.max():
        return "There are no defects." if response.kind != "measure" and not values[0] else "The result never varies."
    if response.kind != "measure" and np.count_nonzero(values) < _LEAST_DEFECTS:
        return f"There are too few defects to explain: {np.count_nonzero(values)}."
    if response.kind == "binary" and (good := np.count_nonzero(values == 0)) < _LEAST_DEFECTS:
        return f"There are too few good units to compare the defects with: {good}."
    return None


def scale_of(table: UnitTable, response: Response) -> Scale:
    tested = ~np.isnan(response.values)
    stands_for = np.where(tested, 1.0 if response.weights is None else response.weights, 0.0)
    weights = stands_for * stands_for.sum() / (stands_for @ stands_for)
    if response.part is not None:
        weights = weights / np.maximum(np.bincount(response.part, tested), 1)[response.part]
    counted, values = stands_for * table.in_window, response.values.astype(np.float64)
    givens = table.of_origin("given")
    events = int(weights.clip(max=1) @ (tested if response.kind == "measure" else values > 0))
    background = _background(table, response, givens, int(np.clip(events // 5, 8, 96)))
    plain, covariates = (
        Model(response.kind, np.nan_to_num(values), weights, background),
        _covariates(givens, len(table)),
    )
    if response.kind == "binary":
        return Scale(plain, plain, covariates, counted, 1.0, "units")
    if response.kind == "count":
        return Scale(_model(plain, "count", _events(values)), plain, covariates, counted, 1.0, "defects")
    search = _model(plain, "measure", normal_scores(response.harm))
    if _LEAST_OUTSIDE <= response.outside.sum() < tested.sum():
        return Scale(search, _model(plain, "binary", response.outside.astype(float)), covariates, counted, 1.0, "units")
    harm = _winsorized(response.harm)
    spread = float(np.nanstd(harm)) or 1.0
    return Scale(
        search, _model(plain, "measure", (harm - np.nanmean(harm)) / spread), covariates, counted, spread, "mean"
    )


def _winsorized(values: Floats) -> Floats:
    """A few mistyped readings would outweigh all the others. For normal values the bounds lie 12 deviations out."""
    low, high = np.nanquantile(values, [0.01, 0.99], method="nearest")
    return np.clip(values, low - 2 * (high - low), high + 2 * (high - low)) if low < high else values


def _events(counts: Floats) -> Floats:
    """One unit with a hundred pinholes is one event, not a hundred."""
    capped: Floats = np.minimum(counts, np.quantile(counts[counts > 0], 0.98, method="higher"))
    if np.count_nonzero(counts == 0) < _SPARSE * np.count_nonzero(counts >= 0):
        return capped
    # The fit would take each clump for a bad batch, and then find too little noise among units.
    damped = np.log1p(capped)
    return damped * float(np.nanmean(damped) / np.nanvar(damped))


def _covariates(givens: list[Column], units: int) -> Floats:
    bases = []
    for column in givens:
        if not column.levels:
            values = column.values.astype(np.float64)
            z, ranks = np.clip((values - np.nanmean(values)) / (np.nanstd(values) or 1), -5, 5), normal_scores(values)
            bases += [z, *(np.maximum(ranks - knot, 0) for knot in _KNOTS), np.isnan(values)]
    return np.asarray(np.nan_to_num(np.array(bases, float)).reshape(-1, units).T)


def _commonest(codes: Ints) -> Ints:
    """The rarest levels of a label with very many share one."""
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), _MOST_LEVELS)[codes]


def _background(table: UnitTable, response: Response, givens: list[Column], bins: int) -> Background:
    labels = [_commonest(column.codes) for column in givens if column.levels]
    if len(labels) > 1 and (product := crossed(labels, len(table))).max() < _MOST_CROSSED:
        labels.append(product)  # one size of one style may be harder to make than either says
    zeros = np.zeros(len(table), np.int64)
    batch, clock = table.batch if response.part is None else None, table.made
    if clock is None:
        return Background.of(zeros if batch is None else batch, labels, zeros, np.empty(0), 1.0)
    trials = len(table) if response.part is None else int(response.part.max()) + 1
    if batch is None or batch.max() + 1 > len(table) / 2:
        # Units made one after another share more than the drift holds, whether or not a batch is declared.
        batch = equal_bins(clock, min(trials // _UNITS_IN_RUN, 10_000))
    time_bin = equal_bins(clock, bins)
    bin_times = np.bincount(time_bin, clock - clock.min()) / np.bincount(time_bin)
    # From the usual width of a bin, so that a gap in the data does not stretch the drift's memory.
    span = float(np.median(np.diff(bin_times))) * len(bin_times) if len(bin_times) > 1 else 1.0
    return Background.of(batch, labels, time_bin, bin_times, span / 10)
