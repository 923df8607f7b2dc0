"""The assets of one system, from its pool to its evaluation and its MLflow run."""

from functools import partial

import dagster as dg

from altcg_core.config.settings import Settings
from altcg_core.publishing.backtests import metrics_table
from altcg_core.publishing.runs import CutoffRun
from altcg_core.stages import evaluation, pools, ranking, reranking, training
from altcg_core.stages.cutoff import feature_families, history_folds, is_reranked
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_dagster.assets.factory import AssetFactory, AssetReport, preview, tracker
from altcg_dagster.assets.keys import FINDINGS, TABLES, TRUTH, system_key
from altcg_dagster.assets.sources import SourceAssets
from altcg_dagster.resources import RunContext
from altcg_dagster.tables import Metrics, finished_metrics
from altcg_dagster.tracking.metrics import HEADLINE

LEARNING, TRACKING = 1, -2
"""Priorities. Earlier folds go first, so that each view is loaded once. MLflow goes last, in case it is down."""
_LIST_CHECKS = {
    "well_formed": "No list holds its own listing or a candidate twice, and scores fall down each list.",
    "rules_hold": "Every stored candidate passes the hard rules.",
}
_NOT_RERANKED = "These lists are not to go live, so none is trained. Set `reranker.systems` to have it studied."


def add_system(factory: AssetFactory, settings: Settings, name: str) -> None:
    system, shared, key = settings.systems[name], SourceAssets(factory, settings, name), partial(system_key, name)
    parents, families = [shared.source(source) for source in system.sources], feature_families(settings, name)
    if system.has_pool:
        about = f"The fused pool: the lists of {', '.join(system.sources)}, merged by {system.fusion}."
        parents = [
            factory.add(
                key("fused_pool"),
                about,
                parents,
                lambda run, _: run.stages.pool(name, 0),
                [pools.pool],
                kinds={"numba"},
            )
        ]
    if count := history_folds(settings, name):
        about = f"What the models learn from: pools at {count} earlier cutoff(s), labelled by what happened next."
        history = [
            factory.add(
                key("history_folds"), about, [TABLES], partial(_history, name), priority=LEARNING, kinds={"parquet"}
            )
        ]
    if system.ranker:
        about = "The LightGBM ranker that orders the pool. A refresh carries a young one over."
        factory.add(
            key("ranker"),
            about,
            history,
            lambda run, _: run.stages.ranker(name),
            [training.ranker, *families],
            priority=LEARNING,
            kinds={"lightgbm"},
        )
        parents += [key("ranker"), *shared.steps(families, key("ranker").path[1])]
    if is_reranked(settings, name):
        about = "The final re-ranker, which orders a list for one traveller and search."
        factory.add(
            key("reranker"),
            about,
            [*history, *[key("ranker")] * bool(system.ranker)],
            lambda run, _: run.reranker(name) or AssetReport(metadata={"note": _NOT_RERANKED}),
            [reranking.reranker],
            priority=LEARNING,
            kinds={"lightgbm"},
        )

    about = f"The finished lists of `{name}`: up to {system.k:,} alternatives for each listing."
    factory.add(key("lists"), about, parents, partial(_lists, name), [ranking.finish], _LIST_CHECKS, kinds={"parquet"})
    about = "Recall, NDCG and coverage of the finished lists, and of each source and the pool."
    factory.add(
        key("evaluation"),
        about,
        [key("lists"), TRUTH],
        partial(_evaluation, name),
        [evaluation.judge],
        dagster_type=Metrics,
        kinds={"pandas"},
    )
    about = "The settings, metrics, timings and models of this system and cutoff, in MLflow."
    tracked = [key("evaluation"), *[key("reranker")] * is_reranked(settings, name)]
    factory.add(key("mlflow_run"), about, tracked, partial(_mlflow_run, name), priority=TRACKING, kinds={"mlflow"})


def _history(system: str, run: CutoffRun, _altcg: RunContext) -> AssetReport:
    if not (folds := run.stages.history(system)):
        return AssetReport(metadata={"folds": 0, "note": "The models are carried over, so no fold is needed."})
    rows = [
        {
            "cutoff": fold.labels.settings["cutoff"],
            "labelled_listings": fold.labelled,
            "labels": fold.labels.result.summary["rows"],
        }
        for fold in folds
    ]
    return AssetReport(
        metadata={"folds": len(folds), "preview": preview(rows)}, version=digest([f.pool.name for f in folds])
    )


def _lists(system: str, run: CutoffRun, _altcg: RunContext) -> AssetReport:
    coverage = {"coverage": round(run.record(system).facts["coverage"], 4)}
    return AssetReport(run.stages.lists(system), metadata=coverage, failures=run.list_failures(system))


def _evaluation(system: str, run: CutoffRun, _altcg: RunContext) -> AssetReport:
    """The headline metrics are numbers, so Dagster plots each over the cutoffs."""
    judged = run.stages.metrics(system)
    run.record(system, metrics={stage: artifact.name for stage, artifact in judged.items()})
    _tell_costs(system, run, judged)
    table, stages = metrics_table(judged), sorted(judged, key=lambda stage: stage != evaluation.FINISHED)
    own = finished_metrics(table)
    headline = {name: own["co_session"].get(name) for name in (*HEADLINE, "cold_recall@10", "next_recall@10", "judged")}
    headline |= {
        "booked recall@10": own["booked"].get("recall@10"),
    }
    headline |= {name: value for name, value in own["lists"].items() if "@" not in name}
    rows = [
        {"stage": s} | {name: judged[s].result.summary["co_session"].get(name) for name in HEADLINE} for s in stages
    ]
    metadata = {name: round(value, 4) for name, value in headline.items() if value is not None} | {
        "stages": preview(rows)
    }
    return AssetReport(table=table, metadata=metadata, version=judged[evaluation.FINISHED].name)


def _tell_costs(system: str, run: CutoffRun, judged: dict[str, Artifact]) -> None:
    causes = {"tail_share": f"the share that {system} keeps for the long tail", "boost": f"the boost of {system}"}
    for setting, cause in causes.items():
        if (other := judged.get(f"without_{setting}")) and (without := other.result.summary["co_session"]):
            kept = judged[evaluation.FINISHED].result.summary["co_session"]
            changes = [f"{name} from {without[name]:.4f} to {kept[name]:.4f}" for name in HEADLINE[:3]]
            run.tell(f"At {run.cutoff}, {cause} moves {', '.join(changes)}.")


def _mlflow_run(system: str, run: CutoffRun, altcg: RunContext) -> AssetReport:
    is_compared = FINDINGS in altcg.launch.selected and system in altcg.plan.systems
    run_id, address = tracker(run, altcg, system).record(judged=True, findings=run.findings if is_compared else None)
    return AssetReport(metadata={"mlflow_run_id": run_id, "mlflow_run": dg.MetadataValue.url(address)})
