"""What each source and feature family adds to `best` on the validation splits, and what it costs.

Each variant changes one thing. Recall is the geometric mean over the public sets, relative to `best`, and time is
relative to `best` too. Large sets are judged on a sample of listings, which also bounds the rankers' training.
"""

import pandas as pd

from altcg_core.config.settings import Settings
from altcg_dagster import runs
from altcg_dagster.tables import finished_metrics
from benchmarks.public_data import geometric_mean, kept_project, splits
from benchmarks.timing import THREADS

METRICS = ("recall@10", "recall@100", "recall@300")


def run(sample: int = 1_200, learned: int = 1, threads: int = THREADS) -> dict:
    """`learned=0` leaves out the variants that train a network or encode text."""
    systems, results = variants(bool(learned)), {}
    for split in splits(validation=1):
        given = {"references": {"sample": sample}, "systems": systems, "reranker": {"systems": []}, "threads": threads}
        project, cutoff = kept_project(split, **given)
        home, outcome = project.home, runs.backtest(project, list(systems), [cutoff], lambda _notice: None)
        table = pd.DataFrame({name: finished_metrics(m)["co_session"] for name, m in outcome.metrics.items()}).T
        lineages = (home.store.get(home.find(name, cutoff).artifact).lineage() for name in table.index)
        table["time"] = [sum(artifact.seconds for artifact in lineage.values()) for lineage in lineages]
        results[split.parent.name] = table[[*METRICS, "time"]] / table.loc["all", [*METRICS, "time"]]
    means = pd.concat(results).groupby(level=1, sort=False).agg(geometric_mean)
    return {"geometric mean": means.to_dict("index"), **{n: t.to_dict("index") for n, t in results.items()}}


def variants(learned: bool) -> dict[str, dict]:
    settings = Settings()
    best, families = settings.systems["best"].model_dump(exclude={"set"}), settings.rankers["best"].features

    def variant(sources: tuple[str, ...] = best["sources"], features: tuple[str, ...] = families) -> dict:
        return best | {"sources": sources, "set": {"rankers": {"best": {"features": features}}}}

    def without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
        return tuple(other for other in names if other != name)

    found = {"all": variant(), "no-ranker": variant() | {"ranker": None}}
    found |= {f"no-{name}": variant(sources=without(best["sources"], name)) for name in best["sources"]}
    found |= {f"no-{name}-features": variant(features=without(families, name)) for name in families}
    if learned:
        found |= {f"with-{name}": variant(sources=(*best["sources"], name)) for name in ("hotel2vec", "gnn")}
        found["with-text"] = variant((*best["sources"], "text", "queries"), (*families, "text"))
    return found
