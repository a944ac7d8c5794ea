"""An outcome's values, and plain counts of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.evidence import Group, Tally
from rca.model.table import Response


def commonest(codes: Ints, most: int | None) -> Ints:
    """The `most` codes that occur most often, in their own order. -1 is no code."""
    sizes = np.bincount(codes[codes >= 0])
    return np.sort(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)][:most])


@dataclass(frozen=True)
class Results:
    """`values` is what the charts show. `defects` is None for a measurement without limits."""

    response: Response
    values: Floats
    defects: Floats | None
    tested: Mask

    @classmethod
    def of(cls, response: Response) -> "Results":
        values = response.values.astype(np.float64)
        tested = np.isfinite(values)
        if response.kind != "measure":
            return cls(response, values, values, tested)
        if response.limits is None:
            return cls(response, values, None, tested)
        return cls(response, values, np.where(tested, response.outside, np.nan), tested)

    @property
    def sign(self) -> int:
        return self.response.sign

    @property
    def harm(self) -> Floats:
        """For each unit, a value of which more is worse."""
        return self.response.harm if self.defects is None else self.defects

    @property
    def failed(self) -> Mask:
        """As logged, even where the analysis leaves the result out."""
        counted = np.zeros(len(self.values), bool) if self.defects is None else self.defects > 0
        return counted if self.response.logged_bad is None else counted | self.response.logged_bad

    def weights(self, rows: Mask) -> Floats:
        """How many units each of these stands for: none if it was not tested."""
        return np.where(self.tested & rows, 1.0 if self.response.weights is None else self.response.weights, 0.0)

    def tally(self, rows: Mask) -> Tally:
        return self.tallies(np.where(rows, 0, -1), 1)[0]

    def tallies(self, codes: Ints, size: int) -> list[Tally]:
        """One for each code from 0 to `size`; -1 leaves a unit out."""
        rows = self.tested & (codes >= 0)
        codes = codes[rows]
        units = np.bincount(codes, minlength=size)
        totals = np.bincount(codes, self.values[rows], size)
        defects = None if self.defects is None else np.bincount(codes, self.defects[rows], size)
        return [
            Tally(
                units=int(n), defects=None if defects is None else round(defects[i]), mean=totals[i] / n if n else None
            )
            for i, n in enumerate(units)
        ]

    def groups(self, codes: Ints, names: Sequence[str | None], rows: Mask, most: int | None = None) -> list[Group]:
        """Those with a tested unit, in the order of `names`; with `most`, only so many of the largest."""
        codes = np.where(rows & self.tested, codes, -1)
        kept = commonest(codes, most)
        places = np.full(len(names) + 1, -1)
        places[kept] = np.arange(len(kept))
        tallies = zip(kept.tolist(), self.tallies(places[codes], len(kept)), strict=True)
        return [Group(name=name, tally=tally) for code, tally in tallies if (name := names[code])]
