"""Drafts a commented config: loads the exports into a scratch store, and describes what it finds there."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rca.config
from rca.ingest.load import ingest
from rca.ingest.loader import Progress
from rca.ingest.outline import Outline, outline
from rca.ingest.paths import matching
from rca.ingest.profile import Guess, guesses, match_serials
from rca.model.errors import DataError
from rca.model.plant import Plant
from rca.model.source import Source
from rca.store import Store

DOUBT = "# CHECK:"
SAMPLE_BYTES = 100_000_000  # of each source
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".xls", ".dfq")
_ORDER = ("route", "readings", "units", "genealogy", "events")


def draft(exports: Sequence[Path], config: Path, progress: Progress) -> str:
    config = config.absolute()
    with TemporaryDirectory() as scratch:
        plant = Plant(path=config, store=Path(scratch, "draft.duckdb"), name="", sources=(), steps=())
        groups: dict[tuple[str, ...], tuple[Guess, list[Path]]] = {}
        for path in _files(plant, exports):
            progress(f"Looking at {path.name}")
            for found in guesses(path):
                first, paths = groups.setdefault((found.settings.get("sheet", ""), *found.header), (found, []))
                first.settings, first.doubts = found.settings | first.settings, found.doubts | first.doubts
                first.labels = found.labels
                paths.append(path)
        lookups = [
            str(path) for found, paths in groups.values() if found.settings["kind"] not in _ORDER for path in paths
        ]
        sources = sorted(
            (group for group in groups.values() if group[0].settings["kind"] in _ORDER),
            key=lambda group: _ORDER.index(group[0].settings["kind"]),
        )
        if not any(found.settings["kind"] in ("units", "readings") for found, _ in sources):
            raise DataError("none of these files holds results or readings. Add the inspection or historian export.")
        match_serials([found for found, _ in sources])
        plant = plant.model_copy(update={"sources": tuple(_source(*group, lookups) for group in sources)})
        ingest(plant, progress)
        described = outline(plant, Store(plant.store))
    for found, paths in sources:
        own = {"kind": found.settings["kind"], "files": _pattern(plant, paths)}
        if found.settings.get("preset") == "ignition" and lookups:
            own["tag_names"] = {"files": _pattern(plant, [Path(name) for name in lookups])}
        if found.settings["kind"] == "readings" and described.tag:
            own["tag"] = described.tag
        found.settings = own | found.settings
    return "\n".join(_lines(config, [found for found, _ in sources], described)) + "\n"


def _files(plant: Plant, exports: Sequence[Path]) -> list[Path]:
    files = []
    for export in (Path(os.path.normpath(path.absolute())) for path in exports):
        if export.is_dir():
            found = [path for path in sorted(export.rglob("*")) if path.suffix.lower() in _SUFFIXES]
            found = [
                p
                for p in found
                if not any(part.startswith((".", "~$")) or part == "reports" for part in p.relative_to(export).parts)
                and not (p.stem in ("report", "containment") and p.with_name("findings.json").exists())
            ]
        else:
            found = matching(plant, [str(export)])
        if not found:
            raise DataError(f"there is no export at {export}.")
        files += found
    return list(dict.fromkeys(files))


def _source(found: Guess, paths: list[Path], lookups: list[str]) -> Source:
    sample, size = [], 0
    for path in reversed(paths):
        if size < SAMPLE_BYTES:
            sample.append(str(path))
            size += path.stat().st_size
    preset = found.settings.get("preset")
    names = {"tag_names": {"files": lookups}} if preset == "ignition" and lookups else {}
    return Source.model_validate(
        rca.config.presets().get(preset or "", {}) | found.settings | names | {"files": sample}
    )


def _pattern(plant: Plant, paths: list[Path]) -> str | list[str]:
    """A glob that will find tomorrow's export too, where there is one that finds no other file."""
    names = [rca.config.relative(plant, path) for path in paths]
    start = re.sub(r"\d[\d_.-]*$", "", os.path.commonprefix(names))  # noqa: RUF071
    pattern = f"{start}*{paths[0].suffix}"
    if len(paths) > 1 and set(matching(plant, [str(plant.path.parent / pattern)])) == set(paths):
        return pattern
    return names if len(names) > 1 else names[0]


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if isinstance(value, bool):
        return json.dumps(value)
    is_plain = re.fullmatch(r"\w[\w./*-]*", value) and value.lower() != "null"
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())


def _entry(settings: dict[str, Any], doubts: dict[str, str]) -> Iterator[str]:
    for index, (key, value) in enumerate((key, value) for key, value in settings.items() if value):
        yield f"  {' ' if index else '-'} {key}: {_yaml(value)}{_doubt(doubts.get(key))}"


def _doubt(text: str | None) -> str:
    return f"  {DOUBT} {' '.join(''.join(filter(str.isprintable, text)).split())}" if text else ""


def _lines(config: Path, sources: list[Guess], described: Outline) -> Iterator[str]:
    yield "# Drafted by `rca init`. Confirm each line marked CHECK, then run `rca check` on this file."
    yield f"name: {_yaml(config.parent.name or 'plant')}"
    yield "timezone: UTC" + _doubt("the zone of times that carry no offset, such as Europe/Vienna")
    yield "\nsources:  # `columns` maps our names to the file's"
    for source in sources:
        yield from _entry(source.settings, source.doubts)
    yield "\nsteps:  # in process order; signals come from readings, factors from route or units"
    for settings, doubts in described.steps:
        yield from _entry(settings, doubts)
    if described.ambient:
        yield f"\nambient: {_yaml(described.ambient)}" + _doubt("tags of no machine, taken to act on every step")
    if described.given:
        yield f"\ngiven: {_yaml(described.given)}" + _doubt("always adjusted for, never blamed")
    yield "\noutcomes:" if described.outcomes else "\n# With no `outcomes`, the question is what broke first."
    for outcome, doubt in described.outcomes:
        yield f"  - {_yaml(outcome)}{_doubt(doubt)}"
    for what, names in described.unused.items():
        if names:
            yield "\n" + _doubt(f"{what}: {', '.join(names[:30])}{', ...' * (len(names) > 30)}").strip()
