"""Makes a number's values comparable from one unit to another, before anything is read into their differences."""

from dataclasses import dataclass, replace

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.result import Limit
from rca.model.table import Column, Recut, UnitTable
from rca.stats.groups import crossed, group_means, group_medians

_SET_BY_PRODUCT = 0.5  # of the variance that one change in time would leave, the most that the products may leave
_UNITS_OF_A_PRODUCT = 5
_WILD = 2.0  # times the range of the middle 98%, beyond that range


@dataclass(frozen=True)
class Comparable:
    """In `table`, a number that each product sets is the distance from that product's usual level.

    A product is one combination of the `given` labels.
    """

    table: UnitTable
    product: Ints
    levels: dict[tuple[str, str], Floats]  # of such numbers, for each product

    def recut(self, raw: Recut) -> Recut:
        return lambda column, start, end: raw(column, start, end) - self._usual(column.node, column.summary)

    def limit(self, limit: Limit | None, harmed: Mask) -> Limit | None:
        """In the sensor's unit again. No one limit holds for products that run at different levels."""
        if limit is None or limit.low is limit.high is None:
            return None
        if (limit.node, limit.summary) not in self.levels:
            return limit
        usual = np.unique(self._usual(limit.node, limit.summary)[harmed])
        ends = limit.model_dump(include={"low", "high"}, exclude_none=True)
        return limit.model_copy(update={k: v + float(usual[0]) for k, v in ends.items()}) if len(usual) == 1 else None

    def _usual(self, node: str, summary: str) -> Floats:
        return self.levels.get((node, summary), np.zeros(self.product.max() + 1))[self.product]


def comparable(table: UnitTable) -> Comparable:
    product = crossed([c.codes for c in table.columns if c.origin == "given" and c.levels], len(table))
    columns, levels = [], dict[tuple[str, str], Floats]()
    for column in table.columns:
        if column.origin in ("signal", "factor") and not column.levels:
            column = winsorize(column)
            own = product if column.rows is None else product[column.rows]
            if product.any() and not column.part and _set_by_product(column.data, own):
                usual = levels[column.node, column.summary] = group_medians(column.data, own, product.max() + 1)
                column = replace(column, data=(column.data - usual[own]).astype(np.float32))
        columns.append(column)
    return Comparable(replace(table, columns=tuple(columns)), product, levels)


def winsorize(column: Column) -> Column:
    """A rare wild value, such as a sensor's error code, stays the most extreme but no longer outweighs the rest."""
    some = column.data[:: len(column.data) // 2000 + 1]
    some = np.sort(some[~np.isnan(some)])
    if len(some) < 100:
        return column
    low, high = float(some[len(some) // 100]), float(some[-1 - len(some) // 100])
    low, high = low - _WILD * (high - low), high + _WILD * (high - low)
    if low == high or (low <= np.nanmin(column.data) and np.nanmax(column.data) <= high):
        return column
    return replace(column, data=np.clip(column.data, low, high))


def _set_by_product(values: Floats, product: Ints) -> bool:
    present = ~np.isnan(values)
    values, product = values[present].astype(np.float64), product[present]
    units, products = len(values), np.count_nonzero(np.bincount(product))
    if products < 2 or units < _UNITS_OF_A_PRODUCT * products:
        return False
    values -= values.mean()
    # Products that are made one after another also follow a fault that shifts the value.
    before = np.arange(1.0, units)
    left_by_time = values @ values - (np.cumsum(values)[:-1] ** 2 * units / (before * (units - before))).max()
    left = values - group_means(values, product)
    return bool(left @ left / (units - products) < _SET_BY_PRODUCT * left_by_time / units)
