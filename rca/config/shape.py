"""Fits a document's text to the config's types, naming the nearest valid key or choice where it does not."""

import re
from datetime import timedelta
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from rca.config.document import Document, Place
from rca.model.errors import did_you_mean
from rca.model.record import Record

_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d{1,6}(?:\.\d+)?) ?([a-z]+) ?"


def parse_duration(text: str) -> timedelta | None:
    """`7d`, `1h 30min` or `-90s`; None for anything else."""
    text = text.lower()
    parts = re.findall(_AMOUNT, text)
    if text != "0" and not (re.fullmatch(f"[+-]?(?:{_AMOUNT})+", text) and all(unit in _SECONDS for _, unit in parts)):
        return None
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    return timedelta(seconds=-seconds if text.startswith("-") else seconds) if seconds < 3.2e9 else None


def shaped(value: Any, kind: Any, place: Place, document: Document) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        options = [option for option in arguments if option is not NoneType]
        if value is None and NoneType in arguments:
            return None
        if options == [bool, str] and isinstance(value, str):
            return {"true": True, "false": False}.get(value.lower(), value)
        return shaped(value, options[-1 if isinstance(value, list) else 0], place, document)
    if origin is tuple:
        items = value if isinstance(value, list) else [value]
        kinds = arguments[:1] * len(items) if arguments[-1] is ... else arguments
        if len(kinds) != len(items):
            raise document.error(place, f"write a list of {len(kinds)} values here, as in [a, b].")
        return [shaped(item, kinds[index], (*place, index), document) for index, item in enumerate(items)]
    if origin is dict or (isinstance(kind, type) and issubclass(kind, Record)):
        if not isinstance(value, dict):
            raise document.error(place, "write keys and their values here, as in `name: value`.")
        if origin is dict:
            return {key: shaped(item, arguments[1], (*place, key), document) for key, item in value.items()}
        return _record(value, kind, place, document)
    if not isinstance(value, str):
        found = "nothing" if value is None else "a list" if isinstance(value, list) else "keys and values"
        raise document.error(place, f"one value belongs here, but there is {found}. If it is text, put it in quotes.")
    return _scalar(value, kind, place, document)


def _record(value: dict[str, Any], kind: type[Record], place: Place, document: Document) -> dict[str, Any]:
    fields = kind.model_fields
    for key in value:
        if key not in fields:
            raise document.error((*place, key), f"unknown key '{key}'. {did_you_mean(key, fields)}")
    for key, field in fields.items():
        if field.is_required() and value.get(key) is None:
            raise document.error(place, f"the key '{key}' is missing.")
    given = {key: item for key, item in value.items() if item is not None}
    return {key: shaped(item, fields[key].annotation, (*place, key), document) for key, item in given.items()}


def _scalar(text: str, kind: Any, place: Place, document: Document) -> Any:
    if get_origin(kind) is Literal:
        if text.lower() not in get_args(kind):
            raise document.error(place, f"'{text}' is not allowed here. {did_you_mean(text, get_args(kind))}")
        return text.lower()
    if kind is timedelta:
        if (duration := parse_duration(text)) is None:
            raise document.error(place, f"'{text}' is not a duration. Write a number and its unit: 90s, 15min, 8h, 7d.")
        return duration
    return text
