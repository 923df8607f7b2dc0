"""Reading a team's own columns, lists, vectors and overrides."""

import tomllib

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from altcg_core.config.settings import Settings, as_stored
from altcg_core.data.reading import InputSettings, read_input
from altcg_core.data.reading.offers import as_settings, offered_columns
from altcg_core.errors import AltcgError
from tests.builders import altcg

LISTINGS = "listing_id\na\nb\nc\n"


def read(folder, table, files, **settings):
    for name, text in ({"listings.csv": LISTINGS} | files).items():
        (file := folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text) if isinstance(text, str) else text.to_parquet(file)
    (out := folder / "out").mkdir()
    read_input(folder / "data", Settings({"input": settings}).of(InputSettings), out, 1)
    return pq.read_table(out / f"{table}.parquet").to_pydict()


def test_own_columns_are_read_as_people_save_them(tmp_path):
    text = "Listing ID;Star Class;MARGIN;Chain;beach\na;4,5;-1.200,50 €;Aurora;Yes\nb;n/a;12 %;;0\nc;3;0,5;NA;\n"
    extra = {"Star Class": "number", "margin": "number", "brand": "category", "beach": "flag"}
    found = read(tmp_path, "listings", {"listings.csv": text}, listings={"extra": extra, "columns": {"brand": "Chain"}})
    assert (found["star_class"], found["margin"]) == ([4.5, None, 3], [-1200.5, 12, 0.5])
    assert (found["brand"], found["beach"]) == (["Aurora", None, "NA"], [True, False, None])


def test_a_category_that_is_saved_as_floats_reads_as_it_was_written(tmp_path):
    frame = pd.DataFrame({"listing_id": ["a", "b"], "tier": [4.0, None]})
    (tmp_path / "data").mkdir()
    settings = {"path": "own.parquet", "extra": {"tier": "category"}}
    assert read(tmp_path, "listings", {"own.parquet": frame}, listings=settings)["tier"] == ["4", None]


@pytest.mark.parametrize(
    ("listings", "words"),
    [
        ({"extra": {"stars": "number"}}, "no 'stars' column"),
        ({"extra": {"tier": "number"}}, "'tier' has the value \"gold\", which is not a number"),
        ({"extra": {"Price": "number"}}, "cannot be the name"),
        ({"extra": {"tier": "category"}, "outcomes": ["tear"]}, "Did you mean 'tier'"),
        ({"columns": {"star_class": "tier"}}, "input.listings.extra"),
    ],
)
def test_a_faulty_declaration_is_named(tmp_path, listings, words):
    with pytest.raises(AltcgError, match=words):
        read(tmp_path, "listings", {"listings.csv": "listing_id,tier\na,gold\n"}, listings=listings)


def test_check_and_init_offer_the_columns_that_can_be_used(tmp_path, monkeypatch):
    rows = range(20)
    columns = {
        "Star Class": [1 + row % 5 for row in rows],
        "brand": ["Aurora", "Borealis"] * 10,
        "beach": ["t", "f"] * 10,
        "bookings_last_year": list(rows),
        "chain_id": [7, 8] * 10,
        "url": [f"https://example.com/{row % 2}" for row in rows],
        "scraped": ["2025-01-01", "2025-01-02"] * 10,
        "licence": [f"L{row}" for row in rows],
        "source": ["x", "y"] * 10,
        "same": [1] * 20,
    }
    pd.DataFrame({"listing_id": rows, **columns}).to_csv(tmp_path / "listings.csv")
    offered = offered_columns(tmp_path, InputSettings())
    kinds = {"star_class": "number", "brand": "category", "beach": "flag", "bookings_last_year": "number"}
    assert offered == kinds | {"chain_id": "category"}
    declared = Settings(tomllib.loads("\n".join(["[input.listings]", *as_settings(offered)]))).of(InputSettings)
    assert declared.listings.outcomes == ("bookings_last_year",) and not offered_columns(tmp_path, declared)
    assert 'extra.brand = "category"' in altcg("check", tmp_path, home=tmp_path / "home").stdout
    monkeypatch.chdir(tmp_path)
    altcg("init", ".", home=tmp_path / "home")
    text = (tmp_path / "altcg.toml").read_text()
    assert len(text.splitlines()) < 50 and Settings(tomllib.loads(text)).of(InputSettings) == InputSettings()
    uncommented = Settings(tomllib.loads(text.replace("\n# ", "\n")))
    assert uncommented.of(InputSettings).listings.extra == offered and uncommented.systems["best"].boost


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.csv", 'listing_id,vector\na,"[0.5, -1e-1]"\nb,"{2,3}"\nc,\n'),
        ("v.csv", 'Listing ID,VECTOR\na,"[ 0.5\n -0.1]"\nb,2 3\n'),
        ("v.tsv", "listing_id\tvector\na\t0,5;-0,1\nb\t2|3\n"),
        ("v.jsonl", '{"listing_id": "a", "vector": [0.5, -0.1]}\n{"listing_id": "b", "vector": [2, 3]}\n'),
        ("v/part-0.parquet", pd.DataFrame({"listing_id": ["a", "b"], "vector": [[0.5, -0.1], [2.0, 3.0]]})),
    ],
)
def test_vectors_are_read_in_any_spelling(tmp_path, name, content):
    found = read(tmp_path, "embeddings.v", {f"embeddings/{name}": content})
    assert found["listing_id"] == ["a", "b"]
    np.testing.assert_allclose(found["vector"], [[0.5, -0.1], [2, 3]], 1e-6)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("embeddings/v.csv", "listing_id,vector\na,[1 2 ... 3]\n", "not a list of"),
        ("embeddings/v.csv", "listing_id,vector\na,[1 nan]\n", "not a list of"),
        ("embeddings/v.csv", "listing_id,vector\na,1 2\nb,1 2 3\n", "vectors of 2 and of 3"),
        ("embeddings/v.csv", "listing_id,vector\na,1 2\na,2 1\n", "several vectors for listing_id 'a'"),
        ("embeddings/v.csv", "listing_id,vector\nx,1 2\n", "matches no listing"),
        ("candidates/ours.csv", "reference_id,candidate_id\na,b\n", "no 'rank' or 'score'"),
        ("candidates/our lists.csv", "reference_id,candidate_id,rank\na,b,1\n", "Rename it"),
        ("overrides.csv", "reference_id,candidate_id,action\na,b,hide\n", "neither pin nor block"),
        ("overrides.csv", "reference_id,candidate_id,action\na,,block\n", "every row needs one"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, name, text, words):
    with pytest.raises(AltcgError, match=words):
        read(tmp_path, "listings", {name: text})


def test_a_pair_that_is_pinned_and_blocked_is_blocked(tmp_path):
    text = "reference_id,candidate_id,action\na,b,Pin\n,,\na,b, BLOCK\na,c,pin\n"
    found = read(tmp_path, "overrides", {"overrides.csv": text})
    assert (found["candidate_id"], found["action"]) == (["b", "c"], ["block", "pin"])


def test_overrides_of_listings_that_have_left_stop_nothing(tmp_path):
    assert read(tmp_path, "overrides", {"overrides.csv": "reference_id,candidate_id,action\nx,y,pin\n"})["action"]


def test_the_password_of_a_named_table_is_not_stored(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    stored = as_stored({"input": {"candidates": {"ours": {"url": "postgresql://me:hunter2@127.0.0.1/db"}}}})
    assert "hunter2" not in str(stored)
