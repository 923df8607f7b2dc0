"""From the finished lists of a run's systems to the tables that compare them."""

from collections.abc import Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from altcg_core.config.project import Project
from altcg_core.config.registry import BUILT_IN
from altcg_core.data.list_tables import SHOWN
from altcg_core.data.truth import TRUTHS
from altcg_core.data.view import AsOfView
from altcg_core.evaluation import findings, overlap
from altcg_core.evaluation.exposure import exposure_measures, lorenz
from altcg_core.evaluation.findings import SystemScores, stacked
from altcg_core.evaluation.intervals import compare
from altcg_core.evaluation.segments import segments
from altcg_core.evaluation.settings import EvaluationSettings
from altcg_core.evaluation.shopper import OF_ALL_LISTS
from altcg_core.lists.candidates import look_up
from altcg_core.lists.fusion import fuse
from altcg_core.ranking.slate import TOP
from altcg_core.stages.evaluation import EXPOSURE, PER_LISTING, judge, stages_of
from altcg_core.stages.views import load_view
from altcg_core.store.arrays import load_arrays
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import StoredLists

SAMPLE = 2_000
"""The most listings whose lists are read again, for overlap and fusion."""

Tables = dict[str, pd.DataFrame]


def study(project: Project, systems: Mapping[str, Artifact], truth: Artifact) -> Artifact:
    """Store the tables that compare these systems, and those of their sources that are no system of this run."""
    settings, contenders = project.settings.of(EvaluationSettings), dict(systems)
    for lists in systems.values():
        for name, source in _sources_of(lists).items():
            contenders.setdefault(name, source)
    reference = settings.reference if settings.reference in contenders else next(iter(systems))
    judged = {name: judge(project, lists, truth) for name, lists in contenders.items()}

    def write(folder: Path) -> BuildResult:
        view = load_view(next(iter(systems.values())).input("graph").path)
        listed = [StoredLists(lists.path).references for lists in systems.values()]
        scores = _scores(judged, reduce(np.intersect1d, listed), reference, settings)
        means = scores.headline[list(systems)].mean()
        leader = str(means.fillna(0).idxmax()) if means.notna().any() or "best" not in systems else "best"
        tables = _comparisons(scores, leader, view) | _exposure(judged, view)
        tables |= _from_lists(systems, truth, scores) | _stages_and_costs(project, systems, truth, contenders)
        unsampled = _scores({name: judged[name] for name in systems}, reduce(np.union1d, listed), reference, settings)
        tables["sample_check"] = findings.sample_check(unsampled)
        tables["examples"] = _examples(systems[leader], view)
        for name, table in tables.items():
            table.to_parquet(folder / f"{name}.parquet", index=False)
        judged_listings = len(scores.headline[list(systems)].dropna())
        summary = {
            "rows": sum(map(len, tables.values())),
            "judged": judged_listings,
            "reference": reference,
            "leader": leader,
        }
        shown = tables["leader"].filter(["system", "value", "low", "high", "verdict"])
        return BuildResult(summary, preview=shown.to_dict("records"))

    used = {"systems": list(systems), "reference": reference, "truth": settings.truth, "k": settings.k}
    return project.home.store.build(
        "findings", used, {"truth": truth} | {f"of {n}": a for n, a in judged.items()}, write
    )


def tables_of(found: Artifact) -> Tables:
    """The tables that `study` stored, by name."""
    return {file.stem: pd.read_parquet(file) for file in found.path.glob("*.parquet")}


def _sources_of(lists: Artifact) -> dict[str, Artifact]:
    return {name.removeprefix("sources/"): a for name, a in stages_of(lists).items() if name.startswith("sources/")}


def _scores(
    judged: Mapping[str, Artifact], rows: np.ndarray, reference: str, settings: EvaluationSettings
) -> SystemScores:
    """The contenders' metrics of these catalog rows."""
    stored = {name: load_arrays(artifact.path / PER_LISTING) for name, artifact in judged.items()}
    places = {name: pd.Index(own["reference"]).get_indexer(rows) for name, own in stored.items()}

    @cache
    def column(metric: str) -> pd.DataFrame:
        values = {
            name: look_up(own[metric].astype(np.float32), places[name], np.nan) if metric in own else np.nan
            for name, own in stored.items()
        }
        return pd.DataFrame(values, index=rows)

    return SystemScores(column, reference, settings.truth, settings.k)


def _comparisons(scores: SystemScores, leader: str, view: AsOfView) -> Tables:
    splits = {kind: labels[scores.headline.index.to_numpy()] for kind, labels in segments(view).items()}
    counts, losers = findings.changes(scores)
    if not losers.empty:
        losers = losers.join(view.catalog.describe(losers.row.to_numpy(), ("listing_id", "title")).to_pandas())
    return {
        "overall": findings.overall(scores),
        "leader": findings.against_leader(scores, leader),
        "segments": findings.by_segment(scores, splits),
        "shared": findings.shared_population(scores, splits["volume"]),
        "cold_start": findings.cold_start(scores),
        "changes": counts,
        "losers": losers,
    }


def _exposure(judged: Mapping[str, Artifact], view: AsOfView) -> Tables:
    rows, curves = [], {}
    for name, artifact in judged.items():
        shown = load_arrays(artifact.path / EXPOSURE)["shown"]
        summary = artifact.result.summary
        found = {m: summary["co_session"].get(m, np.nan) for m in ("cold_recall@10", "cold_shown", "next_recall@10")}
        row = {"system": name, **summary["lists"], **found, **exposure_measures(shown, view)}
        if "share_shown" in row:
            curves[name] = lorenz(shown)
        rows.append(row if name in curves else row | dict.fromkeys(OF_ALL_LISTS, np.nan))
    return {"exposure": pd.DataFrame(rows), "lorenz": pd.DataFrame(curves)}


def _from_lists(systems: Mapping[str, Artifact], truth: Artifact, scores: SystemScores) -> Tables:
    judged, k = scores.headline.dropna().index.to_numpy(np.int32), scores.k
    # One version of each source, so that nothing but the source or the fusion differs between cells.
    chosen = {name: source for lists in list(systems.values())[::-1] for name, source in _sources_of(lists).items()}
    stored = {name: StoredLists(chosen[name].path) for name in sorted(chosen)}
    judged = judged[np.all([lists.holds(judged) for lists in stored.values()], axis=0)]
    if not len(judged):
        return {}
    sample = np.sort(np.random.default_rng(0).permutation(judged)[:SAMPLE])
    relevant = StoredLists(truth.path).read(sample)
    relevant = relevant.where((relevant.tags & np.uint8(TRUTHS[scores.truth])) > 0)
    sources = {name: lists.read(sample) for name, lists in stored.items()}
    mixes = dict.fromkeys(tuple(_sources_of(lists)) for lists in systems.values())
    pools = {
        f"{' + '.join(mix)}|{fusion.name}": overlap.hits_in_top(
            fuse([sources[name] for name in mix], fusion, k), relevant, k
        )
        for mix in mixes
        if len(mix) > 1
        for fusion in BUILT_IN.fusions.values()
    }
    fused = pd.DataFrame({name: overlap.recall_of(found, relevant) for name, found in pools.items()})
    recall, unique = overlap.unique_hits(sources, relevant, k)
    return {
        "overlap": overlap.overlaps(sources, k),
        "oracle": compare(recall, recall.iloc[:, :-1].mean().idxmax()),
        "unique": compare(unique, unique.columns[0]),
        **_one_change_at_a_time(fused),
    }


def _one_change_at_a_time(fused: pd.DataFrame) -> Tables:
    """Each fusion against the first with the sources fixed, and each mix against the first with the fusion fixed."""
    tables = {}
    for name, fixed, varied in (("fusions", 0, 1), ("mixes", 1, 0)):
        parts = [column.split("|") for column in fused]
        groups = {
            held: {"|".join(p): p[varied] for p in parts if p[fixed] == held} for held in (p[fixed] for p in parts)
        }
        tables[name] = stacked(
            ({"fixed": held}, compare(fused[list(names)].rename(columns=names), next(iter(names.values()))))
            for held, names in groups.items()
            if len(names) > 1
        )
    return tables


def _stages_and_costs(
    project: Project, systems: Mapping[str, Artifact], truth: Artifact, contenders: Mapping[str, Artifact]
) -> Tables:
    settings = project.settings.of(EvaluationSettings)
    rows: list[dict[str, Any]] = [
        {"system": name, "stage": stage, **judge(project, artifact, truth).result.summary[settings.truth]}
        for name, lists in systems.items()
        for stage, artifact in stages_of(lists).items()
        if len(stages_of(lists)) > 2
    ]
    costs = [
        {"system": name, "kind": artifact.kind, "seconds": artifact.seconds}
        for name, lists in contenders.items()
        for artifact in lists.lineage().values()
    ]
    return {
        "stages": pd.DataFrame(rows),
        "costs": pd.DataFrame(costs).groupby(["system", "kind"], as_index=False).sum(),
    }


def _examples(lists: Artifact, view: AsOfView) -> pd.DataFrame:
    """A much visited listing, a typical one and a little visited one, each followed by its top 10."""
    stored = StoredLists(lists.path)
    filled = stored.references[stored.lengths > 0]
    by_volume = filled[np.argsort(-view.event_counts[filled], kind="stable")]
    tables = []
    for row in dict.fromkeys(
        by_volume[[len(filled) * percent // 100 for percent in (1, 40, 95)]] if len(filled) else ()
    ):
        rows = np.concatenate([[row], stored.read(np.array([row])).head(TOP).rows])
        table = view.catalog.describe(rows, (*SHOWN, "latitude", "longitude")).to_pandas()
        tables.append(({"example": row}, table.assign(rank=range(len(rows)), events=view.event_counts[rows])))
    return stacked(tables)
