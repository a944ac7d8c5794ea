"""Compares the config and the files with what the store holds, without opening any export."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from rca.config import relative, where
from rca.ingest.paths import matching, name_test
from rca.model.errors import DataError, did_you_mean
from rca.model.plant import Plant
from rca.model.source import Source
from rca.store.writer import Entry, Ledger

# Each load notes the date order and decimal mark that it used, so naming them later reloads only what differs.
_APART = {
    "files",
    "tag_names",
    "timezone",
    "password_env",
    "lookback",
    "stale_after",
    "columns",
    "date_order",
    "decimal",
}


@dataclass(frozen=True)
class File:
    source: Source
    settings: str
    path: Path
    name: str
    stamp: str


def settings_of(plant: Plant, source: Source) -> str:
    """A digest of what decides how a source's rows are read."""
    text = source.model_dump_json(exclude=_APART, exclude_defaults=True)
    parts = (text, sorted(source.columns.items()), source.timezone or plant.timezone)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def loaded_as(source: Source, settings: str, entries: list[Entry]) -> list[Entry]:
    """The loads that were read as this source would be now."""
    return [
        entry
        for entry in entries
        if entry.settings == settings
        and len({source.date_order, entry.date_order} - {None}) < 2
        and len({source.decimal, entry.decimal} - {None}) < 2
    ]


def stamp_of(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def changed_files(plant: Plant, known: Ledger) -> list[File]:
    files: dict[tuple[str, str], File] = {}
    for index, source in enumerate(plant.sources):
        settings, paths = settings_of(plant, source), matching(plant, source.files)
        stamps = {entry.source: entry.stamp for entry in loaded_as(source, settings, known.entries)}
        for pattern in source.files:
            is_optional = bool(paths) and "*" in pattern
            if not (is_optional or any(map(name_test(plant, [pattern]), stamps)) or matching(plant, [pattern])):
                raise DataError(f"{where(plant, 'sources', index, 'files')}: {_no_match(plant, pattern)}")
        for path in paths:
            name, stamp = relative(plant, path), stamp_of(path)
            if stamps.get(name) != stamp:
                files.setdefault((name, settings), File(source, settings, path, name, stamp))
    return list(files.values())


def _no_match(plant: Plant, pattern: str) -> str:
    name, folder = relative(plant, pattern), Path(pattern).parent
    if Path(pattern).is_dir():
        return f"'{name}' is a folder. Write {name}/* for the files in it."
    if not folder.is_dir():
        return f"no file matches '{name}'. There is no folder {folder}."
    return f"no file matches '{name}'. {did_you_mean(Path(pattern).name, (path.name for path in folder.iterdir()))}"


def loads_of(plant: Plant, source: Source, known: Ledger) -> list[Entry]:
    is_named = name_test(plant, source.files)
    own = loaded_as(source, settings_of(plant, source), known.entries)
    return [entry for entry in own if source.url or is_named(entry.source)]


def misfiled(plant: Plant, known: Ledger) -> list[Entry]:
    """Loads in use that the config no longer describes, and loads set aside that it describes again."""
    wanted = {entry.id for source in plant.sources for entry in loads_of(plant, source, known)}
    return [entry for entry in known.entries if entry.active != (entry.id in wanted)]
