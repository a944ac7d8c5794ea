"""Turns a score of the coarse search into a hypothesis: a limit in the sensor's unit, an onset, a condition."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from rca.detect.screen import VAGUE, Score, exact_scores, with_regressor
from rca.detect.shapes import TIME_BINS, timing
from rca.detect.space import Contrast
from rca.effects.outcome import Fitted
from rca.model.arrays import Floats, Mask
from rca.model.hypothesis import Curve, Hinge, Hypothesis, Onset, Term, Timing
from rca.model.table import Column, UnitTable
from rca.stats.changes import CHANGE_POINT_DROP, usual_levels
from rca.stats.mixed import Fit

# In log likelihood: what a more particular explanation must gain over a plainer one.
_PARTICULAR = 1.5
_SECOND_SIDE = 6.0
_FINER = 4
_STEP = 0.5  # standard deviations over which a step rises
_NOTICEABLE = 0.15  # rise in log odds, or in standard deviations of a measurement
_HARMLESS = 0.01  # of a cause's loss, what may lie within its safe range
_LEFT_AT_LIMIT = 0.25  # of that loss, what may remain with all units held at the limit
_CONDITION_ALPHA = 0.01
_KNOT_SHARES = ndtr(np.array([-3, -1, -0.4, 0, 0.35, 0.7, 1, 1.25, 1.5, 1.75, 2, 2.4]))


def refine(table: UnitTable, current: Fitted, score: Score) -> Hypothesis:
    if score.contrast.family.partner or score.contrast.form == "within":
        return _as_found(table, score)
    plain = _hypothesis(table, current, score, None)
    condition = score.contrast.condition or _needed_condition(table, current, plain.term)
    if condition is None:
        return plain
    joint = _hypothesis(table, current, score, condition)
    # Two faults that add up also make their common units the worst.
    apart = current.having([*current.terms, plain.term], rescale=False)
    both = _likelihood(apart, 1.0 * (condition[0].codes == condition[1]))
    together = current.having([*current.terms, joint.term], rescale=False).fit
    return plain if both > together.log_marginal_likelihood + _PARTICULAR else joint


def _as_found(table: UnitTable, score: Score) -> Hypothesis:
    """Two numbers together, or a band of one: no single limit describes the harm."""
    family, regressor = score.contrast.family, score.contrast.regressor()[:, None]
    term, partner = Term(family.column, regressor, np.array([VAGUE]), partner=family.partner), family.partner
    condition = score.contrast.condition
    return Hypothesis(
        family.column.candidate() if partner else score.contrast.candidate(table),
        float(np.exp(score.log_p)),
        Timing("chronic"),
        (family.column.node,),
        only_with=partner.candidate() if partner else condition and condition[0].candidate(code=condition[1]),
        column=family.column,
        counterfactual={term: np.minimum(regressor, 0)},
        exposed=regressor[:, 0] > 0,
    )


def _hypothesis(table: UnitTable, current: Fitted, score: Score, condition: tuple[Column, int] | None) -> Hypothesis:
    column = score.contrast.family.column
    scope = np.ones(len(table), bool) if condition is None else condition[0].codes == condition[1]
    only_with = condition and condition[0].candidate(code=condition[1])
    candidate, p_value = score.contrast.candidate(table), float(np.exp(score.log_p))
    blank = Hypothesis(candidate, p_value, Timing("chronic"), (column.node,), only_with=only_with, column=column)
    found = (_of_label if column.levels else _of_number)(table, current, score, scope, blank)
    if condition and column.levels and condition[0].step == column.step:  # one position of one machine
        position = column if column.origin != "machine" else condition[0]
        level, machine = (getattr(candidate, key) or getattr(only_with, key) for key in ("level", "machine"))
        both = position.candidate(machine, position.levels.index(level))
        return replace(found, candidate=both, only_with=None, column=position, path=(position.node,))
    return found


def _needed_condition(table: UnitTable, current: Fitted, term: Term) -> tuple[Column, int] | None:
    """A product, a machine at another step, or a position of this one, without which there is no harm."""

    def may_be_needed(column: Column) -> bool:
        if column.step == term.column.step:
            return {column.origin, term.column.origin} == {"machine", "factor"} and bool(term.column.levels)
        return column.origin in ("given", "machine")

    columns = (column for column in sorted(table.columns, key=lambda c: c.node) if 1 < len(column.levels) <= 12)
    conditions = [(column, code) for column in filter(may_be_needed, columns) for code in range(len(column.levels))]
    if not conditions:
        return None
    whole = current.having([*current.terms, term], rescale=False)
    z = exact_scores(whole.fit, (term.regressors[:, 0] * (column.codes == code) for column, code in conditions))
    column, code = conditions[int(np.argmax(z.round(4)))]
    if z.max() < -ndtri(_CONDITION_ALPHA / len(conditions)):
        return None
    inside = term.regressors[:, 0] * (column.codes == code)
    elsewhere = exact_scores(with_regressor(current.fit, current.precision, inside), [term.regressors[:, 0]])
    return (column, code) if elsewhere[0] < 2.5 else None


def _of_label(table: UnitTable, current: Fitted, score: Score, scope: Mask, blank: Hypothesis) -> Hypothesis:
    contrast, column = score.contrast, score.contrast.family.column
    inside = scope & (column.codes == column.levels.index(blank.candidate.machine or blank.candidate.level or ""))
    present = np.where(column.codes >= 0, 1.0, np.nan)
    clock = table.step_time(column.step)
    regressor, exposed, when = inside * present, inside, Timing("always" if column.origin == "machine" else "chronic")
    if clock is not None and contrast.form != "level":
        onset, end = _onset(current, contrast, clock, regressor)
        if contrast.form == "ramp":
            # Scores favour the gentler regressor when a machine fails outright, so refits decide.
            sudden = replace(contrast, shape=contrast.family.shapes.forms.index("since"))
            step = _onset(current, sudden, clock, regressor)
            rising, at_once = timing("ramp", clock, onset[0], end), timing("since", clock, step[0][0], step[1])
            if _likelihood(current, regressor * at_once) > _likelihood(current, regressor * rising):
                contrast, (onset, end) = sudden, step
        ended = end if contrast.form == "during" and end <= clock[inside].max() else None
        if contrast.form == "ramp" or ended or onset[0] > np.nanmin(clock):
            when = Timing("ramp" if contrast.form == "ramp" else "episode" if ended else "shift", onset, ended)
        regressor = regressor * timing(contrast.form, clock, onset[0], end)
        exposed = inside & (clock >= onset[1]) & (clock < (ended or np.inf))
    elif clock is not None and column.origin != "machine":
        when = Timing.of_label(clock[inside], clock)
    term = Term(column, regressor[:, None], np.array([VAGUE]))
    return replace(blank, timing=when, exposed=exposed, counterfactual={term: term.regressors * 0})


def _onset(current: Fitted, contrast: Contrast, clock: Floats, on_machine: Floats) -> tuple[Onset, float]:
    """The onset and the end, from the profile of the score over a finer grid."""
    coarse = contrast.family.shapes.regressors[:, contrast.shape]
    grid = np.quantile(clock[~np.isnan(on_machine)], np.linspace(0, 1, _FINER * TIME_BINS + 1))
    grid[-1] += 1

    def profile(spans: Iterable[tuple[float, float]]) -> Floats:
        return exact_scores(current.fit, (on_machine * timing(contrast.form, clock, *span) for span in spans)).clip(0)

    start = grid[_FINER * int(np.argmax(coarse > 0))]
    end = grid[_FINER * (np.count_nonzero(coarse < 1) if contrast.form == "ramp" else np.flatnonzero(coarse)[-1] + 1)]
    if contrast.form == "during":
        ends = grid[grid > start]
        end = ends[np.argmax(profile((start, end) for end in ends))]
    end = max(end, grid[0] + 1)
    z = profile((start, end) for start in grid[grid < end])
    likely = np.flatnonzero(z**2 >= z.max() ** 2 - CHANGE_POINT_DROP)
    return (grid[np.argmax(z)], grid[max(likely[0] - 1, 0)], grid[likely[-1] + 1]), end


def _frames(table: UnitTable, contrast: Contrast, scope: Mask) -> Iterator[tuple[float, str | None, Curve]]:
    """Ways to compare values between machines, with what each must gain: from each one's own usual level, on the
    raw scale, or on one machine alone."""
    column = contrast.family.column
    values, by_machine = column.values.astype(np.float64), table.rows_by_machine(column)
    usual, scale = usual_levels(values, by_machine.values())

    def curve(origin: Floats, scope: Mask) -> Curve:
        low, high = np.nanquantile((values - origin) / scale, [0.001, 0.999])
        return Curve(origin, scale, (float(low), float(high)), scope, ())

    if table.is_running_total(column):
        yield 0.0, None, curve(np.full(len(values), np.nanquantile(values, 0.1)), scope)
        return
    yield 0.0, next(iter(by_machine)) if len(by_machine) == 1 else None, curve(usual, scope)
    if len(by_machine) > 1:
        common = np.median([usual[rows[0]] for rows in by_machine.values()])
        yield 0.5, None, curve(np.full(len(values), common), scope)
        machine, names = table.machines_of(column)
        if name := contrast.candidate(table).machine:
            yield _PARTICULAR, name, curve(usual, scope & (machine == names.index(name)))


def _of_number(table: UnitTable, current: Fitted, score: Score, scope: Mask, blank: Hypothesis) -> Hypothesis:
    """As a chronic cause: without it, the number would have kept to its safe range."""
    contrast, column = score.contrast, score.contrast.family.column
    values = column.values
    sides = {"above": (1,), "below": (-1,)}.get(contrast.form, (1, -1))
    options = []
    for penalty, machine, frame in _frames(table, contrast, scope):
        z = frame.z(values)
        likelihood, hinges = max((_best_hinge(current, frame, z, side) for side in sides), key=lambda found: found[0])
        options.append((round(likelihood - penalty, 3), -penalty, machine, replace(frame, hinges=hinges)))
    *_, machine, curve = max(options, key=lambda option: option[:2])

    z = curve.z(values)
    curve = replace(curve, hinges=(_further_out(current, curve, z),))
    one = current.having([*current.terms, Term(column, curve.regressors(values), np.array([VAGUE]))], rescale=False)
    likelihood, hinges = _best_hinge(one, curve, z, -curve.hinges[0].side, outward=True)
    leaves_a_range = column.origin != "tool" and max(hinges[0].knot, curve.hinges[0].knot) > 0
    if leaves_a_range and likelihood > one.fit.log_marginal_likelihood + _SECOND_SIDE / len(sides) ** 2:
        both = with_regressor(one.fit, one.precision, hinges[0](z) * curve.scope)
        # Where the first hinge reaches that far, the second may only flatten its slope.
        reaches = curve.hinges[0].knot + hinges[0].knot < 0 and np.isinf(curve.hinges[0].cap)
        if both.coefficients[-1] > reaches * (both.coefficients[-2] + both.errors[-1]):
            curve = replace(curve, hinges=curve.hinges + hinges)

    low, _, middle, *_ = knots = np.nanquantile(z, [0.08, 0.25, 0.5, 0.8, 0.94])
    shrunken = [Hinge(-1, -low), Hinge(-1, -middle), *(Hinge(1, knot) for knot in knots[2:])]
    curve = replace(curve, shrunken=tuple(shrunken))
    regressors, slope = curve.regressors(values), abs(float(one.fit.coefficients[-1])) + 1e-6
    reach = np.nanmax(regressors, axis=0)
    curve = replace(curve, slack=min(_NOTICEABLE / slope, float(reach[0]) / 4))
    give = 0.25 * slope * reach[0] + 1e-3
    precision = np.where(np.arange(len(reach)) < len(curve.hinges), VAGUE / 4, (reach / give) ** 2 + VAGUE)
    ends = {hinge.side: _safe_end(hinge.side * z[curve.scope], hinge) for hinge in curve.hinges}
    side = curve.hinges[0].side
    ends = {side: (float(np.nanmin(side * z)), 0.0)} if column.origin == "tool" else ends
    if not ends[side][1] and column.origin != "tool" and np.isinf(curve.hinges[0].cap):
        ends[side] = max(ends[side][0], _where_harm_begins(one.fit, curve.hinges[0], z, regressors[:, 0])), 0.0
    curve = replace(curve, safe={side: end[0] for side, end in ends.items()}, gap={s: e[1] for s, e in ends.items()})
    low, high = curve.limit(-1), curve.limit(1)
    held = np.where(curve.scope, np.clip(values, low, high), values)
    return replace(
        blank,
        candidate=column.candidate(machine),
        counterfactual={Term(column, regressors, precision, curve): curve.regressors(held)},
        exposed=curve.scope & ((values < low) | (values > high)),
    )


def _where_harm_begins(fit: Fit, hinge: Hinge, z: Floats, regressor: Floats) -> float:
    """A steep rise in log odds starts long before any unit fails, so the limit may lie well past the hinge's knot."""
    slope, regressor = abs(fit.coefficients[-1]), np.nan_to_num(regressor)
    without = fit.model.mean(fit.eta - slope * regressor)
    if not (harmed := (excess := fit.mean - without) > 0).any():
        return -np.inf
    begins = np.quantile(hinge.side * z[harmed], _HARMLESS, weights=excess[harmed], method="inverted_cdf")
    # Past a steep rise, few units lie short of that value, and yet it may be as harmful as any.
    held = fit.model.mean(fit.eta - slope * np.maximum(regressor - hinge(np.array(hinge.side * begins)), 0))
    return float(begins) if np.sum(held - without) < _LEFT_AT_LIMIT * excess.sum() else -np.inf


def _safe_end(z: Floats, hinge: Hinge) -> tuple[float, float]:
    """The last safe value, and the width of the empty range after it.

    Harm that grows all along is counted from the usual value. A number that is run at a few settings is safe up to the
    last good one, whichever is the usual.
    """
    z, knot = np.sort(z[~np.isnan(z)]), hinge.knot
    usual = knot if np.isfinite(hinge.cap) else max(knot, min(float(np.median(z)), 0.0))
    # Slices of time that span a change of setting leave the range between two settings sparse, and not empty.
    for apart, least in ((1, z.std() / 2), (len(z) // 10 + 1, z.std())):
        widths, below = z[apart:] - z[:-apart], np.arange(1, len(z) - apart + 1) / len(z)
        is_gap = (widths > least) & (z[apart:] > knot) & (below >= 0.1) & (below <= 0.98 - 2 * (apart - 1) / len(z))
        if is_gap.any():
            near = np.flatnonzero(is_gap[: is_gap.argmax() + apart])
            gap = near[np.argmax(widths[near])]
            if z[gap] <= max(knot, 0) + widths[gap] / 4:
                return float(z[gap]), float(widths[gap])
    return usual, 0.0


def _best_hinge(
    current: Fitted, frame: Curve, z: Floats, side: int, outward: bool = False
) -> tuple[float, tuple[Hinge]]:
    """The best hinge and the best step by score; where they are close, refits decide. Returns the likelihood too."""
    knots = _knots(side * z[frame.scope], _KNOT_SHARES[3 * outward :])
    best: list[tuple[float, float, Hinge]] = []
    for penalty, cap in [(0.0, np.inf)] + [(2 * _PARTICULAR, _STEP)] * (
        not outward or bool(frame.hinges[0].cap < np.inf)
    ):
        widths = np.diff(knots, append=np.inf) if cap < np.inf else np.full(len(knots), np.inf)
        hinges = [Hinge(side, float(knot), min(cap, width)) for knot, width in zip(knots, widths, strict=True)]
        hinges += _sharpest(current.fit, side, np.where(frame.scope, z, np.nan), knots[0]) if cap < np.inf else []
        scores = exact_scores(current.fit, (hinge(z) * frame.scope for hinge in hinges))
        best.append((max(scores.max(), 0) ** 2 / 2 - penalty, penalty, hinges[int(np.argmax(scores.round(4)))]))
    if max(merit for merit, _, _ in best) < 0.5:
        return current.fit.log_marginal_likelihood, (best[0][2],)
    refits = []
    for merit, penalty, hinge in best:
        if merit >= 0.85 * max(merit for merit, _, _ in best) - 0.5:
            refits.append((_likelihood(current, hinge(z) * frame.scope) - penalty, (hinge,)))
    return max(refits, key=lambda refit: refit[0])


def _sharpest(fit: Fit, side: int, z: Floats, least: float) -> list[Hinge]:
    """A short step about the value that parts the residuals best, which may lie anywhere between two knots."""
    rows = np.flatnonzero(~np.isnan(z))
    rows = rows[np.argsort(-side * z[rows], kind="stable")]
    sums, weights = np.cumsum(fit.residuals[rows]), np.cumsum(fit.information[rows])
    merit = (sums - weights * sums[-1] / weights[-1]) / np.sqrt(
        weights * (1.02 - weights / weights[-1]) + weights[-1] / 50
    )
    knot = float(side * z[rows[np.argmax(merit)]]) - _STEP / 4
    return [Hinge(side, knot, _STEP / 2)] if knot >= least else []


def _further_out(current: Fitted, curve: Curve, z: Floats) -> Hinge:
    """Scores place the hinge of a strong cause too early, since batches and drift have absorbed its worst."""
    hinge = curve.hinges[0]
    knots, best = _knots(hinge.side * z[curve.scope], _KNOT_SHARES), _likelihood(current, hinge(z) * curve.scope)
    for knot in knots[knots > hinge.knot]:
        moved = replace(hinge, knot=float(knot))
        if (likelihood := _likelihood(current, moved(z) * curve.scope)) < best + 0.1:
            break
        hinge, best = moved, likelihood
    return hinge


def _knots(z: Floats, shares: Floats) -> Floats:
    return np.unique(np.nanquantile(z, shares, method="lower"))


def _likelihood(current: Fitted, regressor: Floats) -> float:
    return with_regressor(current.fit, current.precision, regressor).log_marginal_likelihood
