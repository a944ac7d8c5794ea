"""A group of units, as a user picks it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rca import pipeline
from rca.model.arrays import Mask
from rca.model.errors import ConfigError, DataError, did_you_mean
from rca.model.names import fold
from rca.model.request import Request, parse_time
from rca.questions.survey import Survey

REST = "rest"
_FORMS = "Write FROM..TO, COLUMN=VALUE, COLUMN=LOW..HIGH, @FILE with a serial on each line, or rest."


@dataclass(frozen=True)
class Selection:
    rows: Mask
    name: str
    node: str | None = None  # that it was picked by
    notes: tuple[str, ...] = ()


def selections(survey: Survey, a: str | Collection[str], b: str | Collection[str]) -> tuple[Selection, Selection]:
    """Each is text in one of the forms, or a collection of serials."""
    first, second = (None if isinstance(own, str) and own == REST else _selected(survey, own) for own in (a, b))
    if (other := first or second) is None:
        raise ConfigError(f"Only one of the two groups can be the rest. {_FORMS}")
    response = survey.responses.get(other.node or "")
    rest = Selection(~other.rows & (~np.isnan(response.values) if response else True), "the rest")
    first, second = first or rest, second or rest
    for own in (first, second):
        if not own.rows.any():
            raise DataError(f"No unit is in '{own.name}'. `rca check` shows what the data cover.")
    if shared := int((first.rows & second.rows).sum()):
        raise ConfigError(f"{shared:,} units are in both '{first.name}' and '{second.name}'. Make one of them rest.")
    return first, second


def _selected(survey: Survey, text: str | Collection[str]) -> Selection:
    if not isinstance(text, str):
        return _by_serial(survey, text, "the listed units")
    if text.startswith("@"):
        return _by_serial(survey, _lines(Path(text[1:])), text)
    if "=" in text:
        name, _, value = (part.strip() for part in text.partition("="))
        return _by_value(survey, name, value)
    if ".." not in text:
        raise ConfigError(f"'{text}' is no selection. {_FORMS}")
    if (time := survey.table.time) is None:
        raise DataError(f"'{text}' needs the units' times, and they have none. Pick them by a column, or by @FILE.")
    start, end = (
        parse_time(part, survey.plant.timezone).timestamp() if part.strip() else open_end
        for part, open_end in zip(text.split("..", 1), (-np.inf, np.inf), strict=True)
    )
    if start >= end:
        raise ConfigError(f"The period '{text}' is empty. A date means 00:00, so one day is 2026-03-05..2026-03-06.")
    return Selection((time >= start) & (time < end), text)


def _lines(path: Path) -> list[str]:
    try:
        content = path.read_bytes()
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise DataError(f"Cannot read the serials in {path}: {why}.") from None


def _by_serial(survey: Survey, serials: Collection[str], name: str) -> Selection:
    wanted = {fold(str(serial)) for serial in serials} - {""}
    known = [fold(serial) for serial in survey.table.serials or survey.table.units]
    unknown = wanted.difference(known)
    if unknown == wanted:
        raise DataError(f"No serial of {name} is the plant's. Give one on each line, such as '{known[0]}'.")
    notes = (f"{len(unknown):,} serials of {name} are not among the units, and are left out.",) if unknown else ()
    return Selection(np.array([serial in wanted for serial in known]), name, notes=notes)


def _by_value(survey: Survey, name: str, value: str) -> Selection:
    text = f"{name}={value}"
    machines = [f"{step.name}.machine" for step in survey.plant.steps if fold(step.machine or "") == fold(name)]
    try:
        node = survey.node(machines[0] if len(machines) == 1 else name)
    except ConfigError:
        if survey.plant.kind == "continuous":
            raise
        return _by_export(survey, name, value, None)
    column = survey.columns.get(node)
    if column and column.levels:
        if not (codes := [code for code, level in enumerate(column.levels) if fold(level) == fold(value)]):
            raise DataError(f"No unit has {name} = '{value}'. {did_you_mean(value, column.levels)}")
        return Selection(np.isin(column.codes, codes), text, node)
    response = survey.responses.get(node)
    if response and response.kind == "binary" and survey.plant.kind != "continuous":
        return _by_export(survey, name, value, node)
    values = response.values if response else survey.columns[node].values
    ends = value.split("..", 1) if ".." in value else [value, value]
    try:
        low, high = (float(end or open_end) for end, open_end in zip(ends, ("-inf", "inf"), strict=True))
    except ValueError:
        raise ConfigError(f"{node} holds numbers, so write {name}=3 or {name}=2.5..4, not '{text}'.") from None
    return Selection((values >= low) & (values <= high), text, node)


def _by_export(survey: Survey, name: str, value: str, node: str | None) -> Selection:
    """By a column that the analysis does not keep as it was written: the batch, a result's label, or any other."""
    units = set(pipeline.prepare(survey.plant, Request(where={name: value})).frame.table.units)
    return Selection(np.array([unit in units for unit in survey.table.units]), f"{name}={value}", node)
