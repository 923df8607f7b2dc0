"""The publish gate: the checks that new lists must pass to replace the live ones.

A check takes the proposal and the live lists that it is held against, and returns the reason for refusing it, if
there is one. To add one, write such a function and name it in `CHECKS`. Its docstring shows in Dagster.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pyarrow.compute as pc

from altcg_core.config.operations import PublishingSettings
from altcg_core.config.project import Project
from altcg_core.data.catalog import Catalog
from altcg_core.data.windows import TRAIN_DAYS, WindowSettings
from altcg_core.publishing.availability import newest_listings
from altcg_core.publishing.identities import settings_identity
from altcg_core.publishing.publication import Publication
from altcg_core.publishing.records import ListsRecord
from altcg_core.publishing.trial import TRIAL_DAYS, K, trial
from altcg_core.stages.lineage import input_of
from altcg_core.store.artifacts import Artifact, UnreadableError

_LASTING_COLUMNS = ("title", "city", "host_id", "property_type", "latitude", "longitude")
_COMPARED_LISTINGS = 2_000


@dataclass(frozen=True)
class Proposal:
    """One system's new lists, which would go live."""

    project: Project
    record: ListsRecord
    withdrawn: Sequence[ListsRecord] = ()
    is_refresh: bool = False
    """Whether this is a daily refresh. Its data must also be recent by today's date."""

    @property
    def limits(self) -> PublishingSettings:
        return self.project.settings.of(PublishingSettings)

    def failures(self, live: ListsRecord) -> dict[str, str]:
        """The reason of each check that fails, by its name."""
        return {name: reason for name, check in CHECKS.items() if (reason := check(self, live))}

    def open(self, record: ListsRecord) -> Publication:
        return Publication(self.project.home.store.get(str(record.publication)))


def facts_of(project: Project, system: str, lists: Artifact) -> dict[str, Any]:
    """What the gate needs to know of some lists, even after their files are gone."""
    graph, summary = lists.input("graph"), lists.result.summary
    events, tables = graph.input("events"), input_of(lists)
    start, cutoff = (datetime.fromisoformat(events.settings[name]) for name in ("start", "cutoff"))
    return {
        "settings": settings_identity(project.settings, system),
        "fingerprint": tables.settings["fingerprint"],
        "newest_snapshot": max(tables.result.summary["snapshots"], default=None),
        "listings": graph.input("catalog").result.summary["rows"],
        "events": events.result.summary["rows"],
        "days": (cutoff - start).days,
        "train_days": project.settings.of(WindowSettings).train_days,
        "coverage": summary["with_a_list"] / max(summary["references"], 1),
    }


def not_rolled_back(new: Proposal, live: ListsRecord) -> str | None:
    """These lists do not come from the very input and settings whose lists were rolled back."""
    own = new.record
    if own.facts["settings"] != live.facts["settings"] or own.lists == live.lists:
        return None  # Settings that were rolled back return only when someone edits or publishes them.
    for gone in new.withdrawn:
        if gone.cutoff == own.cutoff and all(gone.facts[n] == own.facts[n] for n in ("settings", "fingerprint")):
            return "These very lists were rolled back."
    return None


def input_is_fresh(new: Proposal, live: ListsRecord) -> str | None:
    """The log reaches the cutoff, and no table has gone backwards. In a refresh, the log keeps pace with the clock."""
    end = new.record.log_end
    if end < min(live.log_end, live.cutoff):
        return f"The log ends on {end}, and that of the live lists ended on {live.log_end}."
    then, now = live.facts["newest_snapshot"], new.record.facts["newest_snapshot"]
    if then and now and now < then:
        return f"The catalog's newest snapshot is of {now}, and that of the live lists was of {then}."
    behind = (new.record.cutoff - end).days
    if new.is_refresh:
        waited = datetime.now(UTC).date() - date.fromisoformat(live.facts["log_end_since"])
        behind = max(behind, (waited - (end - live.log_end)).days)
    if behind > new.limits.max_stale_days:
        return f"The log ends on {end}, which is {behind} days behind (publishing.max_stale_days)."
    return None


def input_is_complete(new: Proposal, live: ListsRecord) -> str | None:
    """The catalog still holds the live one's listings, and the training window is not sharply smaller."""
    was, left = live.facts["listings"], new.record.facts["listings"]
    with suppress(UnreadableError):  # With damaged live lists, only the counts are known.
        published, tables = new.open(live), new.project.home.store.get(new.record.input)
        listed = published.availability.listed
        is_left = newest_listings(tables.path, published.catalog, [])["listing_id"].is_valid().to_numpy()
        was, left = listed.sum(), (listed & is_left).sum()
    if new.limits.loses_too_many(was, left):
        return f"The catalog lacks {was - left:,} of the {was:,} live listings (publishing.max_shrinkage)."
    then, now = live.facts, new.record.facts
    # A window is shorter on purpose after a change of settings, and when a sparse log has grown dense.
    is_meant = now["train_days"] != then["train_days"] or (not now["train_days"] and now["days"] >= TRAIN_DAYS)
    shorter = min(1, now["days"] / max(then["days"], 1)) if is_meant else 1
    lost, is_empty = then["events"] * shorter - now["events"], not now["events"]
    if lost > then["events"] * shorter * new.limits.max_event_loss and (lost >= new.limits.min_listings or is_empty):
        return f"The training events fall from {then['events']:,} to {now['events']:,} (publishing.max_shrinkage)."
    return None


def same_marketplace(new: Proposal, live: ListsRecord) -> str | None:
    """The ids of the live lists still stand for the same homes."""
    with suppress(UnreadableError):
        if _share_replaced(new.open(live).catalog, new.open(new.record).catalog) > 0.5:
            return "Most ids now stand for other homes, so this is taken for another marketplace's data."
    return None


def coverage_holds(new: Proposal, live: ListsRecord) -> str | None:
    """About as many listings have a list as in the live lists."""
    if new.record.system not in (live.system, new.record.declaration.default_system):
        return None  # It joins the live systems, and replaces none.
    was, now = live.facts["coverage"], new.record.facts["coverage"]
    if (
        was - now > was * new.limits.max_coverage_fall
        and (was - now) * live.facts["listings"] >= new.limits.min_listings
    ):
        return f"The share of listings with a list falls from {was:.1%} to {now:.1%} (publishing.max_coverage_fall)."
    return None


def recall_holds(new: Proposal, live: ListsRecord) -> str | None:
    """Recall is not clearly below that of the same system's live lists, on the same listings and sessions."""
    own, store = new.record, new.project.home.store
    if own.system != live.system or own.lists == live.lists or abs((own.cutoff - live.cutoff).days) > TRIAL_DAYS:
        return None
    try:
        found = trial(new.project, store.get(own.lists), store.get(live.lists)).result.summary
    except UnreadableError:  # Damaged live lists are a reason to publish.
        return None
    clear = found["judged"] >= new.limits.min_listings and found["difference_high"] < 0
    if clear and found["new"] < found["live"] * (1 - new.limits.max_recall_fall):
        return (
            f"Recall@{K} falls from {found['live']:.3f} to {found['new']:.3f}, for {found['judged']:,} listings in the "
            "last days that both have seen (publishing.max_recall_fall)."
        )
    return None


def slate_holds(new: Proposal, live: ListsRecord) -> str | None:
    """Misfits, single hosts and the biggest hub have not taken over the top 10s, which still show as many homes."""
    then, now = live.facts, new.record.facts
    if new.record.system != live.system or "biggest_hub" not in then or now["listings"] < new.limits.min_listings:
        return None
    shares = {
        "misfits' share of top-10 places": (then["misfit_share"], now["misfit_share"]),
        "share of top 10s that one host dominates": (then["host_concentration"], now["host_concentration"]),
        "share of top 10s that hold the biggest hub": [own["biggest_hub"] / own["listings"] for own in (then, now)],
    }
    for name, (before, after) in shares.items():
        if after - before > new.limits.max_slate_rise and (after - before) * now["listings"] >= new.limits.min_listings:
            return f"The {name} rises from {before:.1%} to {after:.1%} (publishing.max_slate_rise)."
    was, shown = then["share_shown"], now["share_shown"]
    if (
        was - shown > was * 2 * new.limits.max_coverage_fall
        and (was - shown) * now["listings"] >= new.limits.min_listings
    ):
        return f"The share of homes in any top 10 falls from {was:.1%} to {shown:.1%} (publishing.max_coverage_fall)."
    return None


CHECKS: dict[str, Callable[[Proposal, ListsRecord], str | None]] = {
    check.__name__: check
    for check in (
        not_rolled_back,
        input_is_fresh,
        input_is_complete,
        same_marketplace,
        coverage_holds,
        recall_holds,
        slate_holds,
    )
}


def _share_replaced(old: Catalog, new: Catalog) -> float:
    """Of the ids that both hold, the share for which most of what rarely changes about a home is different."""
    sample = np.arange(0, len(old), -(-len(old) // _COMPARED_LISTINGS))
    rows = new.rows_of(old.ids.take(sample))
    before, after = old.describe(sample[rows >= 0], _LASTING_COLUMNS), new.describe(rows[rows >= 0], _LASTING_COLUMNS)
    votes = [
        pc.if_else(pc.equal(before[name], after[name]), -1, 1).fill_null(0).to_numpy() for name in _LASTING_COLUMNS
    ]
    return float(np.mean(np.sum(votes, axis=0) > 0)) if len(before) else 0
