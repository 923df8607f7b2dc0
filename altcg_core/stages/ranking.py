"""From a pool to a system's finished lists: the ranker, boosts, the slate, and the rules on order."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.config.systems import MAX_LIST, System
from altcg_core.data.references import sampled_to_judge
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking import fairness
from altcg_core.ranking.boosts import Boosts, log_boost
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.hosts import cap_hosts
from altcg_core.ranking.pins import PIN, pins_of, with_pins
from altcg_core.ranking.scoring import Ranker
from altcg_core.ranking.slate import MisfitPenalty, Slate
from altcg_core.ranking.tail import in_tail, reserve
from altcg_core.rules.hard import Rules
from altcg_core.runtime.memory import trim_memory
from altcg_core.runtime.parallel import in_parallel
from altcg_core.runtime.workers import LazyFunction
from altcg_core.stages.candidates import is_fully_stored
from altcg_core.stages.features import features_of
from altcg_core.stages.pools import all_references, batch_reader
from altcg_core.stages.previews import describe_lists
from altcg_core.stages.steps import Artifacts
from altcg_core.stages.views import catalog_of, load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import ListMaker, StoredLists, write_lists

_SLATE_DEPTH = 300  # The slate draws on at least this many, so that a short list is a prefix of the usual one.
_CHEAP_PAIRS = 5_000_000  # Describing this many in full takes a second or two, so shortlists never hold fewer in all.
_AT_ONCE = 256


def finish(
    project: Project,
    system: System,
    pool: Artifact,
    model: Artifact | None,
    steps: Artifacts,
    sample: int | None = None,
) -> Artifact:
    """Store a system's finished lists: its pool, ranked, adjusted and cut.

    `pool` is the source's own lists where a system has just one source and no ranker. With `sample`, only about that
    many references get lists, which is enough to judge the system.
    """
    settings, graph = project.settings, pool.input("graph")
    per_host, longest = settings.of(Rules).max_per_host, pool.settings["size" if system.has_pool else "depth"]
    sources = (*system.sources, PIN) if graph.input("catalog").result.summary.get("pins") else system.sources
    is_adjusted = per_host or system.tail_share or system.slate or system.boost or PIN in sources
    if is_fully_stored(pool) and not (model or is_adjusted or longest > system.k):
        return pool

    def write(folder: Path) -> BuildResult:
        everyone = all_references(pool)
        if not used.get("sample"):
            return write_for(folder, everyone, 1)
        chosen = sampled_to_judge(load_view(graph.path), everyone, used["sample"], settings.seed)
        result = write_for(folder, chosen, len(everyone) / len(chosen))
        if len(chosen) < len(everyone):
            result.notices.append(
                f"The backtest is on a sample of {len(chosen):,} of {len(everyone):,} listings. "
                "A run with `--cutoff` builds and judges every list."
            )
        return result

    def write_for(folder: Path, references: np.ndarray, stands_for: float) -> BuildResult:
        def store(into: Path, make: ListMaker, description: str) -> StoredLists:
            return write_lists(into, references, make, settings.workers, description, packed=True)

        ordering = partial(ranked_lists, project, system, pool, model, steps)
        with TemporaryDirectory(dir=folder) as waiting:
            if system.slate:  # Exposure depends on every list, so all are ranked and set aside before any is finished.
                ranked = store(Path(waiting), LazyFunction(ordering), "ranked")
                trim_memory()  # Of the features, which are done with.
                ordering = partial(_slated, project, graph, ranked, _adjustments(project, graph, ranked, stands_for))
            finished = store(folder, LazyFunction(_cut, project, system, graph, ordering), "lists")
        return describe_lists(finished, catalog_of(graph), sources)

    inputs = {"graph": graph, "pool": pool, **steps} | ({"ranker": model} if model else {})
    used: dict[str, Any] = {"k": system.k, "max_per_host": per_host, "tail_share": system.tail_share}
    used |= {"slate": settings.of(Slate).identity() if system.slate else None, "boosts": settings.of(Boosts).identity()}
    used |= {"boost": system.boost}
    if sample and sample < pool.result.summary["wanted"]:
        used["sample"] = sample
    families = settings.families(model.settings["recipe"]["features"]) if model else []
    return project.home.store.build("lists", used, inputs, write, families)


def ranker_of(project: Project, model: Artifact, graph: Artifact, steps: Artifacts) -> Ranker | None:
    """A stored ranker, ready to score the fold of `graph`. None where it has neither trees nor a prior."""
    if not (model.result.summary["trees"] or model.result.summary.get("terms")):
        return None
    features = features_of(project, model.settings["recipe"]["features"], graph, steps)
    return Ranker(model.path, features, project.settings.device)


def ranked_lists(
    project: Project, system: System, pool: Artifact, model: Artifact | None, steps: Artifacts
) -> ListMaker:
    """Lists in the order of the ranker and the boosts, with misfits last."""
    settings, graph = project.settings, pool.input("graph")
    scorer = ranker_of(project, model, graph, steps) if model else None  # First, since it takes the most memory.
    view, batch_of, slate = load_view(graph.path), batch_reader(project, pool), settings.of(Slate)
    boost = settings.of(Boosts).factors(view) if scorer else None
    own_boost = log_boost(system.boost, view.catalog) if system.boost else None
    penalty = MisfitPenalty(view, slate) if system.slate and slate.fit else None
    # The rules on order draw on the whole pool, so it is cut only after them.
    has_order_rules = settings.of(Rules).max_per_host or system.tail_share
    depth = MAX_LIST if has_order_rules else max(system.k, _SLATE_DEPTH * system.slate)

    shortlist = model.settings["recipe"].get("shortlist") if model and not has_order_rules else None
    shortlist = max(shortlist, depth, _CHEAP_PAIRS // max(len(view.catalog), 1)) if shortlist else MAX_LIST

    def adjusted(lists: Candidates, batch: PairBatch) -> Candidates:
        if boost:
            finders = np.sum([lists.locate_in(source) >= 0 for source in batch.sources.values()], axis=0)
            lists = lists.with_scores(lists.scores + np.log(boost(lists, finders)))
        if own_boost:
            lists = lists.with_scores(lists.scores + own_boost(lists))
        return penalty.apply(lists) if penalty else lists

    def ranked(shard: np.ndarray) -> Candidates:
        batch = batch_of(shard)
        if not (scorer or system.slate or own_boost):
            return batch.pairs
        if scorer and batch.pairs.lengths.max() > shortlist:
            batch = PairBatch(adjusted(scorer.score_roughly(batch), batch).top(shortlist), batch.sources)
        # Boosts and the slate work in log-odds. Without a ranker, odds are taken to fall in proportion to the rank.
        lists = scorer.score(batch) if scorer else batch.pairs.with_scores(-np.log1p(batch.pairs.positions))
        return adjusted(lists, batch).top(depth)

    # A few lists at a time, so that their pools stay in the processor's cache.
    return lambda shard: Candidates.join([ranked(part) for part in np.array_split(shard, -(-len(shard) // _AT_ONCE))])


def _adjustments(project: Project, graph: Artifact, ranked: StoredLists, stands_for: float) -> np.ndarray:
    view, slate, threads = load_view(graph.path), project.settings.of(Slate), project.settings.threads
    if not (ranked.lengths.any() and (slate.exposure or slate.tail_weight)):
        return np.zeros(len(view.catalog), np.float32)
    tail = in_tail(view)

    def read(shard: np.ndarray) -> tuple[Candidates, np.ndarray]:
        lists = ranked.read(shard).head(_SLATE_DEPTH)
        return fairness.head_of(lists, len(ranked.references)), fairness.expected_tail_share(lists, tail)

    heads, shares = zip(*in_parallel(read, ranked.shards, threads, "heads"), strict=True)
    bonus = fairness.tail_bonus(float(np.concatenate(shares).mean()), slate)
    return fairness.adjustments(heads, view.catalog, bonus * tail, slate, threads, stands_for)


def _slated(project: Project, graph: Artifact, ranked: StoredLists, added: np.ndarray) -> ListMaker:
    catalog, slate = catalog_of(graph), project.settings.of(Slate)
    return lambda shard: fairness.adjusted(ranked.read(shard), added, catalog, slate)


def _cut(project: Project, system: System, graph: Artifact, prepare: Callable[[], ListMaker]) -> ListMaker:
    """Lists after the rules on order and the pins that the user chose, which therefore have the last word."""
    view, per_host = load_view(graph.path), project.settings.of(Rules).max_per_host
    make, tail = prepare(), in_tail(view) if system.tail_share else None
    pins = pins_of(view.catalog, project.settings.of(Rules))

    def finished(shard: np.ndarray) -> Candidates:
        lists = make(shard) if tail is None else reserve(make(shard), tail, system.tail_share)
        lists = cap_hosts(lists, view.catalog, per_host) if per_host else lists
        return (with_pins(lists, pins.take(shard), len(system.sources)) if pins else lists).head(system.k)

    return finished
