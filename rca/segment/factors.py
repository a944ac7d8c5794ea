"""The columns that the route and the units source hold for each unit: factors and `given` columns."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from rca.model.names import is_glob, is_listed
from rca.model.plant import Plant
from rca.model.result import LeftOut
from rca.model.table import Column, Origin
from rca.segment.attributes import Attributes
from rca.segment.series import floats, labels, matching

_LARGEST = np.finfo(np.float32).max
TESTER = re.compile(r"(tester|inspector|test[\W_]?(station|bench|rig|stand))([\W_]?(id|no|name))?", re.IGNORECASE)


def factor_columns(plant: Plant, attributes: Attributes) -> Iterator[Column | LeftOut]:
    for name in plant.given:
        yield _column(None, name, "given", attributes.filled(attributes.one("given", name)))
    reserved = {*plant.outcome_names, *plant.given, *(step.machine for step in plant.steps if step.machine)}
    from_units: dict[str, list[tuple[str | None, str]]] = {}
    for step in plant.steps:
        own = attributes.at_step(step.name)
        known = [*own, *(name for name in attributes.results.names if name not in own)]
        picked: dict[str, str | None] = {}
        for pattern in step.factors:
            found = matching(pattern, known)
            if not is_glob(pattern) or pattern in known:
                picked[pattern] = found[0] if found else None
            elif free := [name for name in found if not is_listed(name, reserved)]:
                picked |= {name: name for name in free}
            else:
                yield LeftOut.of(step.name, pattern, "no_data", "no readings: no column has such a name")
        for name, column in picked.items():
            if column is None and matching(name, attributes.route_names):
                yield LeftOut.of(step.name, name, "no_data", "no readings: it is empty at this step")
            elif column is None:
                where = f"factors of step '{step.name}'"
                yield _column(step.name, name, "factor", attributes.one(where, name))
            elif column in own:
                yield _column(step.name, name, "factor", own[column])
            else:
                from_units.setdefault(column, []).append((step.name, name))
    for name in attributes.results.names:
        if TESTER.fullmatch(name) and not is_listed(name, reserved):
            from_units.setdefault(name, [(None, name)])
    rows = None
    for series in attributes.of_units(list(from_units)):
        for one in (_column(step_name, name, "factor", series) for step_name, name in from_units[series.name]):
            if isinstance(one, Column) and one.rows is not None:
                # A station's measurements are filled for the same units, whose list is half of each one's memory.
                rows = rows if rows is not None and np.array_equal(rows, one.rows) else one.rows
                one = replace(one, rows=rows)
            yield one


def _column(step: str | None, name: str, origin: Origin, series: pl.Series) -> Column | LeftOut:
    identifier = LeftOut.of(step, name, "not_searched", "an identifier: most units have their own value")
    if series.dtype.is_numeric():
        values = floats(series)
        present = values.compress(~np.isnan(values))
        if not (is_real := np.abs(present) <= _LARGEST).all():
            values, present = np.where(np.abs(values) <= _LARGEST, values, np.nan), present[is_real]
        if not len(present) or (present != np.rint(present)).any():
            return Column.of(step, name, origin, values)
        distinct = len(np.unique(present))
        if len(present) > 50 and distinct == len(present) and np.ptp(present.astype(float)) < 2 * distinct:
            return identifier
        if origin != "given" or distinct > 12:
            return Column.of(step, name, origin, values)
    codes, levels = labels(series)
    if len(levels) > max(20, np.count_nonzero(codes >= 0) / 2):
        return identifier
    return Column.of(step, name, origin, codes, levels=levels)
