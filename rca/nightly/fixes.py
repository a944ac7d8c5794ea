"""Whether a fix worked.

An engineer acts when defects are at their worst, so they tend to fall whatever is done. Units made after the fix
are therefore never compared with those just before it, but with units that the cause did not touch.
"""

from datetime import datetime
from typing import Literal

import numpy as np

from rca.model.arrays import Floats, Mask
from rca.model.history import FixCheck
from rca.model.memory import Action, Tracked
from rca.model.result import Finding, Interval
from rca.model.table import Response, UnitTable
from rca.nightly.identity import named
from rca.report.numbers import counted, number
from rca.stats.intervals import independent_groups, slope
from rca.stats.linear import Partial

FEWEST_UNITS = 30
FEWEST_GROUPS = 4
Verdict = Literal["confirmed", "partial", "failed", "too_early"]
VERDICTS: dict[Verdict, str] = {
    "confirmed": "The fix worked.",
    "partial": "The fix helped, but some harm remains.",
    "failed": "The fix has not worked.",
    "too_early": "Too early to tell.",
}


def response_of(table: UnitTable, outcome: str | None) -> Response | None:
    return next((response for response in table.responses if response.name == outcome), None)


def is_rate(response: Response) -> bool:
    return response.kind == "binary" or response.limits is not None


def badness(response: Response) -> Floats:
    """Each unit's outcome, such that higher is worse."""
    values = response.values.astype(float)
    if response.limits is None:
        return -values if response.worse == "lower" else values
    low, high = response.limits
    outside = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
    return np.where(np.isnan(values), np.nan, outside)


def made(table: UnitTable, finding: Finding) -> Floats:
    """When each unit began the finding's step, or the nearest known time."""
    time = np.full(len(table), np.nan) if table.time is None else table.time
    if stays := table.stays.get(finding.step or ""):
        for nearer in (stays.end, stays.start):
            time = np.where(np.isnan(nearer), time, nearer)
    return time


def reached(table: UnitTable, finding: Finding) -> Mask:
    """The units that passed the finding's machine, or all where it names none."""
    stays = table.stays.get(finding.step or "")
    if stays is None or finding.machine is None:
        return np.ones(len(table), bool)
    if finding.machine not in stays.machines:
        return np.zeros(len(table), bool)
    return np.asarray(stays.machine == stays.machines.index(finding.machine))


def harm(table: UnitTable, response: Response, finding: Finding) -> Interval | None:
    """The avoidable loss, spread over the window's units that the cause could reach while it lasted."""
    tested = table.in_window & ~np.isnan(response.values)
    time = made(table, finding)
    scope = tested & reached(table, finding) & ~(time < _seconds(finding.onset)) & ~(time > _seconds(finding.ended))
    if finding.avoidable is None or not scope.any():
        return None
    is_mean = response.kind == "measure" and not is_rate(response)
    share = (tested.sum() if is_mean else 1) / scope.sum()
    return scaled(finding.avoidable, -share if finding.avoidable.estimate < 0 else share)


def scaled(size: Interval, factor: float) -> Interval:
    low, high = sorted((size.low * factor, size.high * factor))
    return Interval(estimate=size.estimate * factor, low=low, high=high)


def check(table: UnitTable, tracked: Tracked, fix: Action) -> FixCheck:
    finding, response = tracked.finding, response_of(table, tracked.outcome)
    # Later nights dilute the claim with mended units.
    claims = [h for h in tracked.harms if h.night <= fix.at] or tracked.harms[:1]
    predicted = claims[-1].size if claims else None
    time = made(table, finding)
    tested = np.zeros(len(table), bool) if response is None else ~np.isnan(response.values)
    after, own = tested & (time >= fix.at.timestamp()), reached(table, finding)
    stays = table.stays.get(finding.step or "")
    siblings = after & ~own & (stays is not None and stays.machine >= 0)
    by_siblings = siblings.sum() >= FEWEST_UNITS
    before = tested & own & (time < fix.at.timestamp())
    reference = siblings if by_siblings else before & untouched(table, tracked)
    mended = after & own
    known = FixCheck(
        **named(finding),
        id=tracked.id,
        outcome=tracked.outcome,
        fixed_at=fix.at,
        note=fix.note,
        verdict="too_early",
        against="siblings" if by_siblings else "baseline",
        units=int(mended.sum()),
        predicted=predicted,
        text=f"Too early to tell: {counted(int(mended.sum()), 'tested unit')} since the fix, "
        f"and {int(reference.sum()):,} to compare them with.",
    )
    if response is None or predicted is None:
        return known.model_copy(update={"text": "There is no outcome by which to check this fix."})
    if (remaining := excess(table, response, mended, reference, time)) is None:
        return known
    was = predicted
    if not by_siblings and not tracked.normal_until:
        # Units near a limit carry some harm too. Against them all harm looks smaller, that before the fix included.
        touched = before & ~reference
        if (gap := excess(table, response, touched, reference, time)) is None:
            return known
        was = min(predicted, scaled(gap, touched.sum() / before.sum()), key=lambda size: size.estimate)
    margin = float(np.hypot(was.high - was.low, remaining.high - remaining.low)) / 2
    fall = was.estimate - remaining.estimate
    drop = Interval(estimate=fall, low=fall - margin, high=fall + margin)
    verdict = judge(was, remaining, drop)
    measure, scale, unit = ("defect rate", 100, " points") if is_rate(response) else ("mean", 1, "")

    def span(size: Interval) -> str:
        estimate, low, high = (number(value * scale, 2) for value in (size.estimate, size.low, size.high))
        return f"{estimate}{unit} ({low} to {high})"

    text = (
        f"{VERDICTS[verdict]} The {measure} was to improve by {span(predicted)} and improved by {span(drop)}. "
        f"The harm left in the {counted(known.units, 'unit')} made since is {span(remaining)}, against "
        + ("the sibling machines." if by_siblings else "earlier units that the cause did not touch.")
    )
    return known.model_copy(update={"verdict": verdict, "remaining": remaining, "drop": drop, "text": text})


def judge(predicted: Interval, remaining: Interval, drop: Interval) -> Verdict:
    """Confirmed means that most of the harm is shown to be gone, which is more than failing to see it."""
    if remaining.high < min(predicted.estimate / (4 if remaining.low > 0 else 2), predicted.low):
        return "confirmed"
    if remaining.low > 0:
        return "partial" if drop.low > 0 else "failed"
    return "too_early"


def has_stopped(table: UnitTable, finding: Finding) -> bool:
    """An operator who is off duty for no longer than usual has not stopped."""
    column = next(table.find(finding.node), None)
    if finding.ended is None or column is None or finding.level not in column.levels:
        return finding.ended is not None
    time = made(table, finding)
    used = np.sort(time[table.in_window & (column.codes == column.levels.index(finding.level))])
    pause = np.diff(used).max(initial=0)
    return bool(np.nanmax(time) - finding.ended.timestamp() > 2 * pause)


def untouched(table: UnitTable, tracked: Tracked) -> Mask:
    """Units with another label, from before the onset, or within the safe range."""
    finding = tracked.finding
    if finding.level is not None and (column := next(table.find(finding.node), None)):
        return np.asarray(column.codes != (*column.levels, finding.level).index(finding.level))
    if tracked.normal_until:
        return made(table, finding) < tracked.normal_until.timestamp()
    if (limit := finding.limit) and (columns := [c for c in table.find(limit.node) if c.summary == limit.summary]):
        values = min(columns, key=lambda column: column.step != finding.step).values
        return (values >= (-np.inf if limit.low is None else limit.low)) & (
            values <= (np.inf if limit.high is None else limit.high)
        )
    return np.zeros(len(table), bool)


def excess(table: UnitTable, response: Response, mended: Mask, reference: Mask, time: Floats) -> Interval | None:
    """How much worse `mended` units are, given the `given` columns, with errors clustered by batch and time."""
    if min(mended.sum(), reference.sum()) < FEWEST_UNITS:
        return None
    rows = np.flatnonzero(mended | reference)
    groups = independent_groups(None if table.batch is None else table.batch[rows], time[rows])
    if groups is not None and min(len(np.unique(groups[side[rows]])) for side in (mended, reference)) < FEWEST_GROUPS:
        return None
    given = [column for column in table.columns if column.origin == "given"]
    labels = np.column_stack([np.zeros(len(rows)), *(c.codes[rows] for c in given if c.levels)])
    numbers = [c.values[rows] for c in given if not c.levels]
    blocks = {
        "mended": mended[rows, None].astype(float),
        "outcome": badness(response)[rows, None],
        "given": np.column_stack([np.zeros(len(rows)), *map(np.nan_to_num, numbers), *map(np.isnan, numbers)]),
    }
    weights = np.ones(len(rows)) if response.weights is None else response.weights[rows].astype(float)
    partial = Partial(blocks, weights, np.unique(labels, axis=0, return_inverse=True)[1].ravel())
    contrast, outcome = partial.residuals(["mended", "outcome"], ["given"])
    if contrast @ contrast < FEWEST_UNITS / 4:  # the two sides made different products
        return None
    return slope(contrast, outcome, weights, groups, counted=is_rate(response) or response.kind == "count").interval()


def _seconds(time: datetime | None) -> float:
    return np.nan if time is None else time.timestamp()
