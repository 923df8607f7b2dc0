"""`altcg prune` and `altcg init`."""

import os
import re
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path
from threading import Event

import pytest
from pandas.testing import assert_frame_equal

from altcg_core.config.project import Project
from altcg_core.config.settings import SECTIONS, Settings
from altcg_core.data.as_of import Snapshot
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.prune import prune
from altcg_core.stages.folds import keep_snapshot
from altcg_core.stages.input import read_tables
from altcg_core.store.home import Home
from altcg_core.text.cache import text_cache
from tests.builders import altcg, exported, write_data
from tests.serving_world import body_of, client_of, ids_of

CONFIG = """
home.keep_cutoffs = 1
systems.ranked = { sources = ["ibknn", "nearest"], ranker = "ensemble", k = 20, pool = 20, depth = 20 }
rankers.ensemble.trees = 3
"""
OLD, PREVIOUS, LIVE = "2025-08-01", "2025-08-25", "2025-09-01"


def files_of(home):
    return {file: file.stat().st_size for file in home.rglob("*") if file.is_file()}


@pytest.fixture
def small(tmp_path):
    """A project whose input has been read."""
    data = write_data(tmp_path / "data", listings={"listing_id": ["a"]})
    project = Project(Home(tmp_path / "home"), Settings({"data": str(data)}))
    keep_snapshot(project, read_tables(project))
    prune(project, print)
    return project


def test_prune_frees_the_old_and_keeps_what_each_command_needs(marketplace, tmp_path):
    home, config = tmp_path / "home", tmp_path / "altcg.toml"
    config.write_text(CONFIG)

    def run(cutoff):
        altcg("run", marketplace, "--system", "ranked", "--cutoff", cutoff, "--force", "--config", config, home=home)

    def outputs():
        altcg("report", tmp_path / "report.html", home=home)
        explained = [
            altcg("similar", listing, "--explain", "--cutoff", day, home=home).stdout for day in (PREVIOUS, LIVE)
        ]
        return explained, (tmp_path / "report.html").read_text()

    for cutoff in (OLD, PREVIOUS, LIVE):
        run(cutoff)
    lists, client = exported(home), client_of(home)[0]
    path = f"/listings/{(listing := lists.reference_id[0])}/alternatives"
    before, reply, files = outputs(), body_of(client.get(path)), files_of(home)

    foretold = altcg("prune", "--dry-run", home=home).stdout
    assert files_of(home) == files
    assert altcg("prune", home=home).stdout == foretold.replace("Would free", "Freed")
    assert all(reason in foretold for reason in ("nothing needs", "cut to their manifest"))
    assert sum(files_of(home / "artifacts").values()) < 0.75 * sum(
        n for f, n in files.items() if "artifacts" in f.parts
    )
    assert altcg("prune", home=home).stdout == "Nothing to prune.\n"
    assert len(list(home.glob("artifacts/ranker-*/model.*"))) == 2  # Those of the live and the previous lists.

    assert (outputs(), body_of(client.get(path))) == (before, reply)
    assert_frame_equal(exported(home), lists)
    assert "prune" in altcg("export", tmp_path / "old.csv", "--cutoff", OLD, home=home, ok=False).stderr
    kept = files_of(home / "artifacts").keys()
    run(LIVE)
    assert files_of(home / "artifacts").keys() == kept
    altcg("rollback", home=home)
    rolled_back = client_of(home)[0].get(f"{path}?explain=true")
    assert rolled_back.json()["cutoff"] == PREVIOUS and ids_of(rolled_back)
    assert all(alternative["why"]["sources"] for alternative in rolled_back.json()["alternatives"])


def test_costly_caches_go_only_when_named(small):
    cache = small.home.cache
    for kind in ("replies", "passage-vectors"):
        with text_cache(cache, kind, "model") as stored:
            stored.put({"text": b"value"})
    (cache / "checkpoints").mkdir()
    (cache / "checkpoints" / f"gnn-{'0' * 20}.safetensors").write_text("weights")
    (small.home.store.folder / f".unfinished-{'0' * 32}" / "lists").mkdir(parents=True)
    assert set(prune(small, print)) == {"training checkpoints", "unfinished work"}
    assert set(prune(small, print, caches=["vectors"])) == {"cached vectors"}
    assert [file.name[:7] for file in cache.rglob("*.s*")] == ["replies"]
    prune(small, print, caches=["replies"])
    assert not list(cache.glob("*.sqlite"))


def test_snapshots_go_once_no_window_needs_them(small, tmp_path):
    snapshots, file = small.snapshots, Path(shutil.copy(read_tables(small).path / "listings.parquet", tmp_path))
    ((today, _),) = snapshots.folders()
    for age in (500, 400, 300, 200, 170, 160, 10):
        snapshots.keep(Snapshot(today - timedelta(age), file), "version")

    def ages_after_prune(days):
        prune(small.changed({"home": {"keep_snapshot_days": days}, "windows": {"label_days": 10}}), print)
        return [(today - snapshot.day).days for snapshot in snapshots.before(Snapshot(date.max, file))]

    assert ages_after_prune(180) == [300, 200, 170, 160, 10, 0]
    assert ages_after_prune(0) == [170, 160, 10, 0]


def test_prune_waits_for_a_run(small):
    waiting = Event()
    with ThreadPoolExecutor(1) as pool:
        with small.home.store.in_use():
            pruning = pool.submit(prune, small, lambda _notice: waiting.set())
            assert waiting.wait(30) and not pruning.done()
        assert pruning.result(30) == {}


def test_prune_refuses_what_it_cannot_judge(small, tmp_path):
    assert "holds no store" in altcg("prune", home=tmp_path, ok=False).stderr
    (small.home.folder / "deployment.json").write_text("{")
    assert "deployment.json is damaged" in altcg("prune", home=small.home.folder, ok=False).stderr


def test_prune_removes_only_what_altcg_made(small):
    places = ["artifacts/notes", "artifacts/lists-mine", "artifacts/.unfinished-mine", "snapshots/mine", "simulated/a"]
    places += ["simulated/b", "experiments/mine/2025-01-01", "cache/checkpoints", "cache/availability", "."]
    mine = [small.home.folder / place / name for place in places for name in ("manifest.json", ".unfinished-mine.txt")]
    for file in mine:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("{}")
        os.utime(file, (0, 0))
    assert prune(small, print) == {} and all(file.exists() for file in mine)


def test_init_writes_every_default_as_a_comment_and_overwrites_nothing(tmp_path, monkeypatch):
    checkout = Path(__file__).parents[2]
    monkeypatch.chdir(tmp_path)
    Path("dagster.yaml").write_text("mine")
    assert "Left dagster.yaml" in altcg("init", 'my "exports"', "--all", home=tmp_path / "home").stdout
    assert Path("dagster.yaml").read_text() == "mine"
    assert Path("workspace.yaml").read_text() == (checkout / "workspace.yaml").read_text()
    assert Invocation.of(tmp_path / "home").project().data == tmp_path / 'my "exports"'

    text = Path("altcg.toml").read_text().partition("NAME]")[0].rpartition("\n")[0]
    given = tomllib.loads(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE))
    assert given["rules"]["radius_km"] == 40 and set(SECTIONS) <= set(given)
    assert all(Settings(given).of(kind) == Settings().of(kind) for kind in SECTIONS.values())
