"""The final re-ranker of a system, its MLflow model, and the study across systems."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dagster as dg

from altcg_core.config.settings import Settings, flattened
from altcg_core.ranking.features import FAMILIES
from altcg_core.reranking import network
from altcg_core.stages import ranking, reranking, training
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.folds import Fold
from altcg_dagster.tracking import Tracker

RECALL_CONVERSION = dg.AssetKey(["study", "recall_conversion"])
RERANKER, RERANKER_MODEL = "reranker", "reranker_model"


def add_reranker(factory: AssetFactory, settings: Settings, name: str) -> None:
    fold = Fold(factory, settings, 1)
    model = factory.add(
        system_key(name, RERANKER),
        "The multi-task network that orders a list for one traveller and search.",
        {"lists": _add_earlier_lists(factory, settings, name, fold), "labels": fold.truth},
        lambda call: reranking.reranker(call.project, call.inputs["lists"], call.inputs["labels"]),
        kinds={"pytorch"},
    )

    def track(call: Call) -> dict[str, Any]:
        tracker = Tracker(call.project, name, call.cutoff, call.dagster.run.run_id)
        run_id = tracker.record(call.inputs["lists"], call.inputs["truth"])
        trained = call.inputs["model"]
        if trained.result.summary["trained"] and tracker.tags_of(run_id).get(RERANKER) != trained.name:
            _log_model(tracker, run_id, trained)
        return {"mlflow_run": dg.MetadataValue.url(tracker.address(run_id))}

    factory.add(
        system_key(name, RERANKER_MODEL),
        "The final re-ranker as an MLflow model, with its validation figures, in the system's run.",
        {"lists": system_key(name, "lists"), "model": model, "truth": Fold(factory, settings, 0).truth},
        track,
        deps=[system_key(name, "mlflow_run")],
        kinds={"mlflow"},
    )


def add_recall_conversion(factory: AssetFactory, settings: Settings, systems: Sequence[str]) -> None:
    def compare(call: Call) -> Artifact:
        pairs = {n: reranking.Reranked(call.inputs[f"lists_{i}"], call.inputs[f"{RERANKER}_{i}"]) for i, n in numbered}
        return reranking.study(call.project, pairs, call.inputs["truth"])

    numbered = list(enumerate(systems))
    inputs = {f"{role}_{i}": system_key(name, role) for i, name in numbered for role in ("lists", RERANKER)}
    description = "NDCG@5 of the re-ranker trained on each pool, scored on each pool, beside the stored order."
    factory.add(
        RECALL_CONVERSION, description, inputs | {"truth": Fold(factory, settings, 0).truth}, compare, kinds={"numpy"}
    )


def _add_earlier_lists(factory: AssetFactory, settings: Settings, name: str, fold: Fold) -> dg.AssetKey:
    """The system's own ranker learned from this fold's labels, so one trained on the fold before stands in for it."""
    system = settings.systems[name]
    inputs = {"pool": fold.pool(name) if system.has_pool else fold.sources(name)[system.sources[0]]}
    steps: dict[str, dg.AssetKey] = {}
    if ranker := system.ranker:
        families = [FAMILIES[family] for family in settings.for_system(name).rankers[ranker].features]
        before, steps = Fold(factory, settings, 2), fold.steps(name, families)

        def train(call: Call) -> Artifact:
            project = call.project.for_system(name)
            history = training.HistoryFold(call.inputs["pool"], call.inputs["labels"], call.among(steps))
            recipe = project.settings.rankers[ranker]
            one_fold = {"folds": 1, "max_pairs": max(1_000, recipe.max_pairs // recipe.folds)}
            model = training.ranker(project, recipe.model_copy(update=one_fold), [history])
            return replace(model, result=replace(model.result, notices=[]))  # They would be taken for the real one's.

        inputs["ranker"] = factory.add(
            system_key(name, fold.name, "ranker"),
            "LightGBM as it could have been trained at this fold's cutoff.",
            {"pool": before.pool(name), "labels": before.truth, **before.steps(name, families)},
            train,
            kinds={"lightgbm"},
        )

    def finish(call: Call) -> Artifact:
        project, model = call.project.for_system(name), call.inputs.get("ranker")
        return ranking.finish(project, system, call.inputs["pool"], model, call.among(steps))

    description = "The system's lists as they would have been at this fold's cutoff, for the re-ranker to learn from."
    return factory.add(system_key(name, fold.name, "lists"), description, inputs | steps, finish, kinds={"parquet"})


def _log_model(tracker: Tracker, run_id: str, model: Artifact) -> None:
    import mlflow.pyfunc

    summary = model.result.summary
    metrics = {name.replace("@", "_at_"): float(v) for name, v in summary.items() if isinstance(v, int | float)}
    # Tags rather than parameters, which cannot change: the same lists may get another re-ranker.
    tags = flattened({RERANKER: model.settings[RERANKER] | {"goal": summary["goal"]}}) | {RERANKER: model.name}
    with tempfile.TemporaryDirectory() as scratch:
        files, saved = Path(scratch) / "network", Path(scratch) / RERANKER
        shutil.copytree(model.path, files)
        mlflow.pyfunc.save_model(
            saved,
            loader_module=Path(network.__file__).stem,
            data_path=str(files),
            code_paths=[network.__file__],
            pip_requirements=[f"{package}=={version(package)}" for package in ("numpy", "safetensors")],
        )
        named = {f"{RERANKER}/{name}": value for name, value in metrics.items()}
        tracker.add(run_id, named, {name: str(value) for name, value in tags.items()}, [saved])
