"""The files that a source names."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path

from rca.config import relative
from rca.model.errors import RcaError
from rca.model.plant import Plant


def matching(plant: Plant, patterns: Iterable[str]) -> list[Path]:
    """In the order of the patterns, then of the names, with numbers in names compared as numbers."""
    folder = plant.path.parent
    found: list[Path] = []
    for pattern in patterns:
        names = glob.glob(relative(plant, pattern), root_dir=folder, recursive=True)  # noqa: PTH207
        paths = [Path(pattern)] if Path(pattern).is_file() else [folder / name for name in names]
        # Excel keeps a lock file beside each open workbook.
        found += sorted((path for path in paths if path.is_file() and not path.name.startswith("~$")), key=_natural)
    own = (plant.path.name, plant.store.name)
    return [path for path in dict.fromkeys(found) if not path.name.startswith(own)]


def name_test(plant: Plant, patterns: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether the patterns would find a file, were it still there."""
    globs = [relative(plant, pattern) for pattern in patterns]
    return lambda name: any(
        name == own or (fnmatch(name, own.replace("**/", "*")) and ("**" in own or name.count("/") == own.count("/")))
        for own in globs
    )


def require_free(plant: Plant, out: Path) -> None:
    """Raises for a file that the plant reads: writing it would destroy an export, or be loaded as one."""
    patterns = [name for s in plant.sources for name in (*s.files, *(s.tag_names.files if s.tag_names else ()))]
    is_export = out.exists() and any(out.samefile(path) for path in matching(plant, patterns))
    if is_export or name_test(plant, patterns)(relative(plant, os.path.normpath(out.absolute()))):
        raise RcaError(f"{plant.path.name} reads {out} as one of the plant's exports. Give --out another name.")


def _natural(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path.with_suffix("")).casefold()), str(path)
