"""A diagnosis with the per-unit detail behind it."""

from dataclasses import dataclass

from rca.model.arrays import Mask
from rca.model.result import Diagnosis


@dataclass(frozen=True)
class Explained:
    """`exposed` has a mask over the unit table's rows for each finding, untested units included.

    A departure exposes its machine's units from the early end of the onset interval until it ended; a label,
    the units that carry it; a chronic cause, the units beyond its limit.
    """

    diagnosis: Diagnosis
    exposed: tuple[Mask, ...]
