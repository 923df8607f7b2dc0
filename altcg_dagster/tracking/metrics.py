"""The metrics of an MLflow run, by name. Those of the finished lists come first."""

import re
from collections import defaultdict
from collections.abc import Mapping

from altcg_core.publishing.backtests import metrics_table
from altcg_core.stages.evaluation import FINISHED
from altcg_core.stages.lineage import in_use, is_model
from altcg_core.stages.study import tables_of
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest

HEADLINE = ("recall@10", "recall@100", "recall@300", "ndcg@10")
_BOUNDS = ("low", "high", "difference", "difference_low", "difference_high")

Curves = dict[str, list[float]]
"""Each metric's values. Most have just one."""


def of_lists(judged: Mapping[str, Artifact]) -> Curves:
    """All metrics of the finished lists, under the same names in every system, and the headline of earlier stages."""
    rows = list(metrics_table(judged).itertuples(index=False))
    rows = [row for row in rows if row.stage == FINISHED or row.metric in (*HEADLINE, "coverage")]
    rows.sort(key=lambda row: (row.stage != FINISHED, row.metric not in HEADLINE))
    return {"/".join(part for part in parts if part != FINISHED): [value] for *parts, value in rows}


def of_findings(findings: Artifact, system: str) -> Curves:
    """A system's intervals, segments and exposure."""
    tables, truth = tables_of(findings), findings.settings["truth"]

    def own(name: str) -> list:
        table = tables[name]
        return [] if table.empty else list(table[(table.system == system) & table.metric.isin(HEADLINE)].itertuples())

    metrics = {
        f"intervals/{row.truth}/{row.metric}/{name}": getattr(row, name) for row in own("overall") for name in _BOUNDS
    }
    for row in own("segments"):
        prefix = f"segments/{truth}/{row.kind}/{segment_name(row.segment)}"
        metrics |= {f"{prefix}/{row.metric}": row.value, f"{prefix}/judged": row.judged}
    exposure = (
        tables["exposure"].set_index("system").filter(["catalog_coverage", "novelty", "long_tail_exposure", "gini"])
    )
    metrics |= exposure.loc[system].dropna().add_prefix("exposure/").to_dict()
    return {name: [value] for name, value in metrics.items()}


def of_work(lists: Artifact, reranker: Artifact | None) -> Curves:
    """The seconds of each kind of step, and the figures and training curves of each model."""
    seconds: dict[str, float] = defaultdict(float)
    for artifact in lists.lineage().values():
        seconds["seconds/total"] += artifact.seconds
        seconds[f"seconds/{artifact.kind}"] += artifact.seconds
    metrics = {name: [value] for name, value in seconds.items()}
    for model in filter(None, [*(a for a in in_use(lists).values() if is_model(a.kind)), reranker]):
        prefix = "reranker" if model is reranker else f"assets/{model.kind}"
        figures = {name: [float(v)] for name, v in model.result.summary.items() if isinstance(v, int | float)}
        metrics |= {f"{prefix}/{name}": values for name, values in (figures | model.result.curves).items()}
    return metrics


def segment_name(segment: str) -> str:
    """MLflow takes letters of any script, but few signs. A name that loses some gets a hash, so that none collide."""
    readable = re.sub(r"(?<=\d)\+$", "_or_more", segment)
    allowed = re.sub(r"[^\w -]+", "_", readable)[:80]
    return allowed if allowed == readable else f"{allowed}-{digest(segment)[:6]}"
