"""Reads and validates a plant's description."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rca.config.checks import faults
from rca.config.document import Document
from rca.config.shape import shaped
from rca.model.errors import ConfigError, did_you_mean
from rca.model.plant import Plant


def load(path: str | os.PathLike[str]) -> Plant:
    document = Document(Path(path))
    path = _absolute(Path.cwd(), str(path))
    if not isinstance(document.data, dict):
        raise document.error((), "a config needs `sources` and `steps`. `rca init FILE...` drafts one from exports.")
    data = {key: value for key, value in document.data.items() if value is not None and not key.startswith("x-")}
    if "path" in data:
        raise document.error(("path",), "unknown key 'path'. Did you mean 'store'?")
    if isinstance(data.get("sources"), list):
        data["sources"] = [_with_preset(source, index, document) for index, source in enumerate(data["sources"])]
    defaults = {"path": str(path), "name": path.stem, "store": path.with_suffix(".duckdb").name}
    data = shaped(defaults | data, Plant, (), document)
    data["store"] = _absolute(path.parent, data["store"])
    for source in data["sources"]:
        for holder in (source, source.get("tag_names", {})):
            holder["files"] = [str(_absolute(path.parent, name)) for name in holder.get("files", ())]
    try:
        plant = Plant.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise document.error(first["loc"], f"'{first['input']}' does not fit. {first['msg']}.") from None
    for place, message in faults(plant):
        raise document.error(place, message)
    return plant


def fingerprint(plant: Plant) -> str:
    """Changes with any setting, but not with comments, layout or the folder that the config is in."""
    sources = [[relative(plant, name) for name in source.files] for source in plant.sources]
    text = plant.model_dump_json(
        exclude={"path": True, "store": True, "sources": {"__all__": {"files": True, "tag_names": {"files"}}}},
        exclude_defaults=True,
    )
    return hashlib.sha256(f"{text}{sources}".encode()).hexdigest()[:12]


def relative(plant: Plant, name: str | Path) -> str:
    """A path as seen from the config's folder."""
    path, folder = str(name), f"{plant.path.parent}{os.sep}"
    if path.startswith(folder):
        return path.removeprefix(folder).replace(os.sep, "/")
    is_near = Path(path).drive == plant.path.drive
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def where(plant: Plant, *place: str | int) -> str:
    """The file, line and key of a setting, for a message."""
    try:
        return Document(plant.path).where(place)
    except ConfigError:
        return str(plant.path)


@cache
def presets() -> dict[str, dict[str, Any]]:
    return dict(Document(Path(__file__).with_name("presets.yaml")).data)


def _absolute(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(name.replace("\\", "/"))))  # noqa: PTH111


def _with_preset(source: Any, index: int, document: Document) -> Any:
    if not isinstance(source, dict) or not isinstance(name := source.get("preset"), str):
        return source
    if (preset := presets().get(name.lower())) is None:
        raise document.error(("sources", index, "preset"), f"unknown preset '{name}'. {did_you_mean(name, presets())}")
    if str(source.get("kind", preset["kind"])).lower() != preset["kind"]:
        raise document.error(("sources", index, "kind"), f"the {name} preset is for `kind: {preset['kind']}`.")
    columns = source.get("columns") or {}
    merged = preset | source | {"preset": name.lower()}
    if isinstance(columns, dict):
        merged["columns"] = preset.get("columns", {}) | columns
        if "time" in columns and "time_unit" not in source:
            merged.pop("time_unit", None)
    return merged
