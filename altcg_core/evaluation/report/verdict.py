"""What the figures amount to, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from altcg_core.evaluation.intervals import BETTER, TOO_FEW, UNCLEAR, WORSE

TRUTH_WORDS = {
    "co_session": "the listings that travellers went on to browse together with it",
    "booked": "the listings that travellers went on to book after seeing it",
}


@dataclass(frozen=True)
class ReportSubject:
    """What a report is about."""

    systems: list[str]
    reference: str
    leader: str
    truth: str
    k: int
    cutoff: str
    train_from: str
    test_until: str
    listings: int
    train_events: int
    test_events: int
    simulated: bool
    notices: list[str]

    @property
    def metric(self) -> str:
        return f"recall@{self.k}"


def rows_where(table: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    """The rows whose columns hold these values. An empty table may lack the columns."""
    for name, value in labels.items():
        table = table[table[name] == value] if not table.empty else table
    return table


def verdict(subject: ReportSubject, tables: Mapping[str, pd.DataFrame]) -> tuple[str, list[str]]:
    """A headline, and the sentences behind it."""
    overall, leader, reference = (
        rows_where(tables["overall"], truth=subject.truth, metric=subject.metric),
        subject.leader,
        subject.reference,
    )
    if overall.empty:
        return "These lists cannot be judged yet", [f"No events after {subject.cutoff} link two listings in this way."]
    own = rows_where(tables["leader"], system=leader).iloc[0]
    said = [
        f"On average, a listing's top {subject.k} by {leader} holds {own.value:.1%} of {TRUTH_WORDS[subject.truth]}.",
        f"That is measured on {own.judged:,} of the {subject.listings:,} listings: those with such a choice to find.",
    ]
    rivals = tables["leader"][tables["leader"].system != leader].sort_values("value", ascending=False)
    if rivals.empty:
        return f"{leader} was run alone", [*said, "Add `--system` names to the run to compare it with others."]
    runner_up = rivals.iloc[0]
    if runner_up.verdict == TOO_FEW:
        return "Too few listings were judged to name a winner", said
    tied = list(rivals.system[rivals.verdict == UNCLEAR])
    headline = {
        WORSE: f"{leader} finds the most of what travellers chose",
        UNCLEAR: f"No clear difference between {_listed([leader, *tied])}",
        BETTER: f"{runner_up.system} alone does better than {leader}",
    }[UNCLEAR if tied and runner_up.verdict == WORSE else runner_up.verdict]
    for rival in rivals[rivals.system.isin([reference, runner_up.system])].itertuples():
        role = "the reference" if rival.system == reference else "its strongest rival"
        outcome = {WORSE: "ahead by", BETTER: "behind by", UNCLEAR: "showing no clear difference, at"}[rival.verdict]
        sign = 1 if rival.verdict == BETTER else -1
        low, high = sorted((sign * rival.difference_low, sign * rival.difference_high))
        said.append(
            f"{rival.system}, {role}, reaches {rival.value:.1%}, so {leader} is {outcome} "
            f"{100 * sign * rival.difference:z.1f} points (95% interval {100 * low:z.1f} to {100 * high:z.1f})."
        )
    said += _who_gains(subject, tables) if leader != reference else []
    return headline, said + _as_a_shopper(subject, tables["exposure"])


def _as_a_shopper(subject: ReportSubject, exposure: pd.DataFrame) -> list[str]:
    """Recall alone favours hubs and misfits, so `best`, which gives up some to avoid them, is described too."""
    if "misfit_share" not in exposure:
        return []
    return [
        f"The top 10s of {top.system} show {top.share_shown:.0%} of the catalog, no listing is in more than "
        f"{top.biggest_hub:,} of them, and {top.misfit_share:.1%} of their places go to misfits."
        if pd.notna(top.share_shown)
        else f"{top.misfit_share:.1%} of the top-10 places of {top.system} go to misfits."
        for top in exposure[exposure.system.isin([subject.leader, "best"])].itertuples()
    ]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _who_gains(subject: ReportSubject, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    changes, cold = (rows_where(tables[name], system=subject.leader).iloc[0] for name in ("changes", "cold_start"))
    said = [
        f"Against {subject.reference}, {changes.better:,} listings get a better list, {changes.worse:,} a worse one, "
        f"and {changes.same:,} an equal one."
    ]
    if cold.without_list:
        said.append(
            f"{subject.reference} has no list for {cold.without_list:,} listings; "
            f"{subject.leader} serves {cold.served:,} of them."
        )
    tail = tables["exposure"].set_index("system").get("long_tail_exposure", pd.Series()).dropna()
    if {subject.leader, subject.reference} <= set(tail.index):
        said.append(
            f"New and rarely seen listings get {tail[subject.leader]:.1%} of its top-10 places, "
            f"and {tail[subject.reference]:.1%} under {subject.reference}."
        )
    losing = rows_where(tables["segments"], system=subject.leader, metric=subject.metric, verdict=WORSE)
    if not losing.empty:
        where = "; ".join(f"{row.kind} {row.segment}" for row in losing.itertuples())
        said.append(f"It is clearly worse than {subject.reference} in: {where}.")
    return said
