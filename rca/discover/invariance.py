"""The direction of a link, from a change that only one of its two readings can explain.

When a cause shifts, its effect follows as it always did. Read the other way, the relation breaks.
"""

import numpy as np

from rca.discover.within import EXACT
from rca.model.table import Column, UnitTable
from rca.stats.changes import find_change
from rca.stats.groups import group_means

_CLEAR_CHANGE = 7.0
_STEADIER = 3.0
_UNITS_IN_STRETCH = 40


def steady_direction(table: UnitTable, first: Column, second: Column) -> int:
    """1 if `second` keeps its relation to `first` while that changes, -1 for the reverse, else 0."""
    if table.time is None or first.step is None:
        return 0
    pair, machine = np.array([first.values, second.values], np.float64), table.stays[first.step].machine
    votes = set()
    for rows in (np.isfinite(pair).all(axis=0) & (machine == k) for k in np.unique(machine)):
        x, y = pair[:, rows]
        change = find_change(x)
        if change is None or change.kind == "spread" or change.z < _CLEAR_CHANGE:
            continue
        dx, dy = (v - group_means(v, np.arange(len(v)) // _UNITS_IN_STRETCH) for v in (x, y))
        if not 0 < (dx @ dy) ** 2 < EXACT**2 * (dx @ dx) * (dy @ dy):
            continue
        left = y - x * (dx @ dy) / (dx @ dx), x - y * (dx @ dy) / (dy @ dy)
        changed = np.arange(len(x)) >= change.start
        changed[change.end :] = False
        forward, backward = (abs(r[changed].mean() - r[~changed].mean()) / (r.std() + 1e-300) for r in left)
        broken = find_change(left[int(backward > forward)])
        if broken and broken.z >= _CLEAR_CHANGE and max(forward, backward) > _STEADIER * min(forward, backward):
            votes.add(1 if backward > forward else -1)
    return sum(votes)
