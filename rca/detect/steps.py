"""A clean step in the outcome, and what stepped at that moment.

The model's drift can take up one lasting step. Drift is continuous, though, so a jump between neighbouring units is
told from it by how far it exceeds the differences at all other moments (a regression discontinuity in time).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from rca.detect.screen import Score, exact_scores
from rca.detect.space import STEP_BUDGET, Contrast, HypothesisFamily
from rca.model.arrays import Floats, Ints
from rca.model.hypothesis import COINCIDENCE
from rca.model.table import Column, UnitTable
from rca.stats.changes import clear_change
from rca.stats.mixed import Fit

_WIDTHS = {80: 6, 40: 10, 20: 16}  # windows on either side of a moment: as parts of all units, and at least
_SHARP = 6.0  # z of a candidate's own step
_MOST_STEPS, _FEWEST_OTHERS = 40, 10


@dataclass(frozen=True)
class _Jumps:
    """At each moment, the mean of the next `width` values less that of the last, and the usual size of that."""

    z: Floats
    width: int

    @classmethod
    def of(cls, values: Floats, width: int) -> "_Jumps":
        sums = np.append(0, np.cumsum(values - values.mean(), dtype=np.float64))
        jumps = sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]
        independent = np.sqrt(width) * np.sqrt(np.mean(np.diff(values) ** 2))
        others = jumps[np.abs(np.arange(len(jumps)) - np.abs(jumps).argmax()) >= width]
        usual = max(1.4826 * float(np.median(np.abs(others))), independent, 1e-300)
        return cls(np.pad(jumps / usual, width), width)

    def peaks(self, least: float) -> list[int]:
        z, found = np.abs(self.z), list[int]()
        while len(found) < _MOST_STEPS and z.max() > least:
            found.append(at := int(z.argmax()))
            z[max(at - self.width, 0) : at + self.width + 1] = 0
        return found


def clean_steps(table: UnitTable, families: Sequence[HypothesisFamily], current: Fit) -> list[Score]:
    tested, residuals = current.model.weights > 0, current.without_random_effects()
    widths = [
        w for parts, least in _WIDTHS.items() if 5 * (w := max(int(tested.sum()) // parts, least)) <= tested.sum()
    ]
    if table.time is None or not any(_Jumps.of(residuals[tested], width).peaks(4) for width in widths):
        return []
    plain = {
        f.column.node: f
        for f in families[::-1]
        if f.other is None and f.column.summary in ("mean", "value") and f.group != "in time"
    }
    stepping = []
    for family in (family for family in plain.values() if family.column.origin != "machine"):
        rows = np.flatnonzero(tested & ~np.isnan(family.column.values))
        rows = rows[np.argsort(np.asarray(table.clock_of(family.column))[rows], kind="stable")]
        if len(rows) > 4 * widths[-1] and (moments := _moments(family.column, rows, widths[0])):
            stepping.append((family, rows, moments))
    scores, every = [], np.unique([rows[moment] for _, rows, moments in stepping for moment in moments])
    for family, rows, moments in stepping:
        tests = len(stepping) * len(moments)
        for jumps in (_Jumps.of(residuals[rows], width) for width in widths):
            at = max(moments, key=lambda moment: abs(jumps.z[moment]))
            near = slice(max(at - jumps.width, 0), at + jumps.width + 1)
            apart = abs(near.start + int(np.argmax(np.sign(jumps.z[at]) * jumps.z[near])) - at)
            # Where the outcome jumps whenever anything does, as from coil to coil, one more such jump is no news.
            others = np.abs(jumps.z[np.searchsorted(rows, every).clip(max=len(rows) - 1)])
            others = others[np.abs(every - rows[at]) > 2 * jumps.width]
            usual = max(1.4826 * float(np.median(others)), 1) if len(others) >= _FEWEST_OTHERS else 1
            is_near = tests * (2 * apart + 1) / len(rows) < COINCIDENCE
            if is_near and not (family.column.levels and _outlasts(jumps, moments, at)):
                tail = stdtr(max(len(rows) / jumps.width, min(len(rows), 40)), -abs(jumps.z[at]) / usual) + 1e-300
                worse = rows[at : at + jumps.width] if jumps.z[at] > 0 else rows[max(at - jumps.width, 0) : at]
                contrast = _contrast(family, current, worse, rows[near])
                log_p = np.log(2 * tail * tests * len(widths) / STEP_BUDGET)
                if family.weights[contrast.scope] > 0:
                    scores.append(Score.of(contrast, log_p))
    return scores


def _outlasts(jumps: _Jumps, moments: list[int], at: int) -> bool:
    """Whether the loss stays at the other end of the label's run, as when a tool was changed along with something else.
    Were the label the cause, the outcome would jump back there; less than half as far is nearer to not at all."""
    place = moments.index(at) + (1 if jumps.z[at] > 0 else -1)
    other = moments[place] if 0 <= place < len(moments) else at
    return abs(other - at) >= jumps.width and bool(0 != jumps.z[other] / jumps.z[at] > -0.5)


def _moments(column: Column, rows: Ints, width: int) -> list[int]:
    values = column.values[rows].astype(np.float64)
    if column.levels:
        changes = np.flatnonzero(np.diff(values)) + 1
        return changes.tolist() if len(changes) <= _MOST_STEPS else []
    if (sharp := _Jumps.of(values, width).peaks(_SHARP)) or width > min(_WIDTHS.values()):
        return sharp
    # In a short series that wanders, the usual jump is large too. A lasting new level still shows.
    change = clear_change(values)
    return [change.start] if change and change.kind == "shift" and change.latest - change.earliest <= width else []


def _contrast(family: HypothesisFamily, current: Fit, worse: Ints, around: Ints) -> Contrast:
    """The level, or the side of the number, that the units on the worse side of the step had."""
    values = family.column.values
    if family.column.levels:
        return Contrast(family, int(np.bincount(values[worse].astype(int), minlength=len(family.weights)).argmax()), 0)
    form = "above" if values[worse].mean() > values[around].mean() else "below"
    scope = len(family.weights) - 1
    shapes = [Contrast(family, scope, k) for k, its in enumerate(family.shapes.forms) if its == form]
    return shapes[int(np.argmax(exact_scores(current, (shape.regressor() for shape in shapes))))]
