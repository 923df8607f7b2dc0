"""What each source and feature family adds to `best` on the validation splits, and what it costs.

Each variant changes one thing. Recall is the geometric mean over the small public sets, relative to `best`, and time is
relative to `best` too. Large sets are judged on a sample of listings, which also bounds the rankers' training.
"""

import pandas as pd

from altcg_core.config.settings import Settings
from altcg_core.stages.evaluation import judge
from benchmarks.public_data import geometric_mean, kept_stages, splits
from benchmarks.timing import THREADS

METRICS = ("recall@10", "recall@100", "recall@300", "cold_recall@10")


def run(sample: int = 1_200, learned: int = 1, each_part: int = 1, threads: int = THREADS) -> dict:
    """`learned=0` leaves out the variants that train a network or encode text, and `each_part=0` those that lack
    one source or feature family.
    """
    systems, results = variants(bool(learned), bool(each_part)), {}
    for split in splits(validation=1):
        stages = kept_stages(
            split, references={"sample": sample}, systems=systems, reranker={"systems": []}, threads=threads
        )
        lists = {name: stages.lists(name) for name in systems}
        judged = {name: judge(stages.project, own, stages.truth(0)) for name, own in lists.items()}
        table = pd.DataFrame({name: metrics.result.summary["co_session"] for name, metrics in judged.items()}).T
        table["time"] = [sum(artifact.seconds for artifact in own.lineage().values()) for own in lists.values()]
        results[split.parent.name] = table[[*METRICS, "time"]] / table.loc["all", [*METRICS, "time"]]
    means = pd.concat(results).groupby(level=1, sort=False).agg(geometric_mean)
    return {"geometric mean": means.to_dict("index"), **{n: t.to_dict("index") for n, t in results.items()}}


def variants(learned: bool, each_part: bool) -> dict[str, dict]:
    settings = Settings()
    best, families = settings.systems["best"].model_dump(exclude={"set"}), settings.rankers["best"].features

    def variant(sources: tuple[str, ...] = best["sources"], features: tuple[str, ...] = families) -> dict:
        return best | {"sources": sources, "set": {"rankers": {"best": {"features": features}}}}

    def without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
        return tuple(other for other in names if other != name)

    found = {"all": variant(), "no-ranker": variant() | {"ranker": None}, "no-slate": variant() | {"slate": False}}
    found["no-prior"] = variant() | {"set": {"rankers": {"best": {"prior": False}}}}
    if each_part:
        found |= {f"no-{name}": variant(sources=without(best["sources"], name)) for name in best["sources"]}
        found |= {f"no-{name}-features": variant(features=without(families, name)) for name in families}
    if learned:
        found |= {f"with-{name}": variant(sources=(*best["sources"], name)) for name in ("hotel2vec", "gnn")}
        found["with-text"] = variant((*best["sources"], "text", "queries"), (*families, "text"))
    return found
