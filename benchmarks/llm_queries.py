"""The lists of `queries` with an LLM's queries, beside those with metadata queries and those of `text`.

It runs on the smallest Inside Airbnb folder. `ALTCG_LLM_URL` and `ALTCG_LLM_MODEL` name a running server. The home is
kept, so a second run asks the server nothing. It also writes a seeded sample of the LLM's accepted queries, with their
listings, to `sample.jsonl` there: only reading them can tell what the validator missed.
"""

import json
import os
from itertools import combinations
from pathlib import Path

import duckdb
import pandas as pd

from altcg_core.api import open_home
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.stages.views import load_catalog
from altcg_core.store.artifacts import Artifact
from altcg_core.store.home import Home
from altcg_core.text.listing import listings_of
from altcg_core.text.query_table import QUERIES_FILE
from benchmarks.public_data import HOMES, altcg, public_folder
from benchmarks.shopper import LONG_WINDOWS, as_shopper

FOLDER, SYSTEMS = "airbnb-barossa-2020", ("llm", "queries", "text", "nearest", "best")


def run(sample: int = 40, concurrency: int = 8) -> dict:
    """`sample` is the number of listings whose queries are written out, and `concurrency` that of requests at once."""
    data, home = public_folder() / FOLDER, HOMES / FOLDER
    server = {name: os.environ[f"ALTCG_LLM_{name.upper()}"] for name in ("url", "model")}
    own = {"sources": ["queries"]} | {f"set.llm.{name}": value for name, value in server.items()}
    own |= {"set.llm.concurrency": concurrency, "set.llm.timeout_seconds": 900}
    options = [f"--set=systems.llm.{name}={json.dumps(value)}" for name, value in own.items()]
    altcg(home, "run", data, *LONG_WINDOWS, *(f"--system={name}" for name in SYSTEMS), *options, "--publish")
    files = {name: home / f"{name}.parquet" for name in SYSTEMS}
    for name, file in files.items():
        altcg(home, "export", file, "--system", name)

    lists = Home(home).store.get(DeploymentHistory.of(Home(home)).live.lists["llm"].lists)
    written = next(artifact for artifact in lists.lineage().values() if artifact.kind == "search_queries")
    _write_sample(written, sample, home / "sample.jsonl")
    recall = open_home(home).metrics().query("stage == 'lists' and truth == 'co_session'")
    recall = recall[recall.metric.isin(["recall@10", "recall@100", "judged"])]
    return {
        "the LLM's queries": written.result.summary,
        "as a shopper": {name: as_shopper(data, file) for name, file in files.items()},
        "shared of the top 10": {f"{a}, {b}": _overlap(files[a], files[b]) for a, b in combinations(SYSTEMS[:3], 2)},
        "on reviews": recall.pivot_table("value", "system", "metric").to_dict("index"),
    }


def _overlap(one: Path, other: Path) -> float:
    first, second = (duckdb.read_parquet(str(file)).filter("rank <= 10").set_alias(file.stem) for file in (one, other))
    return len(first.join(second, "reference_id, candidate_id")) / len(first)


def _write_sample(written: Artifact, size: int, file: Path) -> None:
    catalog = load_catalog(written.input("graph").input("catalog").path)
    queries = pd.read_parquet(written.path / QUERIES_FILE).query("origin == 'model'").groupby("listing_id")["query"]
    chosen = queries.agg(list).sample(size, random_state=0)
    listings = [listing for _, chunk in listings_of(catalog) for listing in chunk]
    entries = (
        {**listings[row], "queries": own} for row, own in zip(catalog.rows_of(list(chosen.index)), chosen, strict=True)
    )
    file.write_text("".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries), "utf-8")
