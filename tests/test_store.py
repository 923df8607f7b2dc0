import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from threading import Barrier

import pytest

from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Result, Store
from altcg_core.store.home import Home


def write(folder):
    (folder / "file").write_text("whole")
    return Result({"rows": 1})


def test_only_changed_settings_or_inputs_are_built_again(tmp_path):
    store = Store(tmp_path)
    first, other = (store.build("a", {"key": key}, {}, write) for key in (["ab", "c"], ["a", "bc"]))
    assert not (first.reused or other.reused)
    assert store.build("a", {"key": ("ab", "c")}, {}, write).reused
    assert [store.build("b", {}, {"a": a}, write).reused for a in (first, other, first)] == [False, False, True]


def test_a_failed_stage_leaves_nothing(tmp_path):
    def fail(folder):
        write(folder)
        raise AltcgError("no")

    with pytest.raises(AltcgError):
        Store(tmp_path).build("a", {}, {}, fail)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_artifact_is_built_again(tmp_path):
    file = Store(tmp_path).build("a", {}, {}, write).path / "file"
    file.write_text("who")
    assert not Store(tmp_path).build("a", {}, {}, write).reused
    assert file.read_text() == "whole"


def test_two_writers_of_one_artifact_both_succeed(tmp_path):
    both_writing = Barrier(2)

    def race(folder):
        both_writing.wait(10)
        return write(folder)

    with ThreadPoolExecutor(2) as pool:
        built = list(pool.map(lambda _: Store(tmp_path).build("a", {}, {}, race), range(2)))
    assert list(tmp_path.iterdir()) == [built[0].path] == [built[1].path]


def test_a_newer_format_is_refused(tmp_path):
    artifact = Store(tmp_path).build("a", {}, {}, write)
    manifest = artifact.path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(AltcgError, match="format 99"):
        Store(tmp_path).get(artifact.name)


def test_an_old_cutoff_never_replaces_newer_live_lists(tmp_path):
    home = Home(tmp_path)
    new, old = (home.store.build("lists", {"n": n}, {}, write) for n in range(2))
    home.publish("best", date(2025, 2, 1), new)
    home.publish("best", date(2025, 1, 1), old)
    assert home.live("best").artifact == new.name
