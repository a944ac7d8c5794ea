"""Loads a file or a query, and settles what becomes of its earlier versions."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeAlias

from rca.ingest.files import Rows, explained, open_rows
from rca.ingest.pending import File, loaded_as, misfiled, settings_of, stamp_of
from rca.ingest.readings import ReadingsReader
from rca.ingest.records import RecordsReader
from rca.model.plant import Plant
from rca.model.source import Source
from rca.store.writer import Entry, Writer

Progress: TypeAlias = Callable[[str], None]


@dataclass(frozen=True)
class Loader:
    plant: Plant
    writer: Writer
    progress: Progress

    def load_file(self, file: File) -> None:
        versions = [entry for entry in self.writer.entries if entry.source == file.name]
        last = next(reversed(loaded_as(file.source, file.settings, versions)), None)
        digest, resume = _survey(file, last)
        if last and (last.digest == digest or resume):
            entry, last.stamp = last, file.stamp
            if last.digest == digest:
                return
        else:
            entry = self.writer.begin(file.source.kind, file.name, file.settings, file.stamp)
        entry.digest, entry.loaded_at = digest, datetime.now(UTC)
        with open_rows(file.path, file.source, file.name, resume) as rows:
            self._read(file.source, entry, rows)
        entry.can_grow &= rows.is_plain_text and not file.source.shutdown_tags and stamp_of(file.path) == file.stamp
        if last and entry is not last:
            self._succeed(last, [entry], _is_edit(entry, last))
        for old in (old for old in versions if old.digest == digest and old not in (entry, last)):
            if old.active == (old in misfiled(self.plant, self.writer)):  # the same bytes, under an earlier config
                self.writer.drop(old)

    def load_query(self, source: Source) -> None:
        """Rows older than the lookback are read once. Newer ones are read each time, and replace the last reading."""
        from rca.ingest import database

        name = f"{source.kind} query on {(source.url or '').rpartition('@')[2].partition('?')[0]}"
        self.progress(f"Loading {name}")
        settings = settings_of(self.plant, source)
        last = next(reversed(loaded_as(source, settings, self.writer.entries)), None)
        low = last.stamp if last else ""
        entries = []
        with database.opened(source, self.plant.path.parent, name) as query:
            high = query.settled_before()
            for start, end in [(low, high), (high, "")] if database.is_later(high, low) else [(low, "")]:
                entries.append(self.writer.begin(source.kind, name, settings, start))
                self._read(source, entries[-1], Rows(query.batches(start, end)))
        if last:
            # Rows that the database has purged meanwhile stay in the store.
            is_whole = not last.oldest or any(entry.oldest and entry.oldest <= last.oldest for entry in entries)
            self._succeed(last, entries, is_whole)

    def _read(self, source: Source, entry: Entry, rows: Rows) -> None:
        reader = ReadingsReader if source.kind == "readings" else RecordsReader
        reader(self.plant, source, self.writer, entry, rows).read(self.progress)

    def _succeed(self, old: Entry, new: list[Entry], replaces_all: bool) -> None:
        for entry in new:
            self.writer.keep_ranks(entry, old)
            if not replaces_all:
                self.writer.drop_repeats(old, entry)
        if replaces_all or not old.rows:
            self.writer.drop(old)


def _survey(file: File, last: Entry | None) -> tuple[str, tuple[int, int] | None]:
    """The file's digest; and the byte and line to go on from, if it is the last version with more lines added."""
    known = int(last.digest.partition(":")[0]) if last and last.can_grow else 0
    checksum = size = lines = 0
    resume = None
    with explained(file.name), file.path.open("rb") as content:
        while block := content.read(min(1 << 22, known - size) if size < known else 1 << 22):
            checksum, size = zlib.crc32(block, checksum), size + len(block)
            lines += block.count(b"\n") if size <= known else 0
            if last and size == known and f"{size}:{checksum:08x}" == last.digest and block.endswith(b"\n"):
                resume = None if b"\0" in block else (size, lines + 1)
    return f"{size}:{checksum:08x}", resume


def _is_edit(new: Entry, old: Entry) -> bool:
    """Whether rows that the new version lacks were removed on purpose, rather than rolled out of a running export."""
    if old.newest and new.newest:
        is_most = new.oldest == old.oldest and new.newest <= old.newest and 2 * new.rows > old.rows
        return is_most or (new.newest == old.newest and new.rows >= old.rows)
    if not new.rows or new.kind == "genealogy":
        return False
    return new.first_unit == old.first_unit and (new.first_unit is None or 2 * new.rows > old.rows)
