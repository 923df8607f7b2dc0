"""From a history fold's lists to the final re-ranker, and from the re-rankers to the recall-conversion study."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.reranking.network import RerankerNetwork
from altcg_core.reranking.profiles import category_rows, profiles_of
from altcg_core.reranking.request_log import TASKS
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.reranking.split import STORED_ORDER, RequestSplit
from altcg_core.runtime.devices import device_kind, torch_device
from altcg_core.runtime.memory import trim_memory
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import StoredLists

FEWEST_LISTS = 100
_UNTRAINED = "Too little history to train the final re-ranker, so the service uses the stored order."


@dataclass(frozen=True)
class ListsAndReranker:
    """A system's finished lists, and its re-ranker."""

    lists: Artifact
    model: Artifact


def reranker(project: Project, lists: Artifact, labels: Artifact) -> Artifact:
    """Train the final re-ranker, and compare it with the stored order on held-out travellers.

    `lists` are those of a history fold, made without the events of its label window.
    """
    settings = project.settings

    def write(folder: Path) -> BuildResult:
        untrained = BuildResult({"trained": False, "serves": False}, [_UNTRAINED])
        if not labels.result.summary["rows"]:
            return untrained
        split, pool = split_after(project, lists, labels), StoredLists(lists.path)
        if (evaluation := split.evaluation_set([pool], held_out=True)) is None:
            return untrained
        profiles, vocabulary = profiles_of(split.view)
        training, validation = split.batches(pool, profiles)
        labelled = {task: sum(int((b.labels & bit).any(axis=1).sum()) for b in training) for task, bit in TASKS.items()}
        count = sum(len(batch.labels) for batch in training)
        if count < FEWEST_LISTS or not validation or not labelled[evaluation.task]:
            return untrained

        from altcg_core.reranking.training import fit

        # One thread is as quick for so small a network, and gives the same weights on every machine size.
        device, rng = torch_device(settings.device, threads=1), np.random.default_rng(settings.seed)
        tasks, reranker_settings = [task for task in TASKS if labelled[task]], settings.of(RerankerSettings)
        weights, curves = fit(training, validation, tasks, category_rows(vocabulary), reranker_settings, device, rng)
        network = RerankerNetwork(weights, tasks, evaluation.task, vocabulary)
        network.save(folder)

        results = split.evaluate(evaluation, pool, profiles, {"re-ranker": network})
        own, stored = results["re-ranker"], results[STORED_ORDER]
        summary = {"trained": True, "serves": own["gain"] > 0, "goal": evaluation.task, "rows": count}
        summary |= {"label_days": split.period.horizon / timedelta(days=1), "stored_ndcg@5": stored["ndcg@5"], **own}
        summary |= {f"{task}_lists": labelled[task] for task in tasks}
        notice = (
            f"On validation the final re-ranker's {evaluation.task} NDCG@5 is {own['ndcg@5']:.3f} and the stored "
            f"order's is {stored['ndcg@5']:.3f}, so the service keeps the stored order."
        )
        preview = [{"order": name, **row} for name, row in results.items()]
        return BuildResult(summary, [] if summary["serves"] else [notice], preview, curves)

    return project.home.store.build("reranker", _identity(project), {"lists": lists, "labels": labels}, write)


def study(project: Project, systems: Mapping[str, ListsAndReranker], truth: Artifact) -> Artifact:
    """The recall-conversion study: the NDCG@5 of every re-ranker, and of the stored order, on every system's lists.

    The rows where `trained_on` equals `scored_on` are those of the ensemble paper's Table 5.
    """

    def write(_folder: Path) -> BuildResult:
        networks = {
            n: RerankerNetwork.load(s.model.path) for n, s in systems.items() if s.model.result.summary["trained"]
        }
        rows: list[dict[str, Any]] = []
        if networks:
            history = {name: system.model.input("lists") for name, system in systems.items()}
            finished = {name: system.lists for name, system in systems.items()}
            labels = next(iter(systems.values())).model.input("labels")
            rows += _cross_scores(project, "validation", history, labels, networks)
            rows += _cross_scores(project, "test", finished, truth, networks)
        return BuildResult({"rows": len(rows), "systems": list(systems)}, preview=rows)

    inputs = {f"{role}_{name}": part for name, system in systems.items() for role, part in vars(system).items()}
    return project.home.store.build("study", _identity(project), inputs | {"truth": truth}, write)


def split_after(project: Project, lists: Artifact, truth: Artifact) -> RequestSplit:
    """The requests of a truth's window, for lists of the same fold."""
    settings, end = project.settings, datetime.fromisoformat(truth.settings["end"])
    trim_memory()
    tables, view = truth.input("input").path, load_view(lists.input("graph").path)
    return RequestSplit(
        tables, view, end, settings.of(RerankerSettings), settings.of(ServingSettings).depth, settings.seed
    )


def _cross_scores(
    project: Project, name: str, lists: Mapping[str, Artifact], truth: Artifact, networks: Mapping[str, RerankerNetwork]
) -> list[dict[str, Any]]:
    if not truth.result.summary["rows"]:
        return []
    split = split_after(project, next(iter(lists.values())), truth)
    pools = {system: StoredLists(artifact.path) for system, artifact in lists.items()}
    if (evaluation := split.evaluation_set(list(pools.values()), held_out=name == "validation")) is None:
        return []
    profiles, _ = profiles_of(split.view, next(iter(networks.values())).vocabulary)
    return [
        {"trained_on": trained_on, "scored_on": scored_on, "split": name, "task": evaluation.task, **row}
        for scored_on, pool in pools.items()
        for trained_on, row in split.evaluate(evaluation, pool, profiles, networks).items()
    ]


def _identity(project: Project) -> dict[str, Any]:
    settings = project.settings
    depth, device = settings.of(ServingSettings).depth, device_kind(settings.device)
    return settings.identity([RerankerSettings]) | {"depth": depth, "device": device}
