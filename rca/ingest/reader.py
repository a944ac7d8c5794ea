"""What every kind of source shares: roles, times in UTC, and refusing the rows that cannot be read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from rca.ingest.clock import in_utc, passes, stay_passes
from rca.ingest.curves import CurveTable
from rca.ingest.delimited import too_long
from rca.ingest.files import Rows
from rca.ingest.header import FAULT, FROM_NAME, LINE, MAX_CELL, OWNER, SPILL, find_roles
from rca.ingest.numbers import Numbers
from rca.ingest.pending import loaded_as
from rca.ingest.times import Times
from rca.ingest.values import NO_VALUE, as_name, as_text
from rca.model.errors import DataError
from rca.model.names import fold, is_listed
from rca.model.plant import Plant
from rca.model.source import ROLES, Source
from rca.store.writer import Entry, Writer

_TIMES = ("time", "start", "end")
_TOTAL = r"(grand )?(totals?|sum|summe|gesamt|average|mean|mittelwert):?"
_UNCLEAR = "the clocks showed this time twice that night, and the order of rows does not say which is meant"


def own(role: str) -> str:
    """The name under which a batch carries a role's parsed values."""
    return f" {role}"


def owner(rows: pl.DataFrame) -> list[pl.Expr]:
    """Each row's `load`, where they are of several files."""
    return [pl.col(OWNER).alias("load")] * (OWNER in rows.columns)


def _agreed(choices: Iterable[str | None]) -> str | None:
    made = set(filter(None, choices))
    return made.pop() if len(made) == 1 else None


def _without_filler(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Without empty rows, rules, comments and repeats of the header."""
    first = pl.col(names[0])
    # Spaces, `#` and `-` all sort before the digits.
    doubted = rows.filter(
        first.is_null()
        | (first < "0")
        | (first >= "\ufeff")
        | first.str.starts_with(names[0])
        | first.str.starts_with("=")
    )
    if doubted.is_empty():
        return rows
    cells = pl.col(names).str.strip_chars(" \t\ufeff").fill_null("")
    doubted = doubted.with_columns(cells)
    is_empty = pl.all_horizontal(pl.col(names).str.contains(r"^(-{3,}|={3,})?$"))
    is_header = pl.all_horizontal(pl.col(name) == name for name in names[:20])
    is_alone = pl.all_horizontal(True, *(pl.col(name) == "" for name in names[1:20]))
    is_comment = first.str.starts_with("# ") | (first.str.starts_with("#") & is_alone)
    return rows.filter(~_is_among(rows, doubted.filter(is_empty | is_header | is_comment)))


def _is_among(rows: pl.DataFrame, some: pl.DataFrame) -> pl.Series:
    place = pl.col(LINE).cast(pl.Int64) + (pl.col(OWNER).cast(pl.Int64) * 2**32 if OWNER in rows.columns else 0)
    return rows.select(place).to_series().is_in(some.select(place).to_series().implode())


def _is_footer(cells: Sequence[str | None]) -> bool:
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    is_note = len(filled) == 1 < len(cells) - 1 and re.search(r"\w\s+\w.*\s|^\W+$", filled[0]) and cells[0]
    return bool(is_note or (filled and len(filled) < len(cells) and re.fullmatch(_TOTAL, filled[0].lower())))


class Reader(ABC):
    """Reads one file or query into the store; or several small files, whose rows then have an OWNER."""

    def __init__(self, plant: Plant, source: Source, writer: Writer, entries: Sequence[Entry], rows: Rows) -> None:
        self.plant, self.source, self.writer, self.entries = plant, source, writer, entries
        self.entry = entry = entries[0]
        self.is_settled = True  # false once a choice is made that each file must make from its own rows
        self._siblings = loaded_as(source, entry.settings, writer.entries)
        decimal = entry.decimal or _agreed(sibling.decimal for sibling in self._siblings)
        self.numbers = Numbers(entry.source, source.decimal, rows.point_is_usual, decimal)
        self.roles: dict[str, list[str]] = {}
        self._batches = rows.batches
        self._zone = source.timezone or plant.timezone
        date_order = entry.date_order or _agreed(sibling.date_order for sibling in self._siblings)
        self._times = Times(entry.source, source, date_order, self._zone)
        self._habits = source.date_order or date_order, source.decimal or decimal
        self._read = entry.rows + entry.refused
        self._direction = 0
        self._first_refusal = ""

    @abstractmethod
    def store(self, rows: pl.DataFrame) -> None:
        """Takes the file's columns and, under `own` names, its times in UTC."""

    def finish(self) -> None:  # noqa: B027
        """Runs after the last batch."""

    def read(self, progress: Callable[[str], None]) -> None:
        told = None
        repeated = []  # rows in autumn's repeated hour, which can be placed only all together
        for index, rows in enumerate(self._tables()):
            if index and self._read != told:
                told = self._read
                progress(f"Loading {self.entry.source}: {self._read:,} rows so far")
            self.roles = find_roles(rows.columns, self.source, self.entry.source)
            rows = self._with_times(rows)
            late = [role for role in _TIMES if own(f"late {role}") in rows.columns]
            if late:
                twice = pl.any_horizontal(pl.col(own(r)).ne_missing(pl.col(own(f"late {r}"))) for r in late)
                repeated.append(rows.filter(twice))
                rows = rows.filter(~twice) if repeated[-1].height else rows
            self.store(rows)
            if self._read > 100_000:
                self._stop_if_unreadable()
        refused = self.entry.refused
        if any(rows.height for rows in repeated):
            self.is_settled = False
            self.store(self._placed(pl.concat(repeated, how="diagonal_relaxed")))
        for entry in self.entries:
            entry.can_grow = self.entry.refused == refused  # later rows may yet settle that hour
            entry.date_order = self._times.order or entry.date_order
            entry.decimal = self.numbers.mark or entry.decimal
        self.is_settled &= self._times.order in (None, self._habits[0]) and self.numbers.marks <= {self._habits[1]}
        self._stop_if_unreadable()
        self._stop_if_mangled()
        self.finish()

    def _tables(self) -> Iterator[pl.DataFrame]:
        batches = map(self._tidy, self._batches)
        if self.source.kind == "readings" and "machine" in self.source.columns and not self.source.curves:
            for rows in batches:
                yield from self._by_machine(rows)
        elif not self.source.curves:
            yield from batches
        elif whole := list(batches):
            rows = pl.concat(whole, how="diagonal_relaxed")
            table = CurveTable(rows, self.source.curves, self.entry.source, self.numbers, self._times)
            table.refuse(self.refuse)
            yield from table.view(self.source.kind, self.writer.slots)

    def _by_machine(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """A column for each signal and a row for each machine and time, as a table of `machine.signal` for each."""
        self.roles = find_roles(rows.columns, self.source, self.entry.source)
        if "tag" in self.roles:
            yield rows
            return
        rows = rows.with_columns(self.text(rows, "machine", ".").alias(own("machine")))
        rows = self.refuse(rows, rows[own("machine")].is_null(), "no machine")
        for (machine,), part in rows.partition_by(own("machine"), as_dict=True).items():
            yield part.rename({name: f"{machine}.{name}" for name in self.others(part)})

    def others(self, rows: pl.DataFrame) -> list[str]:
        taken = {column for columns in self.roles.values() for column in columns}
        return [column for column in rows.columns if column not in taken and not column.startswith(" ")]

    def text(self, rows: pl.DataFrame, role: str, separator: str = "-") -> pl.Series:
        parts = [as_name(rows[column]) for column in self.roles.get(role, ())]
        if len(parts) > 1:
            return pl.select(pl.concat_str(parts, separator=separator)).to_series().alias(role)
        return parts[0].alias(role) if parts else pl.Series(role, dtype=pl.String).extend_constant(None, rows.height)

    def refuse(self, rows: pl.DataFrame, is_bad: pl.Series, reason: str) -> pl.DataFrame:
        """Keeps those rows in the store's list of refusals, and returns the rest."""
        if not is_bad.any():
            return rows
        is_bad = is_bad.fill_null(False)
        bad = rows.filter(is_bad)
        cells = [as_text(bad[name]).fill_null("") for name in bad.columns if not name.startswith(" ")][:50]
        text = pl.concat_str(cells or pl.lit(""), separator=" | ").str.head(500)
        refused = bad.select(
            pl.col(LINE).alias("line"), pl.lit(reason).alias("reason"), text.alias("text"), *owner(bad)
        )
        self._first_refusal = self._first_refusal or "Line {}: {}: {}".format(*refused.row(0))
        self.writer.refuse(self.entries, refused)
        return rows.filter(~is_bad)

    def _stop_if_unreadable(self) -> None:
        # A night's export that holds only a line such as "no records" does not stop a source that works.
        is_slight = self.entry.refused < 3 and any(e.rows for e in self._siblings if e is not self.entry)
        if 2 * self.entry.refused > self._read and not is_slight:
            raise DataError(
                f"{self.entry.source}: {self.entry.refused:,} of {self._read:,} rows cannot be read, so nothing was "
                f"loaded. {self._first_refusal}\nCheck the source's `columns`, `date_order` and `time_format`."
            )

    def _stop_if_mangled(self) -> None:
        for column, example in sorted(self.numbers.mangled.items()):
            if self.source.kind == "readings" or is_listed(column, self._wanted):
                raise DataError(
                    f"{self.entry.source}, column '{column}': '{example}' stands among numbers. A spreadsheet that "
                    "expects decimal commas does that to 1.5 or 1.234567, and the number is lost. Export the file "
                    "again without opening it in one, or mend those cells."
                )

    @cached_property
    def _wanted(self) -> list[str]:
        """The names and globs by which the config asks for columns."""
        plant, curves = self.plant, self.source.curves
        return [
            *(name for role in ROLES[self.source.kind] for name in self.source.named(role) or (role,)),
            *(name for step in plant.steps for name in (*step.factors, *step.signals, step.machine) if name),
            *plant.outcome_names,
            *(name for name in (curves and (curves.unit, curves.machine, curves.time, curves.elapsed)) or () if name),
            *plant.given,
            *plant.ambient,
        ]

    def _told_apart(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Columns of one name that differ become `name (1)`, `name (2)`."""
        copies: dict[str, list[str]] = {}
        for again in (column for column in rows.columns if column.startswith(" again ")):
            name = again.split(" ", 3)[3]
            copies.setdefault(name, [name]).append(again)
        wanted = set(map(fold, self._wanted)) if copies else set()
        self.is_settled &= not copies
        for name, columns in copies.items():
            numbered = {column: f"{name} ({place})" for place, column in enumerate(columns, 1)}
            is_picked = not wanted.isdisjoint(map(fold, numbered.values()))
            if not is_picked and all(as_text(rows[column]).equals(as_text(rows[name])) for column in columns):
                continue
            is_signal = self.source.kind == "readings" and any(fold(name).endswith(own) for own in wanted)
            if (fold(name) in wanted or is_signal) and not is_picked:
                raise DataError(
                    f"{self.entry.source} has two different columns named '{name}'. Rename one, or write "
                    f"'{name} (1)' or '{name} (2)' in the config."
                )
            rows = rows.drop(numbered.values(), strict=False).rename(numbered)
        return rows

    def _tidy(self, rows: pl.DataFrame) -> pl.DataFrame:
        names = [name for name in rows.columns if not name.startswith(" ")]
        texts = [name for name, kind in rows.schema.items() if kind == pl.String]
        if texts:
            longest = rows.select(pl.col(texts).str.len_bytes().max()).row(0)
            for name in (name for name, size in zip(texts, longest, strict=True) if (size or 0) > MAX_CELL):
                for line in rows.filter(pl.col(name).str.len_chars() > MAX_CELL)[LINE]:
                    raise too_long(f"{self.entry.source}, line {line}, column '{name}'")
        if SPILL in rows.columns and names:
            rows = _without_filler(rows, names)
        self._read += rows.height
        if FAULT in rows.columns:
            for reason in rows[FAULT].drop_nulls().unique():
                rows = self.refuse(rows, rows[FAULT] == reason, reason)
        if SPILL in rows.columns:
            rows = self._without_footer(rows, names)
            rows = self.refuse(rows, as_text(rows[SPILL]).is_not_null(), "more cells than the header has columns")
        fields = {name: name.removeprefix(FROM_NAME) for name in rows.columns if name.startswith(FROM_NAME)}
        return self._told_apart(rows).drop(fields.values(), strict=False).rename(fields)

    def _without_footer(self, rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        footer, loads = [], rows[OWNER].to_numpy() if OWNER in rows.columns else np.zeros(rows.height)
        firsts = np.flatnonzero(np.diff(loads, prepend=-1)).tolist()
        for first, after in pairwise([*firsts, rows.height]):
            for row in range(after - 1, max(after - 10, first) - 1, -1):
                named = rows.row(row, named=True)
                if not _is_footer([named[name] for name in names]):
                    break
                footer.append(row)
        return self.refuse(rows, _is_among(rows, rows[footer]), "a total or a note below the table") if footer else rows

    def _with_times(self, rows: pl.DataFrame) -> pl.DataFrame:
        roles = [role for role in _TIMES if role in self.roles]
        written = [self._written(rows, role) for role in roles]
        faults, offset = [], self.source.clock_offset
        for role, text, parsed in zip(roles, written, self._times.parse(*written), strict=True):
            time = in_utc(parsed, self._zone, "earliest")
            rows = rows.with_columns((time + offset if offset else time).alias(own(role)))
            if self._zone != "UTC":
                late = in_utc(parsed, self._zone, "latest") + offset
                rows = rows.with_columns(late.alias(own(f"late {role}")))
                self._direction += int(time.to_physical().diff().sign().sum())
            if time.null_count():
                is_blank = as_text(text).str.to_lowercase().fill_null("").is_in(NO_VALUE)
                is_blank |= (
                    as_text(text).str.contains(r"^(0001|1753|1899|1900|9999|0000)-|^1970-01-01|^0$").fill_null(False)
                )
                faults.append((parsed["time"].is_null() & ~is_blank, f"'{text.name}' is not a time"))
                faults.append(
                    (parsed["time"].is_not_null() & time.is_null(), f"the clocks of {self._zone} skipped this time")
                )
        rows = rows.with_columns(is_bad.alias(own(f"fault {index}")) for index, (is_bad, _) in enumerate(faults))
        for index, (_, reason) in enumerate(faults):
            rows = self.refuse(rows, rows[own(f"fault {index}")], reason).drop(own(f"fault {index}"))
        return rows

    def _written(self, rows: pl.DataFrame, role: str) -> pl.Series:
        first, *more = (rows[column] for column in self.roles[role])
        if not more:
            return first
        # A workbook holds a date as its midnight, and a time of day as a time on its day zero.
        date = as_text(first).str.replace(r"[ T]00:00:00(\.0*)?$", "")
        return (date + " " + as_text(more[0]).str.replace(r"^1899-12-3[01] ", "")).alias(first.name)

    def _placed(self, rows: pl.DataFrame) -> pl.DataFrame:
        roles = [role for role in _TIMES if own(role) in rows.columns]
        groups = [self.text(rows, role) for role in ("tag", "step", "machine") if role in self.roles]
        is_readings = self.source.kind == "readings"
        groups = groups or [self.text(rows, "tag")] * is_readings
        second = {}
        for role in roles:
            early, late = rows[own(role)], rows[own(f"late {role}")]
            is_twice = (early != late).fill_null(False)
            found = passes(early.set(~is_twice, None), groups, self._direction < 0, is_readings)
            second[role] = np.where(is_twice.to_numpy(), found, 0)
        if "start" in second and "end" in second:
            start, end = ([rows[own(name)] for name in (role, f"late {role}")] for role in ("start", "end"))
            second["start"], second["end"] = stay_passes(start, end, second["start"], second["end"])
        rows = rows.with_columns(
            rows[own(f"late {role}")].zip_with(pl.Series(second[role] == 1), rows[own(role)]).alias(own(role))
            for role in roles
        )
        return self.refuse(rows, pl.Series(np.isnan(sum(second.values()))), _UNCLEAR)
