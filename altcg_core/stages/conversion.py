"""The recall-conversion study: how much of a better pool is left after the final re-ranker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.data.references import References
from altcg_core.lists.candidates import Candidates
from altcg_core.reranking.contest import shares_of
from altcg_core.reranking.examples import LabelledRequests
from altcg_core.reranking.features import TASKS
from altcg_core.reranking.metrics import ndcg, paired_summary
from altcg_core.reranking.reranker import Model, Reranker, load_model
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.reranking.steps import SessionSteps
from altcg_core.stages.reranking import VALIDATED, PastLists, knowledge_of, listings_of, window_after
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import StoredLists

STORED_ORDER = "stored order"
_GOALS, _FEWEST_TRAVELLERS, _MOST_STEPS = ("booking", "funnel", "click"), 15, 100_000


@dataclass(frozen=True)
class StudiedSystem:
    """A system's finished lists, its re-ranker, and the lists that that learned from."""

    lists: Artifact
    model: Artifact
    past: PastLists


@dataclass(frozen=True)
class _Split:
    """The steps after one cutoff, and each system's lists and model for them."""

    truth: Artifact
    graph: Artifact
    listed: np.ndarray
    """The rows that have a list in every system."""
    lists: Mapping[str, Callable[[np.ndarray], Candidates]]
    models: Mapping[str, Model]


def study(project: Project, systems: Mapping[str, StudiedSystem], truth: Artifact) -> Artifact:
    """The NDCG@5 of every re-ranker, and of the stored order, on every system's lists.

    The rows where `trained_on` equals `scored_on` are those of the ensemble paper's Table 5.
    """
    settings, first = project.settings, next(iter(systems.values()))

    def write(_folder: Path) -> BuildResult:
        trained = {name: own.model.path for name, own in systems.items() if own.model.result.summary["trained"]}
        rows: list[dict[str, Any]] = []
        if trained:
            fold = first.past.folds[0]
            listed = settings.of(References).rows(window_after(fold.labels)[1], settings.seed)
            lists: dict[str, Any] = {name: partial(own.past.of, own.past.folds[0]) for name, own in systems.items()}
            models = {name: load_model(folder / VALIDATED) for name, folder in trained.items()}
            rows += _rows(project, "validation", _Split(fold.labels, fold.pool.input("graph"), listed, lists, models))

            stored = {name: StoredLists(own.lists.path) for name, own in systems.items()}
            listed = reduce(np.intersect1d, [own.references for own in stored.values()])
            lists = {name: own.read for name, own in stored.items()}
            models = {name: load_model(folder) for name, folder in trained.items()}
            rows += _rows(project, "test", _Split(truth, first.lists.input("graph"), listed, lists, models))
        return BuildResult({"rows": len(rows), "systems": list(systems)}, preview=rows)

    inputs = {f"{role}_{name}": getattr(own, role) for name, own in systems.items() for role in ("lists", "model")}
    used = settings.identity([RerankerSettings]) | {"depth": settings.of(ServingSettings).depth}
    return project.home.store.build("study", used, inputs | {"truth": truth}, write)


def _rows(project: Project, name: str, split: _Split) -> list[dict[str, Any]]:
    if not (split.truth.result.summary["rows"] and (judged := _judged_steps(project, name, split))):
        return []
    (task, steps), settings, rows = judged, project.settings, []
    vocabulary = next(filter(None, (model.vocabulary for model in split.models.values())), None)
    for scored_on, read in split.lists.items():
        lists = read(listings_of(steps, split.listed)).head(settings.of(ServingSettings).depth)
        known, _ = knowledge_of(split.truth.input("input").path, load_view(split.graph.path), lists, vocabulary)
        fold = LabelledRequests.of(known, steps, settings.of(RerankerSettings).label_days)
        orders = {STORED_ORDER: -fold.lists.positions} | {
            system: Reranker(model, known).scores(fold.requests, fold.lists, task)
            for system, model in split.models.items()
        }
        values = {system: ndcg(fold.lists, own, _relevant(fold.labels, task)) for system, own in orders.items()}
        about = {"scored_on": scored_on, "split": name, "task": task}
        rows += [
            {"trained_on": system, **about, **paired_summary("ndcg@5", own, values[STORED_ORDER], fold.keys)}
            for system, own in values.items()
        ]
    return rows


def _judged_steps(project: Project, name: str, split: _Split) -> tuple[str, SessionSteps] | None:
    """The steps that led to a booking or, if too few did, to the deepest task that enough did."""
    settings, seed = project.settings.of(RerankerSettings), project.settings.seed
    steps = SessionSteps.between(*window_after(split.truth))
    unseen = (shares_of(steps.keys, settings, seed) == 0) | (name == "test")
    steps = steps.take(unseen & np.isin(steps.references, split.listed))
    steps = steps.take(np.random.default_rng(seed).permutation(len(steps))[:_MOST_STEPS])
    labels = steps.labels(settings.label_days)
    for task in _GOALS:
        judged = steps.take(np.flatnonzero(_relevant(labels, task).lengths)[: settings.max_judged])
        if len(np.unique(judged.keys)) >= _FEWEST_TRAVELLERS:
            return task, judged
    return None


def _relevant(labels: Candidates, task: str) -> Candidates:
    return labels.where(labels.tags & TASKS[task] > 0)
