"""A report appears whole or not at all."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from rca.model.errors import RcaError
from rca.report.folder import STAGE, place

OLD, NEW = ({"report.html": content, "findings.json": content} for content in (b"old", b"new"))


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("earlier", [False, True])
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, earlier):
    if earlier:
        place(OLD, tmp_path / "out")
    synced = []

    def fsync(descriptor):
        if synced:
            raise OSError(errno.ENOSPC, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(RcaError, match="No space left"):
        place(NEW, tmp_path / "out")
    assert contents(tmp_path / "out") == OLD if earlier else contents(tmp_path) == {}


def test_other_files_survive_and_an_old_pdf_does_not_pass_for_new(tmp_path):
    place(OLD | {"report.pdf": b"old", "notes.txt": b"mine"}, tmp_path)
    place(NEW, tmp_path, optional=["report.pdf"])
    assert contents(tmp_path) == NEW | {"report.earlier.pdf": b"old", "notes.txt": b"mine"}


def test_nothing_is_replaced_unless_everything_can_be(tmp_path):
    (tmp_path / "report.html").write_bytes(b"old")
    (tmp_path / "findings.json").mkdir()
    with pytest.raises(RcaError, match="Cannot write the report"):
        place(NEW, tmp_path)
    assert contents(tmp_path) == {"report.html": b"old", "findings.json": False}


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "out").write_bytes(b"mine")
    with pytest.raises(RcaError, match="Cannot write the report"):
        place(NEW, tmp_path / "out")
    assert contents(tmp_path) == {"out": b"mine"}


def test_runs_at_once_all_succeed(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda turn: place(NEW, tmp_path / str(turn // 4)), range(40)))
    assert [contents(folder) for folder in tmp_path.iterdir()] == [NEW] * 10


def test_only_abandoned_stages_are_swept(tmp_path):
    for name in "killed", "running":
        (tmp_path / f"{STAGE}{name}").mkdir()
    os.utime(tmp_path / f"{STAGE}killed", (0, 0))
    place(NEW, tmp_path)
    assert contents(tmp_path) == NEW | {f"{STAGE}running": False}
