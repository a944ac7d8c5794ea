"""A diagnosis with the per-unit detail behind it."""

from dataclasses import dataclass

from rca.model.arrays import Floats, Mask
from rca.model.result import Diagnosis


@dataclass(frozen=True)
class Explained:
    """`exposed` has a mask over the unit table's rows for each finding, untested units included.

    A departure exposes its machine's units from the early end of the onset interval until it ended; a label,
    the units that carry it; a chronic cause, the units beyond its limit.

    `expected` is each unit's fitted loss, in the diagnosis's `loss_unit`; a measurement's is counted from the
    average, towards the worse side. `without` is the same with each finding's cause mended.
    """

    diagnosis: Diagnosis
    exposed: tuple[Mask, ...]
    expected: Floats | None = None
    without: tuple[Floats, ...] = ()
