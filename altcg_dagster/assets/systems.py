"""The assets of one system: its pools, ranker, lists, evaluation and MLflow run."""

from typing import Any

import dagster as dg
import pandas as pd

from altcg_core.config.settings import Settings
from altcg_core.ranking.features import FAMILIES
from altcg_core.ranking.recipes import Recipe
from altcg_core.stages import evaluation, ranking, training
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.checks import list_check_specs, list_checks
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.folds import Fold
from altcg_dagster.tables import FINISHED, Metrics, metrics_table
from altcg_dagster.tracking import Tracker

UNRESERVED = "without_tail_share"


def add_system(factory: AssetFactory, settings: Settings, name: str) -> None:
    system, present = settings.systems[name], Fold(factory, settings, 0)
    stages = present.sources(name)
    inputs = {"pool": present.pool(name) if system.has_pool else stages[system.sources[0]]}
    stages = {f"sources/{source}": key for source, key in stages.items()} | inputs if system.has_pool else {}
    steps: dict[str, dg.AssetKey] = {}
    if system.ranker:
        recipe = settings.for_system(name).rankers[system.ranker]
        steps = present.steps(name, [FAMILIES[family] for family in recipe.features])
        inputs["ranker"] = _add_ranker(factory, settings, name, system.ranker, recipe)

    def finish(call: Call) -> Artifact:
        project, model = call.project.for_system(name), call.inputs.get("ranker")
        lists = ranking.finish(project, system, call.inputs["pool"], model, call.among(steps))
        project.home.record(name, call.cutoff, lists)
        return lists

    lists = factory.add(
        system_key(name, "lists"),
        f"The finished lists of `{name}`: up to {system.k:,} alternatives for each listing.",
        inputs | steps,
        finish,
        check=lambda call, finished: list_checks(call.project.for_system(name), finished),
        check_specs=list_check_specs(system_key(name, "lists")),
        kinds={"parquet"},
    )
    if system.tail_share:
        unreserved = system.model_copy(update={"tail_share": 0})
        stages[UNRESERVED] = factory.add(
            system_key(name, UNRESERVED),
            "The lists as they would be with no share kept for the long tail, to measure what that share costs.",
            inputs | steps,
            lambda call: ranking.finish(
                call.project.for_system(name),
                unreserved,
                call.inputs["pool"],
                call.inputs.get("ranker"),
                call.among(steps),
            ),
            kinds={"parquet"},
        )
    _add_outcome(factory, name, present.truth, stages | {FINISHED: lists})


def _add_ranker(factory: AssetFactory, settings: Settings, name: str, ranker: str, recipe: Recipe) -> dg.AssetKey:
    folds = [Fold(factory, settings, number) for number in range(1, recipe.folds + 1)]
    steps = [fold.steps(name, [FAMILIES[family] for family in recipe.features]) for fold in folds]
    inputs = {
        f"{fold.name}_{role}": key
        for fold, needs in zip(folds, steps, strict=True)
        for role, key in {"pool": fold.pool(name), "labels": fold.truth, **needs}.items()
    }

    def train(call: Call) -> Artifact:
        def of(fold: Fold, role: str) -> Artifact:
            return call.inputs[f"{fold.name}_{role}"]

        history = [
            training.HistoryFold(of(fold, "pool"), of(fold, "labels"), {step: of(fold, step) for step in steps[0]})
            for fold in folds
        ]
        project = call.project.for_system(name)
        return training.ranker(project, project.settings.rankers[ranker], history)

    description = "LightGBM, trained on earlier pools that are labelled by what happened next."
    return factory.add(system_key(name, "ranker"), description, inputs, train, kinds={"lightgbm"})


def _add_outcome(factory: AssetFactory, name: str, truth: dg.AssetKey, stages: dict[str, dg.AssetKey]) -> None:
    roles = {stage: stage.replace("/", "_") for stage in stages}

    def evaluate(call: Call) -> pd.DataFrame:
        judged = {
            s: evaluation.judge(call.project, call.inputs[role], call.inputs["truth"]) for s, role in roles.items()
        }
        if UNRESERVED in judged and (without := judged[UNRESERVED].result.summary["co_session"]):
            kept = judged[FINISHED].result.summary["co_session"]
            changes = [f"{m} from {without[m]:.4f} to {kept[m]:.4f}" for m in ("recall@10", "recall@100", "recall@300")]
            call.tell(f"At {call.cutoff}, the share that {name} keeps for the long tail moves {', '.join(changes)}.")
        return metrics_table(judged)

    def track(call: Call) -> dict[str, Any]:
        tracker = Tracker(call.project, name, call.cutoff, call.dagster.run.run_id)
        run_id = tracker.record(call.inputs["lists"], call.inputs["truth"], call.inputs["metrics"])
        return {"mlflow_run_id": run_id, "mlflow_run": dg.MetadataValue.url(tracker.address(run_id))}

    metrics = factory.add(
        system_key(name, "evaluation"),
        "Recall, NDCG, distance and coverage of each source, the pool and the finished lists.",
        {"truth": truth} | {role: stages[stage] for stage, role in roles.items()},
        evaluate,
        dagster_type=Metrics,
        kinds={"pandas"},
    )
    inputs = {"lists": stages[FINISHED], "truth": truth, "metrics": metrics}
    description = "The parameters, metrics, timings and models of this system and cutoff."
    factory.add(system_key(name, "mlflow_run"), description, inputs, track, kinds={"mlflow"})
