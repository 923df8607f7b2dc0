"""Kills, two runs at once, a prune and a full disk, against one home."""

import random
import shutil
import time

import pandas as pd

from altcg_core.store.home import Home
from tests.builders import altcg
from tests.faults import exit_code, published, start


def test_published_lists_stay_whole_and_the_same_command_finishes(marketplace, tmp_path):
    data, home, log = shutil.copytree(marketplace, tmp_path / "data"), tmp_path / "home", tmp_path / "log"
    command = ("run", data, "--system", "ibknn", "--cutoff", "2025-10-01")
    altcg(*command, home=home)
    old, events = published(home, "ibknn"), next(data.glob("events*"))
    pd.read_parquet(events).sample(frac=0.95, random_state=0).to_parquet(data / "events.new")
    shutil.rmtree(events) if events.is_dir() else events.unlink()
    (data / "events.new").rename(data / "events.parquet")
    altcg(*command, home=(undisturbed := shutil.copytree(home, tmp_path / "undisturbed")))
    new = published(undisturbed, "ibknn")
    assert new != old

    assert exit_code(start(*command, home=home, log=log, largest_file=20_000)) == 1
    assert "is full" in log.read_text() and published(home, "ibknn") == old

    moments, store = random.Random(0), Home(home).store
    for _ in range(3):
        run, stored = start(*command, home=home, log=log), len(store.folders())
        while run.is_alive() and len(store.folders()) == stored:  # So that each kill finds the run further on.
            time.sleep(0.005)
        time.sleep(moments.uniform(0, 0.2))
        run.kill()
        run.join()
        assert published(home, "ibknn") in (old, new)

    logs = [tmp_path / f"{name}.log" for name in ("first", "second", "prune")]
    runs = [start(*given, home=home, log=own) for given, own in zip((command, command, ["prune"]), logs, strict=True)]
    assert [exit_code(run) for run in runs] == [0, 0, 0], [own.read_text() for own in logs]
    assert published(home, "ibknn") == new
    assert not list(store.folder.glob(".unfinished-*/"))
