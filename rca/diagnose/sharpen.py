"""Turns a lead from the coarse search into a term: a limit in the sensor's unit, an onset, a needed condition."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import ndtr, ndtri

from rca.diagnose.departure import lifetime, tracks_of, usual_levels
from rca.diagnose.screen import VAGUE, Lead, centred, exact_scores, with_dose
from rca.diagnose.shapes import TIME_BINS, timing
from rca.diagnose.space import Probe, machines_of, step_time
from rca.diagnose.term import Bend, Curve, Fitted, Term, Timing
from rca.model.arrays import Floats, Mask
from rca.model.result import Candidate
from rca.model.table import Column, UnitTable
from rca.stats.changes import CHANGE_POINT_DROP

# In log likelihood: what a more particular explanation must gain over a plainer one.
_PARTICULAR = 1.5
_SECOND_SIDE = 4.0
_CONDITION_ALPHA = 0.01
_KNOT_SHARES = ndtr(np.array([-3, -1, -0.4, 0, 0.35, 0.7, 1, 1.25, 1.5, 1.75, 2, 2.4]))


def label(column: Column, code: int) -> Candidate:
    name = column.levels[code]
    if column.origin == "machine":
        return Candidate(step=column.step, machine=name, factor=column.factor)
    return Candidate(step=column.step, factor=column.factor, level=name)


def blamed(table: UnitTable, probe: Probe) -> Candidate:
    column, other = probe.track.column, probe.track.other
    if column.levels:
        return label(column, probe.scope // (len(other.levels) if other else 1))
    names = machines_of(table, column)[1]
    machine = names[0] if len(names) == 1 else None if other or probe.everywhere else names[probe.scope]
    return Candidate(step=None if column.origin == "ambient" else column.step, machine=machine, factor=column.factor)


def sharpen(table: UnitTable, current: Fitted, lead: Lead) -> Term:
    other = lead.probe.track.other
    condition = (other, lead.probe.scope % len(other.levels)) if other else None
    term = _term(table, current, lead, condition)
    if condition is None and (condition := _needed_condition(table, current, term)):
        return _term(table, current, lead, condition)
    return term


def _term(table: UnitTable, current: Fitted, lead: Lead, condition: tuple[Column, int] | None) -> Term:
    scope = np.ones(len(table), bool) if condition is None else condition[0].codes == condition[1]
    make = _label_term if lead.probe.track.column.levels else _number_term
    return replace(make(table, current, lead, scope), only_with=condition and label(*condition))


def _needed_condition(table: UnitTable, current: Fitted, term: Term) -> tuple[Column, int] | None:
    """A product, or a machine at another step, without which there is no harm."""
    conditions = [
        (column, code)
        for column in sorted(table.columns, key=lambda c: c.node)
        if column.origin in ("given", "machine") and column.step != term.column.step and 1 < len(column.levels) <= 12
        for code in range(len(column.levels))
    ]
    if not conditions:
        return None
    whole = current.having([*current.terms, term], rescale=False)
    z = exact_scores(whole.fit, (term.raw[:, 0] * (column.codes == code) for column, code in conditions))
    column, code = conditions[int(np.argmax(z.round(4)))]
    if z.max() < -ndtri(_CONDITION_ALPHA / len(conditions)):
        return None
    inside = centred(term.raw[:, 0] * (column.codes == code), current.fit.information)
    elsewhere = exact_scores(with_dose(current.fit, current.precision, inside), [term.raw[:, 0]])
    return (column, code) if elsewhere[0] < 2.5 else None


def _label_term(table: UnitTable, current: Fitted, lead: Lead, scope: Mask) -> Term:
    probe, column = lead.probe, lead.probe.track.column
    candidate = blamed(table, probe)
    inside = scope & (column.codes == column.levels.index(candidate.machine or candidate.level or ""))
    present = np.where(column.codes >= 0, 1.0, np.nan)
    clock = step_time(table, column.step)
    dose, exposed, when = inside * present, inside, Timing("always" if column.origin == "machine" else "chronic")
    if clock is not None and probe.form != "level":
        on_machine = inside * present
        when, shape = _onset(current, probe, clock, on_machine)
        dose, exposed = on_machine * shape, inside & (clock >= (when.onset or (-np.inf,))[0 if not when.onset else 1])
        exposed &= clock < (when.ended or np.inf)
    elif clock is not None and column.origin != "machine":
        when = lifetime(clock[inside], clock)
    return Term(lead, candidate, dose[:, None], np.array([VAGUE]), timing=when, exposed=exposed)


def _onset(current: Fitted, probe: Probe, clock: Floats, on_machine: Floats) -> tuple[Timing, Floats]:
    """The profile of the score over a fine grid of onsets."""
    coarse = probe.track.shapes.doses[:, probe.shape]
    grid = np.quantile(clock[~np.isnan(on_machine)], np.linspace(0, 1, 4 * TIME_BINS + 1))
    start = grid[4 * int(np.argmax(coarse > 0))]
    last = np.flatnonzero(coarse > 0)[-1] + 1 if probe.form != "ramp" else np.count_nonzero(coarse < 1)
    end = grid[4 * last]
    if probe.form == "during":
        ends = grid[grid > start]
        if len(ends):
            end = ends[
                np.argmax(exact_scores(current.fit, (on_machine * timing("during", clock, start, e) for e in ends)))
            ]
    starts = grid[grid < end] if end > grid[0] else grid[:1]
    z = exact_scores(current.fit, (on_machine * timing(probe.form, clock, s, end + 1) for s in starts)).clip(0)
    best, likely = int(np.argmax(z)), np.flatnonzero(z**2 >= z.max() ** 2 - CHANGE_POINT_DROP)
    onset = starts[best], grid[max(likely[0] - 1, 0)], grid[likely[-1] + 1]
    ended = end if probe.form == "during" and end < grid[-1] else None
    pattern = "ramp" if probe.form == "ramp" else "episode" if ended else "shift"
    return Timing(pattern, onset, ended), timing(probe.form, clock, starts[best], end + 1)  # type: ignore[arg-type]


def _frames(table: UnitTable, probe: Probe, scope: Mask) -> Iterator[tuple[float, str | None, Curve]]:
    """Ways to compare values between machines, with what each must gain: from each one's own usual level, on the
    raw scale, or on one machine alone."""
    column = probe.track.column
    values, tracks = column.values.astype(np.float64), tracks_of(table, column)
    usual, scale = usual_levels(values, tracks)

    def curve(origin: Floats, scope: Mask) -> Curve:
        low, high = np.nanquantile((values - origin) / scale, [0.001, 0.999])
        return Curve(origin, scale, (float(low), float(high)), scope, ())

    yield 0.0, next(iter(tracks)) if len(tracks) == 1 else None, curve(usual, scope)
    if len(tracks) > 1:
        common = np.median([usual[rows[0]] for rows in tracks.values()])
        yield 0.5, None, curve(np.full(len(values), common), scope)
        machine, names = machines_of(table, column)
        if name := blamed(table, probe).machine:
            yield _PARTICULAR, name, curve(usual, scope & (machine == names.index(name)))


def _number_term(table: UnitTable, current: Fitted, lead: Lead, scope: Mask) -> Term:
    probe, values = lead.probe, lead.probe.track.column.values
    sides = {"above": (1,), "below": (-1,)}.get(probe.form, (1, -1))
    options = []
    for penalty, machine, frame in _frames(table, probe, scope):
        z = frame.z(values)
        evidence, bends = max((_best_bend(current, frame, z, side) for side in sides), key=lambda found: found[0])
        options.append((round(evidence - penalty, 3), -penalty, machine, replace(frame, bends=bends)))
    *_, machine, curve = max(options, key=lambda option: option[:2])

    z, candidate = curve.z(values), blamed(table, probe).model_copy(update={"machine": machine})
    one = current.having([*current.terms, Term(lead, candidate, curve.doses(values), np.array([VAGUE]))], rescale=False)
    evidence, bends = _best_bend(one, curve, z, -curve.bends[0].side, outward=True)
    if evidence > one.fit.evidence + _SECOND_SIDE / len(sides):
        curve = replace(curve, bends=curve.bends + bends)

    low, _, middle, *_ = knots = np.nanquantile(z, [0.08, 0.25, 0.5, 0.8, 0.94])
    cushion = [Bend(-1, -low), Bend(-1, -middle), *(Bend(1, knot) for knot in knots[2:])]
    curve = replace(curve, cushion=tuple(cushion))
    doses = curve.doses(values)
    reach = np.nanmax(doses, axis=0)
    give = 0.25 * abs(one.fit.coefficients[-1]) * reach[0] + 1e-3
    precision = np.where(np.arange(len(reach)) < len(curve.bends), VAGUE / 4, (reach / give) ** 2 + VAGUE)
    return Term(lead, candidate, doses, precision, curve=curve)


def _best_bend(current: Fitted, frame: Curve, z: Floats, side: int, outward: bool = False) -> tuple[float, tuple[Bend]]:
    """The best hinge and the best step by score; a refit decides between the two."""
    knots = np.unique(np.nanquantile(side * z[frame.scope], _KNOT_SHARES[3 * outward :], method="lower"))
    found = []
    for penalty, cap in ((0.0, np.inf), (2 * _PARTICULAR, 0.5))[: 2 - outward]:
        bends = [Bend(side, float(knot), cap) for knot, cap in product(knots, [cap])]
        scores = exact_scores(current.fit, (bend(z) * frame.scope for bend in bends))
        found.append((scores.max() ** 2 / 2 - penalty, penalty, bends[int(np.argmax(scores.round(4)))], scores.max()))
    if found[0][3] < 1:
        return current.fit.evidence, (found[0][2],)
    refits = [
        (
            with_dose(current.fit, current.precision, centred(bend(z) * frame.scope, current.fit.information)).evidence
            - penalty,
            (bend,),
        )
        for merit, penalty, bend, _ in found
        if merit >= 0.85 * max(found[0][0], found[-1][0]) - 0.5
    ]
    return max(refits, key=lambda refit: refit[0])
