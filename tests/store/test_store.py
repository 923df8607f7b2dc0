import errno
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from altcg_core.errors import AltcgError
from altcg_core.store import checksums
from altcg_core.store.artifacts import BuildResult, Store
from altcg_core.store.disk import require_room
from altcg_core.store.home import Home

STALLED = """
import sys, pathlib
from altcg_core.store.artifacts import Store
Store(pathlib.Path(sys.argv[1])).build("slow", {}, {}, lambda folder: (print(folder, flush=True), input()))
"""


def write(folder):
    (folder / "file").write_text("whole")
    return BuildResult({"rows": 1})


def entries(folder):
    return [path for path in folder.iterdir() if path.is_dir()]


def test_only_changed_settings_or_inputs_are_built_again(tmp_path):
    store = Store(tmp_path)
    first, other = (store.build("a", {"key": key}, {}, write) for key in (["ab", "c"], ["a", "bc"]))
    assert not (first.reused or other.reused)
    assert store.build("a", {"key": ("ab", "c")}, {}, write).reused
    assert [store.build("b", {}, {"a": a}, write).reused for a in (first, other, first)] == [False, False, True]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (AltcgError("no"), "^no$"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "is full.*altcg prune"),
        (RuntimeError("write error in index: 3 != 4 (Disk quota exceeded)"), "is full"),
    ],
)
def test_a_failed_stage_leaves_nothing(tmp_path, error, message):
    def fail(folder):
        write(folder)
        raise error

    with pytest.raises(AltcgError, match=message):
        Store(tmp_path).build("a", {}, {}, fail)
    assert entries(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("file", lambda text: text[:3]),
        ("file", bytes.upper),
        ("file", None),
        ("manifest.json", lambda text: text.replace(b'"inputs"', b'"outputs"')),
        ("manifest.json", lambda text: b"\xff" + text[1:]),
        ("manifest.json", None),
    ],
)
def test_a_damaged_artifact_is_never_read_and_is_built_again(tmp_path, name, change, caplog):
    store = Store(tmp_path)
    built = store.build("a", {}, {}, write)
    file = built.path / name
    before = file.stat()
    if change:
        file.write_bytes(change(file.read_bytes()))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    else:
        file.unlink()
    with pytest.raises(AltcgError, match="`altcg run` builds it again"):
        _ = store.get(built.name).path
    assert store.find(built.name) is None
    again = store.build("a", {}, {}, write)
    assert (again.reused, again.result.summary, (again.path / "file").read_text()) == (False, {"rows": 1}, "whole")
    assert f"{built.name} is damaged" in caplog.text


def test_files_are_read_again_only_after_a_change_or_while_a_power_cut_could_lose_them(tmp_path, monkeypatch):
    name, checksum, read = Store(tmp_path / "a").build("a", {}, {}, write).name, checksums._checksum, []
    monkeypatch.setattr(checksums, "_checksum", lambda file: read.append(file) or checksum(file))

    def reads_in(folder, is_new_process=False):
        time.sleep(0.03)
        read.clear()
        if is_new_process:
            checksums._checked_here.clear()
        assert Store(folder).find(name)
        return len(read)

    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert [reads_in(copy), reads_in(copy), reads_in(copy, is_new_process=True)] == [1, 0, 1]
    monkeypatch.setattr(checksums, "_FLUSH_SECONDS", 0)
    assert [reads_in(copy, is_new_process=True), reads_in(copy, is_new_process=True)] == [1, 0]


def test_two_writers_of_one_artifact_both_succeed(tmp_path):
    both_writing = Barrier(2)

    def race(folder):
        both_writing.wait(10)
        return write(folder)

    with ThreadPoolExecutor(2) as pool:
        built = list(pool.map(lambda _: Store(tmp_path).build("a", {}, {}, race), range(2)))
    assert entries(tmp_path) == [built[0].path] == [built[1].path]


def test_scratch_is_reclaimed_once_its_process_is_dead(tmp_path):
    command = [sys.executable, "-c", STALLED, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        scratch = tmp_path / run.stdout.readline().strip()
        first = Store(tmp_path).build("a", {}, {}, write)
        assert scratch.exists()
        run.kill()
    second = Store(tmp_path).build("b", {}, {}, write)
    assert set(entries(tmp_path)) == {first.path, second.path}


def test_a_newer_format_is_refused_before_anything_is_written(tmp_path):
    artifact = Home(tmp_path).store.build("a", {}, {}, write)
    for file in (artifact.path / "manifest.json", tmp_path / "artifacts" / ".format"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        with pytest.raises(AltcgError, match="format 99"):
            Home(tmp_path).store.build("a", {}, {}, write)
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    with pytest.raises(AltcgError, match="format 99"):
        Home(tmp_path)


def test_work_that_cannot_fit_is_refused(tmp_path):
    require_room(tmp_path / "new", 1_000)
    with pytest.raises(AltcgError, match=r"at least .* GB.*altcg prune"):
        require_room(tmp_path / "new", 10**18)
