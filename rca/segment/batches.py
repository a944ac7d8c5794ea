"""Which units are not independent: declared batches, and loads that shared a stay."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from rca.model.arrays import Floats, Ints
from rca.model.table import Stays
from rca.segment.series import labels, numbers

SMALLEST_LOAD = 4  # smaller groups arise by chance where times are rounded


def batches(declared: pl.Series, stays: Mapping[str, Stays], notes: list[str]) -> Ints | None:
    """The coarsest of the declared batches and each step's loads, since that is the fewest independent trials."""
    groupings: dict[str | None, Ints] = {None: _numbered(labels(declared)[0])} if declared.count() else {}
    for step, stay in stays.items():
        there = stay.end > stay.start
        if len(np.unique(stay.start[there])) >= 0.75 * there.sum():
            continue  # with half of the units in loads, at most five in eight would have a start of their own
        key = pl.DataFrame({"machine": stay.machine, "start": stay.start, "end": stay.end})
        load = _numbered(np.where(there, numbers(key.to_struct().rank("dense")), np.nan))
        if np.median(np.bincount(load)[load[there]]) >= SMALLEST_LOAD:
            groupings[step] = load
    if not groupings:
        return None
    sizes = {step: np.mean(np.bincount(batch)[batch]) for step, batch in groupings.items()}
    coarsest = max(sizes, key=lambda step: sizes[step])
    if coarsest is not None:
        notes.append(
            f"Units pass {coarsest} in loads of about {sizes[coarsest]:.0f}. A load counts as a batch, "
            "not as that many independent trials."
        )
    return groupings[coarsest]


def _numbered(group: Floats) -> Ints:
    """From 0 in order of first appearance, with a number of its own for each unit that has no group."""
    keys = np.where(np.isnan(group), -1 - np.arange(len(group)), group)
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index].astype(np.int32)
