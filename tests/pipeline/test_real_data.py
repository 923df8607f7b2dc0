import json
import subprocess
import sys

import pytest

from benchmarks.public_data import PublicSet
from benchmarks.shopper import as_shopper
from tests.builders import altcg, exported, run_json


@pytest.mark.parametrize("name", ["hotels-rio", "tours-2018"])
def test_recall_equals_the_referees_and_best_beats_its_rows(real_data, name, tmp_path):
    split = json.loads((real_data / name / "validation.json").read_text())
    window = [part for key, value in split.items() for part in (f"--{key.replace('_', '-')}", value)]
    ours = run_json(real_data / name, *window, home=tmp_path)["metrics"]["best"]["co_session"]
    exported(tmp_path)
    command = [
        sys.executable,
        real_data.parent / "referee.py",
        real_data / name,
        "export.parquet",
        "--validation",
        "--json",
    ]
    theirs = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    for k in (10, 100, 300):
        assert ours[f"recall@{k}"] == pytest.approx(theirs["export.parquet"][f"R@{k}"], abs=1e-6)
    assert ours["cold_recall@10"] == pytest.approx(theirs["export.parquet"]["cold R@10"], abs=1e-6)
    assert ours["cold_shown"] == pytest.approx(theirs["export.parquet"]["cold shown"], abs=1e-6)
    # Events of one second are ordered by listing here, and as the file has them there.
    assert ours["next_recall@10"] == pytest.approx(theirs["export.parquet"]["next@10"], abs=0.01)
    assert min(theirs["export.parquet / best simple"][column] for column in ("R@10", "R@100")) > 1
    scored = PublicSet(real_data / name / "validation.json").scored({tmp_path / "export.parquet": "best"})
    for column in ("R@10", "R@300", "tail R@100", "cold R@10", "next@10"):
        assert scored[column]["best"] == pytest.approx(theirs["export.parquet"][column], abs=1e-6)
        multiple = scored[column]["best"] / scored[column]["simple"]
        assert multiple == pytest.approx(theirs["export.parquet / best simple"][column], rel=0.002)


def test_inside_airbnb_files_give_every_listing_a_list_that_a_shopper_would_accept(real_data, tmp_path):
    folder = real_data / "airbnb-albany-2026"
    altcg("run", folder, "--set", "reranker.systems=[]", home=tmp_path)
    assert exported(tmp_path).reference_id.nunique() == 453
    command = [sys.executable, real_data.parent / "shopper.py", folder, "export.parquet", "--json"]
    live = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)["export.parquet"]
    assert live["misfit"] <= 0.03 and live["one host"] <= 0.02 and live["hub"] <= 150 and live["shown"] >= 0.9
    own = as_shopper(folder, tmp_path / "export.parquet")
    assert own == pytest.approx({name: live[name] for name in own}, rel=0.001)
