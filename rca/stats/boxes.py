"""Sharp-edged regions in which a target differs, found by a small regression tree."""

import numpy as np

from rca.model.arrays import Floats, Ints, Mask

Box = tuple[tuple[int, int, bool], ...]  # conditions: a variable, a bin, and whether to lie above it

_DEPTH, _FEWEST, _BAR = 3, 20, 30


def boxes(bins: Ints, target: Floats, doubt: float, box: Box = ()) -> list[Box]:
    """One side of each split whose squared t statistic is `doubt` times beyond chance. `bins` is (variables, n)."""
    count = len(target)
    if len(box) == _DEPTH or count < 2 * _FEWEST or not len(bins):
        return []
    centred, size = target - target.mean(), int(bins.max()) + 1
    below = np.array([np.bincount(row, minlength=size) for row in bins]).cumsum(axis=1)
    sums = np.array([np.bincount(row, centred, size) for row in bins]).cumsum(axis=1)
    gain = sums**2 * count / np.maximum(below * (count - below), 1) * (np.minimum(below, count - below) >= _FEWEST)
    variable, edge = divmod(int(gain.argmax()), size)
    if gain.max() <= _BAR * doubt * centred.var():
        return []
    above = bins[variable] > edge
    found = [(*box, (variable, edge, True))]
    for side, rows in ((True, above), (False, ~above)):
        found += boxes(bins[:, rows], target[rows], doubt, (*box, (variable, edge, side)))
    return found


def inside(box: Box, bins: Ints, rows: Ints) -> Mask:
    return np.asarray(np.all([(bins[variable, rows] > edge) == above for variable, edge, above in box], axis=0))
