"""A home that the release of format 1 made, with that release's own code from the repository's history."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from altcg_core.api import open_home
from altcg_core.config.settings import flattened
from tests.site import LIVE, NEXT, Site, pairs

RELEASE, PREVIOUS, TRIED = "bacb845", "2025-09-24", "2025-08-20"
COMMANDS = """
import json, sys
from altcg_dagster.cli import main
for line in sys.stdin:
    main(json.loads(line), standalone_mode=False)
    print("done", flush=True)
"""


@pytest.fixture
def released(tmp_path):
    """Gives commands to the release, all in one process."""
    archive = ["git", "archive", RELEASE, "altcg_core", "altcg_dagster"]
    code = subprocess.run(archive, cwd=Path(__file__).parents[2], capture_output=True)
    if code.returncode:
        pytest.skip(f"The repository's history lacks {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(code.stdout)) as files:
        files.extractall(tmp_path / "release", filter="data")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "NUMBA_OPT": "0"}
    with subprocess.Popen([sys.executable, "-c", COMMANDS], cwd=tmp_path / "release", env=environment, **pipes) as old:

        def command(*arguments):
            print(json.dumps([*map(str, arguments)]), file=old.stdin, flush=True)
            assert "done\n" in old.stdout

        yield command


def test_it_opens_whole_rolls_back_and_refreshes_with_the_settings_of_its_live_lists(marketplace, released, tmp_path):
    site, old = Site(marketplace, tmp_path / "site"), {}
    options = ["--system", "ibknn", "--home", site.home, "--config", site.config]
    for day, settings in (
        (PREVIOUS, ["--set", "rules.radius_km=25"]),
        (LIVE, ["--set", "ibknn.amenity_boost=0.5", "--test-days", 14]),
    ):
        released("run", site.write(day).data, *settings, *options)
        released("export", tmp_path / "old.parquet", *options)
        old[day] = pd.read_parquet(tmp_path / "old.parquet")
    released("run", site.data, "--cutoff", TRIED, "--set", "rules.radius_km=0.1", *options)
    (mine := site.home / "findings" / "2025-01-01.json").write_text("{}")
    snapshots = {file: file.read_bytes() for file in site.home.glob("snapshots/*/*.parquet")}

    served = site.serve()
    assert_frame_equal(site.exported(), old[LIVE])
    assert pairs(served.lists()) == pairs(old[LIVE].query("rank <= 10"))
    assert len(site.exported("--cutoff", TRIED)) < len(old[LIVE]) / 10
    assert TRIED in set(open_home(site.home).metrics().cutoff)
    assert TRIED in site.altcg("report", tmp_path / "report.html").stderr
    assert json.loads(site.altcg("similar", old[LIVE].reference_id[0], "--explain", "--json").stdout)["alternatives"]
    assert mine.exists() and not re.search("live|cutoffs|partitions|last_run", " ".join(os.listdir(site.home)))  # noqa: PTH208

    def chosen():
        return {
            name: value
            for name, value in flattened(site.settings()).items()
            if not name.startswith(("systems", "rankers"))
        }

    site.write(NEXT).altcg("refresh")
    assert chosen() == {"data": str(site.data), "ibknn.amenity_boost": 0.5, "windows.test_days": 14}
    assert str(site.live().cutoff) == NEXT
    site.altcg("rollback")
    site.altcg("rollback")
    assert_frame_equal(site.exported(), old[PREVIOUS])
    assert pairs(served.lists()) == pairs(old[PREVIOUS].query("rank <= 10"))
    assert chosen() == {"data": str(site.data), "rules.radius_km": 25}

    site.altcg("prune")
    assert len(snapshots) == 2 and all(file.read_bytes() == contents for file, contents in snapshots.items())
    backtest = site.run(cutoff=site.live().cutoff).stages.catalog(0)
    assert backtest.result.summary["snapshot"] == PREVIOUS
