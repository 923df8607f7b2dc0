import re
import socket
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from altcg_core.data.references import References
from altcg_core.errors import AltcgError
from altcg_core.publishing.records import records_of
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.text import TextCosine
from altcg_core.rules.hard import Rules
from altcg_core.sources.nearest import Nearest
from altcg_core.sources.queries import SEARCH_QUERIES, Queries
from altcg_core.sources.text import Text
from altcg_core.store.home import Home
from altcg_core.text import listing, query_table
from altcg_core.text.encoder import open_encoder
from altcg_core.text.settings import EncoderSettings
from tests.builders import (
    KM,
    altcg,
    assert_best_of,
    by_id,
    catalog_of,
    context_of,
    everyone,
    exported,
    plain_allowed,
    plain_distances,
    random_view,
    retrieve,
    view_of,
    write_data,
)
from tests.scripted_llm import scripted_llm
from tests.tiny_encoder import PRECISIONS

LISTINGS = {
    "listing_id": ["a", "b", "c"],
    "title": ["Log cabin with a sauna", "Lakeside cabin with a hot tub", "Loft above the station"],
    "property_type": ["cabin", "cabin", "loft"],
    "city": "Oslo",
}


@pytest.fixture(scope="module")
def view():
    return random_view(2, listings=150)


def vectors_of(texts, role, quick, folder):
    with open_encoder(EncoderSettings(**quick["encoder"]), role, folder / "cache") as opened:
        vectors = opened.encode(texts).astype(np.float64)
        assert not opened.encoded
    return vectors


def at_precision(quick, precision):
    return {"encoder": quick["encoder"] | {"precision": precision}}


def listing_vectors(view, quick, folder):
    return vectors_of([listing.listing_text(row) for row in view.catalog.table.to_pylist()], "passage", quick, folder)


def summaries(home, system):
    lists = Home(home).store.get(next(r.lists for r in records_of(Home(home)) if r.system == system))
    return {artifact.kind: artifact.result.summary for artifact in lists.lineage().values()}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_queries_follows_the_papers_formula(view, quick, precision, tmp_path, monkeypatch):
    quick = at_precision(quick, precision)
    for module in (listing, query_table):
        monkeypatch.setattr(module, "CHUNK", 64)
    context = context_of(Queries, view, tmp_path, queries={"hits": 8, "misfit_factor": 1}, **quick)
    lists = Queries(context).retrieve(everyone(view), Rules().filter_for(view.catalog), 20)

    texts = pq.read_table(context.folder(SEARCH_QUERIES) / "queries.parquet")["query"].to_pylist()
    # A score is a float32. Cosines that are closer than that are a tie, which goes to the lower row.
    cosines = np.float32(vectors_of(texts, "query", quick, tmp_path) @ listing_vectors(view, quick, tmp_path).T)
    allowed, km, scores = plain_allowed(view.catalog), plain_distances(view.catalog), np.zeros((150, 150))
    for row, own in enumerate(cosines.reshape(150, 12, 150)):
        rrf = Counter()
        for query in own:
            hits = sorted(np.flatnonzero(allowed[row]), key=lambda other: -query[other])[:8]
            rrf.update({other: 1 / (60 + rank) for rank, other in enumerate(hits, 1)})
        known = [km[row, other] for other in rrf if not np.isnan(km[row, other])]
        for other, total in rrf.items():
            scores[row, other] = total / max(rrf.values())
            if known:
                distance = np.nan_to_num(km[row, other], nan=np.mean(known))
                scores[row, other] = 0.7 * scores[row, other] + 0.3 * (1 - distance / 40)
    assert_best_of(lists, scores, scores > 0, 20)
    assert not lists.tags.any()
    assert ((lists.lengths > 0) == allowed.any(axis=1)).all()


def test_queries_are_written_only_for_the_references(view, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "CHUNK", 16)
    context = context_of(Queries, view, tmp_path / "some", references={"sample": 9}, **quick)
    chosen, rule_filter = context.settings(References).rows(view.catalog, 0), Rules().filter_for(view.catalog)
    assert pq.read_metadata(context.folder(SEARCH_QUERIES) / "queries.parquet").num_rows == 9 * 12
    expected = retrieve(Queries, view, 10, tmp_path / "all", **quick).take(chosen)
    assert by_id(Queries(context).retrieve(chosen, rule_filter, 10), view.catalog) == by_id(expected, view.catalog)
    with pytest.raises(AltcgError, match="only for the listings"):
        Queries(context).retrieve(everyone(view), rule_filter, 10)


def test_rooms_other_sizes_and_other_towns_are_scaled_down(quick, tmp_path):
    kinds = ["House", "Villa", "Private room in house", "House", "House", None, "House"]
    ids = ["own", "alike", "room", "small", "large", "unknown", "far and small"]
    places = {"latitude": [1, 1 + 9 * KM, 1, 1, 1, 1, 1 + 11 * KM], "longitude": [1] * 7}
    view = view_of(catalog_of(ids, property_type=kinds, sleeps=[6, 5, 6, 4, 13, None, 2], **places))
    ours, papers = (
        by_id(retrieve(Queries, view, 9, tmp_path / str(n), queries=given, **quick), view.catalog)["own"]
        for n, given in enumerate(({}, {"misfit_factor": 1}))
    )
    factors = {name: score / papers[name] for name, score in ours.items()}
    assert factors == {"alike": 1, "unknown": 1, "room": 0.5, "small": 0.5, "large": 0.5, "far and small": 0.25}


def test_text_and_its_feature_are_the_cosine(view, quick, tmp_path):
    lists = retrieve(Text, view, 10, tmp_path, **quick)
    vectors = listing_vectors(view, quick, tmp_path)
    assert_best_of(lists, vectors @ vectors.T, plain_allowed(view.catalog), 10)
    pairs = retrieve(Nearest, view, 30)
    columns = TextCosine(context_of(TextCosine, view, tmp_path / "again", **quick)).columns(PairBatch(pairs, {}))
    np.testing.assert_allclose(columns["text_cosine"], (vectors @ vectors.T)[pairs.owners, pairs.rows], atol=1e-3)


@pytest.mark.parametrize("source", [Text, Queries])
def test_twins_list_each_other_and_a_lone_listing_has_no_list(source, quick, tmp_path):
    catalog = catalog_of("abz", title=["Hut"] * 3, latitude=[1, 1, 1 + 90 * KM], longitude=[1] * 3)
    found = by_id(retrieve(source, view_of(catalog), 5, tmp_path, **quick), catalog)
    assert {name: list(scores) for name, scores in found.items()} == {"a": ["b"], "b": ["a"], "z": []}


def test_the_cosine_is_missing_where_a_listing_has_no_text(quick, tmp_path):
    view = view_of(catalog_of("abc", title=["Hut", "Hut", None]))
    pairs = retrieve(Nearest, view)
    cosines = TextCosine(context_of(TextCosine, view, tmp_path, **quick)).columns(PairBatch(pairs, {}))["text_cosine"]
    np.testing.assert_allclose(cosines, np.where((pairs.owners == 2) | (pairs.rows == 2), np.nan, 1), atol=1e-3)


@pytest.mark.parametrize("off", [{"enabled": False}, {"max_listings": 149}])
def test_with_text_off_nothing_is_loaded_or_stored(view, off, tmp_path):
    given = {"encoder": {"model": str(tmp_path), **off}, "llm": {"model": "m"}}
    assert not any(retrieve(source, view, 5, tmp_path, **given).lengths.any() for source in (Text, Queries))
    feature = TextCosine(context_of(TextCosine, view, tmp_path, **given))
    assert feature.columns(PairBatch(retrieve(Nearest, view), {})) == {}
    (notice,) = SEARCH_QUERIES.build(context_of(Queries, view, tmp_path, **given), tmp_path).notices
    assert f"encoder.{next(iter(off))}" in notice
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_later_runs_pay_only_for_what_changed(quick, tmp_path, monkeypatch):
    monkeypatch.setenv("ALTCG_LLM_KEY", "sk-kept-secret")
    home, events = tmp_path / "home", {"user_id": "u", "listing_id": ["a", "c"], "timestamp": "2025-01-01"}

    def run(listings, cutoff):
        data = write_data(tmp_path / "data", listings=listings, events=events)
        given = f"encoder.model={quick['encoder']['model']}", "llm.model=m", f"llm.url={server.url}"
        result = altcg("run", data, "--system", "union", "--cutoff", cutoff, *(f"--set={s}" for s in given), home=home)
        assert "100.0% by m, 0.0% from metadata" in result.stderr
        done = summaries(home, "union")
        return len(server.requests), done["text_embeddings"]["encoded"], done["query_embeddings"]["encoded"]

    with scripted_llm() as server:
        assert run(LISTINGS, "2025-01-02") == (3, 3, 24)  # The two cabins have the same twelve queries.
        assert run(LISTINGS | {"description": ["New roof.", None, None]}, "2025-01-03") == (4, 1, 0)
    assert exported(home).query("reference_id == 'a'")[["candidate_id", "source"]].values.tolist() == [
        ["c", "ibknn"],
        ["b", "queries"],
    ]
    assert not any(b"sk-kept-secret" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_the_channel_runs_on_a_real_server_that_the_resource_starts_and_stops(tmp_path):
    data, home = write_data(tmp_path / "data", listings=pd.DataFrame(LISTINGS)[:2]), tmp_path / "home"
    given = "llm.server=transformers", "llm.model=HuggingFaceTB/SmolLM2-135M-Instruct", "llm.max_tokens=24"
    altcg("run", data, "--system", "queries", *(f"--set={s}" for s in given), home=home)
    written = summaries(home, "queries")["search_queries"]
    assert (written["rows"], written["llm_calls"], written["empty_replies"]) == (24, 2, 0)
    assert exported(home)[["reference_id", "candidate_id"]].values.tolist() == [["a", "b"], ["b", "a"]]
    port = int(re.search(r"127\.0\.0\.1:(\d+)", next(home.glob("logs/transformers-*.log")).read_text())[1])
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
