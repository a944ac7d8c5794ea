"""Puts a set of files into a folder, all of them or none."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from rca.model.errors import RcaError

STAGE = ".rca-partial-"
ABANDONED_AFTER = 3600


def place(files: Mapping[str, bytes], out: Path, optional: Iterable[str] = ()) -> None:
    """Everything is written aside first. A new folder then appears by one rename, and in an existing one each file.

    A file in `optional` that this set lacks would pass for part of it, so it is renamed to `NAME.earlier.SUFFIX`.
    """
    out = out.resolve()
    stage = (out if out.is_dir() else out.parent) / f"{STAGE}{uuid4().hex}"
    try:
        stage.mkdir(parents=True)
        _sweep(stage.parent)
        for name, content in files.items():
            with (stage / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if not out.exists():
            with suppress(OSError):  # another run has just made the folder
                stage.rename(out)
                return
        _check_replaceable(out / name for name in files)
        for earlier in (out / name for name in optional if name not in files):
            with suppress(FileNotFoundError):
                earlier.replace(earlier.with_suffix(f".earlier{earlier.suffix}"))
        for name in files:
            (stage / name).replace(out / name)
    except OSError as error:
        raise RcaError(
            f"Cannot write the report to {out}: {error.strerror}. "
            "Free some space, close any program that has the report open, or choose another folder with --out."
        ) from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _check_replaceable(paths: Iterable[Path]) -> None:
    """Fails before anything is replaced, as when Excel holds the earlier workbook open."""
    for path in paths:
        with suppress(FileNotFoundError):
            path.open("r+b").close()


def _sweep(folder: Path) -> None:
    """Removes what killed runs left behind."""
    for stage in folder.glob(f"{STAGE}*"):
        with suppress(OSError):
            if time.time() - stage.stat().st_mtime > ABANDONED_AFTER:
                shutil.rmtree(stage)
