"""Brings the store up to date with a plant's sources."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rca.config import relative, where
from rca.ingest.files import Rows, open_rows
from rca.ingest.names import config_names, require_columns, splitter
from rca.ingest.paths import is_named, matching
from rca.ingest.readings import ReadingsReader
from rca.ingest.records import RecordsReader
from rca.model.errors import DataError, did_you_mean
from rca.model.plant import Plant
from rca.model.source import Source
from rca.store import Store
from rca.store.writer import Entry, Ledger, Writer, ledger, writing

Progress = Callable[[str], None]


@dataclass(frozen=True)
class _File:
    source: Source
    settings: str
    path: Path
    name: str
    stamp: str


def ingest(plant: Plant, progress: Progress = lambda _: None, rebuild: bool = False) -> None:
    """Loads what is new, in one transaction. `rebuild` first forgets all that was loaded."""
    store, names, split = Store(plant.store), config_names(plant), splitter(plant)
    known = ledger(store) if plant.store.exists() else None
    is_current = (
        known is not None
        and not (rebuild or any(source.url for source in plant.sources))
        and not any(_changed_files(plant, known))
        and all(entry.active == _is_wanted(plant, entry) for entry in known.entries)
        and known.is_named(names, split)
    )
    if not is_current:
        with writing(store) as writer:
            for entry in list(writer.entries) if rebuild else ():
                writer.drop(entry)
            # Looked up again, since another process may have loaded them meanwhile.
            files = list(_changed_files(plant, writer))
            for number, file in enumerate(files, start=1):
                progress(f"Loading {file.name}" + f" ({number} of {len(files)})" * (len(files) > 1))
                _load_file(plant, file, writer, progress)
            for source in (source for source in plant.sources if source.url):
                _load_query(plant, source, writer, progress)
            _set_aside(plant, writer, progress)
            writer.finish(names, split)
    require_columns(plant, store)


def _settings(plant: Plant, source: Source) -> str:
    """A digest of all that decides how a source's rows are read."""
    text = source.model_dump_json(
        exclude={"files", "tag_names", "timezone", "password_env", "lookback", "columns"}, exclude_defaults=True
    )
    parts = (text, sorted(source.columns.items()), source.timezone or plant.timezone)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _changed_files(plant: Plant, known: Ledger) -> Iterator[_File]:
    stamps = {(entry.source, entry.settings): entry.stamp for entry in known.entries}
    for index, source in enumerate(plant.sources):
        settings, paths = _settings(plant, source), matching(plant, source.files)
        for pattern in source.files:
            is_loaded = any(own == settings and is_named(plant, [pattern], name) for name, own in stamps)
            if not is_loaded and not (paths and "*" in pattern) and not matching(plant, [pattern]):
                folder = Path(pattern).parent
                hint = did_you_mean(Path(pattern).name, (path.name for path in folder.glob("*")))
                hint = hint if folder.is_dir() else f"There is no folder {folder}."
                hint = f"It is a folder: write {relative(plant, pattern)}/*." if Path(pattern).is_dir() else hint
                raise DataError(
                    f"{where(plant, 'sources', index, 'files')}: no file matches '{relative(plant, pattern)}'. {hint}"
                )
        for path in paths:
            status, name = path.stat(), relative(plant, path)
            stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
            if stamps.get((name, settings)) != stamp:
                stamps[name, settings] = stamp
                yield _File(source, settings, path, name, stamp)


def _checksum(path: Path, name: str) -> str:
    checksum = size = 0
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                checksum, size = zlib.crc32(block, checksum), size + len(block)
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror}.") from error
    return f"{size}:{checksum:08x}"


def _load_file(plant: Plant, file: _File, writer: Writer, progress: Progress) -> None:
    versions = [entry for entry in writer.entries if entry.source == file.name]
    earlier = [entry for entry in versions if entry.settings == file.settings]
    digest = _checksum(file.path, file.name)
    if earlier and earlier[-1].digest == digest:
        earlier[-1].stamp = file.stamp
        writer.update(earlier[-1])
        return
    entry = writer.begin(file.source.kind, file.name, file.settings, file.stamp, digest)
    with open_rows(file.path, file.source, file.name) as rows:
        _read(plant, file.source, writer, entry, rows, progress)
    writer.keep_ranks(entry, earlier)
    for old in versions:
        is_reread = old.digest == digest and not _is_wanted(plant, old)
        if is_reread or (old.settings == file.settings and _replaces(entry, old)):
            writer.drop(old)


def _load_query(plant: Plant, source: Source, writer: Writer, progress: Progress) -> None:
    """Rows older than the lookback are read once. The newer ones are read each time, and replace the last reading."""
    from rca.ingest import database

    name, settings = (
        f"{source.kind} query on {(source.url or '').rpartition('@')[2].partition('?')[0]}",
        _settings(plant, source),
    )
    progress(f"Loading {name}")
    last = next((e for e in reversed(writer.entries) if e.settings == settings and e.digest == "recent"), None)
    low = last.stamp if last else ""
    with database.opened(source, plant.path.parent, name) as query:
        high = query.settled_before()
        has_moved = high and (not low or (high[:4] == low[:4] and database.value_of(high) > database.value_of(low)))
        stretches = [("settled", low, high), ("recent", high, "")] if has_moved else [("recent", low, "")]
        entries = []
        for stretch, start, end in stretches:
            entries.append(writer.begin(source.kind, name, settings, start, stretch))
            _read(plant, source, writer, entries[-1], Rows(query.batches(start, end)), progress)
    if last:
        for entry in entries:
            writer.keep_ranks(entry, [last])
        # Rows that the database has purged meanwhile stay in the store.
        if not last.oldest or any(entry.oldest and entry.oldest <= last.oldest for entry in entries):
            writer.drop(last)


def _read(plant: Plant, source: Source, writer: Writer, entry: Entry, rows: Rows, progress: Progress) -> None:
    reader = ReadingsReader if source.kind == "readings" else RecordsReader
    reader(plant, source, writer, entry, rows).read(progress)
    writer.save(entry)


def _replaces(new: Entry, old: Entry) -> bool:
    """A file that grew or was edited still starts where it did. Otherwise it is a new export under an old name."""
    if not old.rows or not new.rows:
        return not old.rows
    if old.oldest and old.newest and new.newest:
        return new.oldest == old.oldest and new.newest >= old.newest
    return new.first_unit == old.first_unit and (
        new.kind != "genealogy" and (not new.first_unit or 2 * new.rows > old.rows)
    )


def _is_wanted(plant: Plant, entry: Entry) -> bool:
    return any(
        source.kind == entry.kind
        and (source.url or is_named(plant, source.files, entry.source))
        and _settings(plant, source) == entry.settings
        for source in plant.sources
    )


def _set_aside(plant: Plant, writer: Writer, progress: Progress) -> None:
    """Rows that the config no longer describes are kept but not used, since their files may be gone."""
    for entry in writer.entries:
        if entry.active != (wanted := _is_wanted(plant, entry)):
            entry.active = wanted
            writer.update(entry)
            if not wanted:
                progress(f"Setting aside {entry.rows:,} rows of {entry.source}, loaded under an earlier config")
