"""Turns a lead from the coarse search into a term: a limit in the sensor's unit, an onset, a needed condition."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from rca.diagnose.departure import lifetime, tracks_of, usual_levels
from rca.diagnose.screen import VAGUE, Lead, centred, exact_scores, with_dose
from rca.diagnose.shapes import TIME_BINS, timing
from rca.diagnose.space import Probe, machines_of, step_time
from rca.diagnose.term import Bend, Curve, Fitted, Onset, Term, Timing
from rca.model.arrays import Floats, Mask
from rca.model.result import Candidate
from rca.model.table import Column, UnitTable
from rca.stats.changes import CHANGE_POINT_DROP

# In log likelihood: what a more particular explanation must gain over a plainer one.
_PARTICULAR = 1.5
_SECOND_SIDE = 6.0
_STRONG = 6.0  # z
_FINER = 4
_STEP = 0.5  # standard deviations over which a step rises
_NOTICEABLE = 0.15  # rise in log odds, or in standard deviations of a measurement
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
    plain = _term(table, current, lead, None)
    condition = (other, lead.probe.scope % len(other.levels)) if other else _needed_condition(table, current, plain)
    if condition is None:
        return plain
    joint = _term(table, current, lead, condition)
    # Two faults that add up also make their common units the worst.
    apart = current.having([*current.terms, plain], rescale=False)
    both = with_dose(
        apart.fit, apart.precision, centred(1.0 * (condition[0].codes == condition[1]), apart.fit.information)
    )
    together = current.having([*current.terms, joint], rescale=False).fit
    return plain if both.evidence > together.evidence + _PARTICULAR else joint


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
        onset, end = _onset(current, probe, clock, dose)
        if probe.form == "ramp" and lead.z > _STRONG:
            # Scores favour the gentler dose when a machine fails outright, so refits decide.
            sudden = replace(probe, shape=probe.track.shapes.forms.index("since"))
            step = _onset(current, sudden, clock, dose)
            rising, at_once = timing("ramp", clock, onset[0], end), timing("since", clock, step[0][0], step[1])
            if _evidence(current, dose * at_once) > _evidence(current, dose * rising):
                probe, (onset, end) = sudden, step
        ended = end if probe.form == "during" and end <= clock[inside].max() else None
        when = Timing("ramp" if probe.form == "ramp" else "episode" if ended else "shift", onset, ended)
        dose = dose * timing(probe.form, clock, onset[0], end)
        exposed = inside & (clock >= onset[1]) & (clock < (ended or np.inf))
    elif clock is not None and column.origin != "machine":
        when = lifetime(clock[inside], clock)
    return Term(lead, candidate, dose[:, None], np.array([VAGUE]), timing=when, exposed=exposed)


def _onset(current: Fitted, probe: Probe, clock: Floats, on_machine: Floats) -> tuple[Onset, float]:
    """The onset and the end, from the profile of the score over a finer grid."""
    coarse = probe.track.shapes.doses[:, probe.shape]
    grid = np.quantile(clock[~np.isnan(on_machine)], np.linspace(0, 1, _FINER * TIME_BINS + 1))
    grid[-1] += 1

    def profile(spans: Iterable[tuple[float, float]]) -> Floats:
        return exact_scores(current.fit, (on_machine * timing(probe.form, clock, *span) for span in spans)).clip(0)

    start = grid[_FINER * int(np.argmax(coarse > 0))]
    end = grid[_FINER * (np.count_nonzero(coarse < 1) if probe.form == "ramp" else np.flatnonzero(coarse)[-1] + 1)]
    if probe.form == "during":
        ends = grid[grid > start]
        end = ends[np.argmax(profile((start, end) for end in ends))]
    end = max(end, grid[0] + 1)
    z = profile((start, end) for start in grid[grid < end])
    likely = np.flatnonzero(z**2 >= z.max() ** 2 - CHANGE_POINT_DROP)
    return (grid[np.argmax(z)], grid[max(likely[0] - 1, 0)], grid[likely[-1] + 1]), end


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
    if lead.z > _STRONG:
        curve = replace(curve, bends=(_further_out(current, curve, z),))
    one = current.having([*current.terms, Term(lead, candidate, curve.doses(values), np.array([VAGUE]))], rescale=False)
    evidence, bends = _best_bend(one, curve, z, -curve.bends[0].side, outward=True)
    leaves_a_range = max(bends[0].knot, curve.bends[0].knot) > 0
    if leaves_a_range and evidence > one.fit.evidence + _SECOND_SIDE / len(sides) ** 2:
        curve = replace(curve, bends=curve.bends + bends)

    low, _, middle, *_ = knots = np.nanquantile(z, [0.08, 0.25, 0.5, 0.8, 0.94])
    cushion = [Bend(-1, -low), Bend(-1, -middle), *(Bend(1, knot) for knot in knots[2:])]
    curve = replace(curve, cushion=tuple(cushion))
    doses, slope = curve.doses(values), abs(float(one.fit.coefficients[-1])) + 1e-6
    reach = np.nanmax(doses, axis=0)
    curve = replace(curve, slack=min(_NOTICEABLE / slope, float(reach[0]) / 4))
    give = 0.25 * slope * reach[0] + 1e-3
    precision = np.where(np.arange(len(reach)) < len(curve.bends), VAGUE / 4, (reach / give) ** 2 + VAGUE)
    return Term(lead, candidate, doses, precision, curve=curve)


def _best_bend(current: Fitted, frame: Curve, z: Floats, side: int, outward: bool = False) -> tuple[float, tuple[Bend]]:
    """The best hinge and the best step by score; where they are close, refits decide. Returns the evidence too."""
    knots = _knots(side * z[frame.scope], _KNOT_SHARES[3 * outward :])
    best: list[tuple[float, float, Bend]] = []
    for penalty, cap in [(0.0, np.inf)] + [(2 * _PARTICULAR, _STEP)] * (not outward):
        bends = [Bend(side, float(knot), cap) for knot in knots]
        scores = exact_scores(current.fit, (bend(z) * frame.scope for bend in bends))
        best.append((max(scores.max(), 0) ** 2 / 2 - penalty, penalty, bends[int(np.argmax(scores.round(4)))]))
    if max(merit for merit, _, _ in best) < 0.5:
        return current.fit.evidence, (best[0][2],)
    refits = []
    for merit, penalty, bend in best:
        if merit >= 0.85 * max(merit for merit, _, _ in best) - 0.5:
            refits.append((_evidence(current, bend(z) * frame.scope) - penalty, (bend,)))
    return max(refits, key=lambda refit: refit[0])


def _further_out(current: Fitted, curve: Curve, z: Floats) -> Bend:
    """Scores place the bend of a strong cause too early, since batches and drift have absorbed its worst."""
    bend = curve.bends[0]
    knots, best = _knots(bend.side * z[curve.scope], _KNOT_SHARES), _evidence(current, bend(z) * curve.scope)
    for knot in knots[knots > bend.knot]:
        moved = replace(bend, knot=float(knot))
        if (evidence := _evidence(current, moved(z) * curve.scope)) < best + 0.1:
            break
        bend, best = moved, evidence
    return bend


def _knots(z: Floats, shares: Floats) -> Floats:
    return np.unique(np.nanquantile(z, shares, method="lower"))


def _evidence(current: Fitted, dose: Floats) -> float:
    return with_dose(current.fit, current.precision, centred(dose, current.fit.information)).evidence
