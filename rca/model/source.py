"""Where a plant's data comes from, and how to read it."""

from typing import Literal

from rca.model.record import Record

SourceKind = Literal["route", "readings", "units", "genealogy", "events"]


class Source(Record):
    kind: SourceKind
    files: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    tag: str = "{machine}.{signal}"
    timezone: str | None = None
