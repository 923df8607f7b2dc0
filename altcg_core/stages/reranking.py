"""From the history folds' session steps to the final re-ranker."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.config.systems import System
from altcg_core.data.events import microseconds
from altcg_core.data.references import References
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.slate import Slate
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.reranking.contest import FEWEST_LISTS, Contender, Fit, contend
from altcg_core.reranking.examples import Examples, LabelledRequests, examples_of
from altcg_core.reranking.journeys import journeys_between
from altcg_core.reranking.knowledge import Knowledge, ListTable
from altcg_core.reranking.profiles import Vocabulary, profiles_of
from altcg_core.reranking.reranker import Model
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.reranking.stays import Stays
from altcg_core.reranking.steps import SessionSteps
from altcg_core.reranking.trees import fit_trees
from altcg_core.reranking.visits import Visits
from altcg_core.runtime.devices import device_kind, torch_device
from altcg_core.runtime.extras import require
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.runtime.processes import with_torch_apart
from altcg_core.stages.ranking import ranked_lists
from altcg_core.stages.training import HistoryFold
from altcg_core.stages.views import catalog_of, load_view
from altcg_core.store.artifacts import Artifact, BuildResult

VALIDATED = "validated"
"""The folder, in a re-ranker's own, of the model that never saw the first share of the travellers."""
_UNTRAINED = "Too little history to train the final re-ranker, so the service uses the stored order."


@dataclass(frozen=True)
class PastLists:
    """A system's lists at its history folds, which are made on demand and never stored."""

    project: Project
    system: System
    folds: Sequence[HistoryFold]
    ranker: Artifact | None
    """Orders the pools in place of the system's own, which could repeat these folds' labels."""

    def of(self, fold: HistoryFold, rows: np.ndarray) -> Candidates:
        """The lists of these rows, without `boost`, exposure or the tail's bonus, so that none is learned away."""
        settings, system = self.project.settings, self.system.model_copy(update={"boost": None})
        make = ranked_lists(self.project, system, fold.pool, self.ranker, fold.steps)
        depth = min(system.k, settings.of(ServingSettings).depth)
        made = in_parallel(lambda shard: make(shard).head(depth), shards(rows), settings.threads, "past lists")
        return Candidates.join(list(made))


def without_trees(project: Project, ranker: Artifact) -> Artifact:
    """A ranker's linear part alone. Its few weights hold for all pairs, so it cannot repeat a label as trees can."""

    def write(folder: Path) -> BuildResult:
        for name in ranker.checksums.keys() - {MODEL_FILE}:
            shutil.copyfile(ranker.path / name, folder / name)
        return BuildResult(ranker.result.summary | {"trees": 0})

    return project.home.store.build("ranker", ranker.settings | {"trees": False}, {"ranker": ranker}, write)


def reranker(past: PastLists) -> Artifact:
    """Train each kind of model, judge it on held-out travellers, and keep the best."""
    settings, seed = past.project.settings.of(RerankerSettings), past.project.settings.seed

    def write(folder: Path) -> BuildResult:
        folds, vocabulary = labelled_requests(past)
        contenders: dict[str, Contender] = {}
        for kind in dict.fromkeys(settings.models) if vocabulary else ():
            draw = partial(examples_of, with_shown=kind == "network", seed=seed)
            examples = list(in_parallel(draw, folds, past.project.settings.threads, "examples"))
            if contender := contend(_fitter(past.project, kind, vocabulary), examples, folds, settings, seed):
                contenders[kind] = contender
        if not contenders:
            return BuildResult({"trained": False, "serves": False}, [_UNTRAINED])

        winner, best = max(contenders.items(), key=lambda named: (named[1].wins(settings), named[1].result["gain"]))
        best.model.save(folder)
        (folder / VALIDATED).mkdir()
        best.validated.save(folder / VALIDATED)
        summary = {"trained": True, "serves": best.wins(settings), "model": winner, **best.result}
        summary |= {f"{name}_gain": contender.result["gain"] for name, contender in contenders.items()}
        preview = [{"model": name, **contender.result} for name, contender in contenders.items()]
        return BuildResult(summary, [] if best.wins(settings) else [_loss_notice(best)], preview, best.model.curves)

    inputs = {
        f"{role}_{number}": artifact
        for number, fold in enumerate(past.folds, 1)
        for role, artifact in {"pool": fold.pool, "labels": fold.labels, **fold.steps}.items()
    } | ({"ranker": past.ranker} if past.ranker else {})
    return past.project.home.store.build("reranker", _identity(past), inputs, write)


def window_after(truth: Artifact) -> tuple[Any, ...]:
    """The tables, the catalog, the start and the end of the events behind a truth."""
    start, end = (datetime.fromisoformat(truth.settings[name]) for name in ("cutoff", "end"))
    return truth.input("input").path, catalog_of(truth), start, end


def knowledge_of(
    tables: Path, view: AsOfView, lists: Candidates, vocabulary: Vocabulary | None
) -> tuple[Knowledge, Vocabulary]:
    """What a publication of these lists would hold for a re-ranker, and the vocabulary of its profiles."""
    size, cutoff = len(view.catalog), microseconds(view.window.cutoff)
    journeys = journeys_between(tables, view.catalog, view.window.start, view.window.cutoff)
    profiles, vocabulary = profiles_of(view, vocabulary)
    past = journeys, Visits.of(journeys, size), Stays.of(journeys, size, cutoff)
    return Knowledge(cutoff, ListTable.of(lists, size), profiles, *past), vocabulary


def listings_of(steps: SessionSteps, among: np.ndarray) -> np.ndarray:
    """Those of the rows `among` whose lists these steps' requests read."""
    return np.intersect1d(steps.seen().rows, among).astype(np.int32)


def labelled_requests(past: PastLists) -> tuple[list[LabelledRequests], Vocabulary]:
    """The latest folds' steps, until there are enough. Reviews are no sessions, so they give none."""
    settings, own = past.project.settings, past.project.settings.of(RerankerSettings)
    steps_left, lists_left, rng = own.max_lists, own.max_lists // 2, np.random.default_rng(settings.seed)
    folds, vocabulary = list[LabelledRequests](), Vocabulary()
    for fold in past.folds:
        graph = fold.pool.input("graph")
        if folds and min(steps_left, lists_left) < FEWEST_LISTS:
            break
        if not fold.labels.result.summary["rows"] or graph.input("events").result.summary["events_are_reviews"]:
            continue
        window = window_after(fold.labels)
        steps, listed = SessionSteps.between(*window), settings.of(References).rows(window[1], settings.seed)
        steps = steps.take(np.isin(steps.references, listed)).sample(steps_left, lists_left, rng)
        if not len(steps):
            continue
        lists = past.of(fold, listings_of(steps, listed))
        known, vocabulary = knowledge_of(window[0], load_view(graph.path), lists, vocabulary)
        shown = steps.shown(*window) if "network" in own.models else None
        folds.append(LabelledRequests.of(known, steps, own.label_days, shown))
        steps_left, lists_left = steps_left - len(steps), lists_left - len(lists.references)
    return folds, vocabulary


def _fitter(project: Project, kind: str, vocabulary: Vocabulary) -> Fit:
    settings = project.settings
    if kind == "trees":
        return partial(fit_trees, seed=settings.seed, threads=settings.threads)
    require("deep", "The re-ranker's network")
    return partial(
        with_torch_apart, _fit_network, vocabulary, settings.of(RerankerSettings), settings.device, settings.seed
    )


def _fit_network(
    vocabulary: Vocabulary, settings: RerankerSettings, device: str, seed: int, examples: Sequence[Examples]
) -> Model:
    from altcg_core.reranking.network_training import fit_network

    # One thread is as quick for so small a network, and gives the same weights on every machine size.
    return fit_network(examples, vocabulary, settings, torch_device(device, threads=1), seed)


def _loss_notice(best: Contender) -> str:
    result = best.result
    return (
        f"The final re-ranker has no clear gain on {result['travellers']:,} held-out travellers, so the service keeps "
        f"the stored order. Its place score is {result['place_score']:.3f} against {result['stored_place_score']:.3f}, "
        f"and the difference lies between {result['gain_low']:+.3f} and {result['gain_high']:+.3f}."
    )


def _identity(past: PastLists) -> dict[str, Any]:
    settings = past.project.settings
    used = settings.identity([RerankerSettings]) | {"depth": settings.of(ServingSettings).depth, "k": past.system.k}
    used |= {"slate": settings.of(Slate).identity() if past.system.slate else None}
    used |= {"boosts": settings.of(Boosts).identity()}
    return used | (
        {"device": device_kind(settings.device)} if "network" in settings.of(RerankerSettings).models else {}
    )
