"""`altcg_dagster.run`, on a folder and on tables in memory."""

import gc
import tempfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import altcg_dagster
from altcg_core.api import open_home
from altcg_core.errors import AltcgError
from tests.builders import altcg, exported

SYSTEMS = ["ibknn"]


@pytest.fixture(scope="module")
def frames(marketplace):
    return {name: pd.read_parquet(next(marketplace.glob(f"{name}*"))) for name in ("listings", "events")}


def test_tables_of_any_library_give_the_lists_of_files_and_leave_production_alone(frames, tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    for name, frame in frames.items():
        frame.to_parquet(data / f"{name}.parquet")
    home = tmp_path / "home"
    live = altcg_dagster.run(data, SYSTEMS, home=home)
    assert live.experiment is None
    expected = live.lists(10)
    assert len(expected) > 1_000

    mixed = {"listings": pl.from_pandas(frames["listings"]), "events": pa.table(frames["events"])}
    same = altcg_dagster.run(mixed, home=home)
    fewer = altcg_dagster.run(frames | {"events": frames["events"].sample(frac=0.5, random_state=0)}, home=home)
    pd.testing.assert_frame_equal(same.lists(10), expected)
    assert not fewer.lists(10).equals(expected)
    pd.testing.assert_frame_equal(open_home(home).lists(10), expected)
    assert str(data) in altcg("status", home=home).stdout
    assert fewer.experiment in fewer._repr_html_()
    assert same.experiment not in fewer._repr_html_()


def test_lists_from_memory_go_live_in_a_new_home_and_are_served_without_the_tables(frames, tmp_path, caplog):
    indexed = frames | {"listings": frames["listings"].set_index("listing_id")}
    results = altcg_dagster.run(indexed, SYSTEMS, home=tmp_path)
    lists = results.lists()
    assert len(exported(tmp_path)) == len(lists)
    reference = lists.iloc[0, 0]
    served = results.served(reference, k=3)
    assert served.listing_id.tolist() == results.alternatives(reference, 3).listing_id.tolist()
    assert "catalog" not in altcg("similar", reference, home=tmp_path).stderr + caplog.text
    assert "No data folder is known" in altcg("refresh", home=tmp_path, ok=False).stderr


def test_a_run_with_no_home_writes_to_no_sink_and_leaves_nothing_behind(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "altcg.toml").write_text(f'[sinks.site]\nurl = "sqlite:///{tmp_path}/site.db"\n')
    results = altcg_dagster.run(frames, "ibknn", {"systems": {"ibknn": {"k": 4}}})
    assert results.lists()["rank"].max() == 4
    assert "recall@10" in results._repr_html_()
    del results
    gc.collect()
    assert [file.name for file in tmp_path.glob("*") if file.name.startswith(("altcg-", "site", ".altcg"))] == []


def test_a_password_in_the_settings_is_not_stored(frames, tmp_path):
    settings = {"sinks": {"site": {"url": "postgresql://writer:open-sesame@127.0.0.1/site"}}}
    altcg_dagster.run(frames, SYSTEMS, home=tmp_path)
    assert altcg_dagster.run(frames, ["nearest"], settings, home=tmp_path).experiment
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"open-sesame" in file.read_bytes()]


@pytest.mark.parametrize(
    ("tables", "arguments", "message"),
    [
        ({"listing": pd.DataFrame()}, {}, "listings"),
        ({"listings": [{"listing_id": "a"}]}, {}, "listings is a list"),
        ({"listings": pd.DataFrame({"listing_id": ["a", 1]})}, {}, "column listing_id"),
        ({}, {"settings": {"input": {"events": {"path": "/elsewhere"}}}}, "input.events"),
        ({}, {}, "catalog is missing"),
        ({}, {"publish": True}, "needs a home"),
    ],
)
def test_a_mistake_is_named(tables, arguments, message):
    with pytest.raises(AltcgError, match=message):
        altcg_dagster.run(tables, **arguments)
