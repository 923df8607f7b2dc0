"""The comparisons behind the report, as tables. They read each listing's metrics, never the lists."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from altcg_core.data.truth import TRUTHS
from altcg_core.evaluation.intervals import compare
from altcg_core.evaluation.metrics import IPW_METRICS, RANKING_METRICS

SEGMENT_KS = (10, 100, 300)
_WORST_SHOWN = 5


@dataclass(frozen=True)
class SystemScores:
    """The per-listing metrics of the systems under comparison, and which of those metrics decides."""

    column: Callable[[str], pd.DataFrame]
    """From the name of a per-listing value to a table of it: catalog rows by contenders, NaN where there is none."""
    reference: str
    truth: str
    k: int

    @property
    def headline(self) -> pd.DataFrame:
        """The deciding recall of each listing under each system."""
        return self.column(f"{self.truth}/recall@{self.k}")

    def recalls(self) -> dict[str, pd.DataFrame]:
        """Each listing's recall at the few Ks that breakdowns show, by metric name."""
        return {f"recall@{k}": self.column(f"{self.truth}/recall@{k}") for k in sorted({*SEGMENT_KS, self.k})}


def stacked(tables: Iterable[tuple[Mapping[str, Any], pd.DataFrame]]) -> pd.DataFrame:
    """One table from many, each with the labels that tell it apart."""
    parts = [table.assign(**labels) for labels, table in tables if not table.empty]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def overall(scores: SystemScores) -> pd.DataFrame:
    """Every metric of every system on each truth, with its difference from the reference system."""
    return stacked(
        ({"truth": truth, "metric": metric}, compare(scores.column(f"{truth}/{metric}"), scores.reference))
        for truth in TRUTHS
        for metric in (*RANKING_METRICS, *IPW_METRICS)
    )


def against_leader(scores: SystemScores, leader: str) -> pd.DataFrame:
    """The deciding recall of every system, with its difference from the leading one."""
    return compare(scores.headline, leader)


def by_segment(scores: SystemScores, segments: Mapping[str, pd.Categorical]) -> pd.DataFrame:
    """Recall within each segment of the listings, with its difference from the reference system."""
    recalls = scores.recalls()
    return stacked(
        ({"kind": kind, "segment": str(name), "metric": metric}, compare(values[labels == name], scores.reference))
        for kind, labels in segments.items()
        for name in labels.categories
        for metric, values in recalls.items()
    )


def shared_population(scores: SystemScores, volumes: pd.Categorical) -> pd.DataFrame:
    """Recall on just the listings that both a system and the reference give a list (the long-tail paper's way)."""
    listed, recalls, reference = scores.column("length") > 0, scores.recalls(), scores.reference
    groups = {"all": np.ones(len(volumes), bool)} | {name: volumes == name for name in volumes.categories}
    tables = []
    # Systems that serve the same listings are compared in one go.
    served = listed.drop(columns=reference).mul(listed[reference], axis=0)
    for names in served.columns.groupby(served.apply(lambda column: hash(column.to_numpy().tobytes()))).values():
        for segment, inside in groups.items():
            for metric, values in recalls.items():
                table = compare(values.loc[inside & served[names[0]], [reference, *names]], reference)
                tables.append(({"segment": segment, "metric": metric}, table.iloc[1:]))
    return stacked(tables)


def cold_start(scores: SystemScores) -> pd.DataFrame:
    """Of the listings that the reference gives no list, how many each contender serves, and how well."""
    lengths = scores.column("length").dropna()
    cold = lengths.index[lengths[scores.reference] == 0]
    table = pd.DataFrame(
        {"system": lengths.columns, "without_list": len(cold), "served": (lengths.loc[cold] > 0).sum()}
    )
    judged = compare(scores.headline.loc[cold], scores.reference)
    return table.reset_index(drop=True).join(judged.drop(columns="system", errors="ignore"))


def changes(scores: SystemScores) -> tuple[pd.DataFrame, pd.DataFrame]:
    """How many listings got better or worse than under the reference, and those that lost most."""
    values = scores.headline
    gaps = values.drop(columns=scores.reference).sub(values[scores.reference], axis=0)
    counts = pd.DataFrame({"better": (gaps > 0).sum(), "same": (gaps == 0).sum(), "worse": (gaps < 0).sum()})
    worst = {name: gaps[name][gaps[name] < 0].nsmallest(_WORST_SHOWN).index for name in gaps}
    losers = stacked(
        (
            {"system": name},
            pd.DataFrame({"row": rows, "before": values[scores.reference][rows], "after": values[name][rows]}),
        )
        for name, rows in worst.items()
    )
    return counts.rename_axis("system").reset_index(), losers


def sample_check(scores: SystemScores) -> pd.DataFrame:
    """Recall on a sample beside recall on all listings, where some systems have lists for that sample alone."""
    values = scores.headline
    sample, whole = values.dropna(), values.columns[values.count() > len(values.dropna())]
    if sample.empty or whole.empty:
        return pd.DataFrame()
    table = compare(sample[whole], whole[0])[["system", "value", "low", "high", "judged"]]
    return table.assign(everyone=values[whole].mean().to_numpy(), everyone_judged=values[whole].count().to_numpy())
