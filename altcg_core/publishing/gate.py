"""The publish gate: whether new lists may replace the live ones."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from altcg_core.config.operations import PublishingSettings
from altcg_core.config.project import Project
from altcg_core.data.as_of import Snapshot
from altcg_core.data.catalog import FILE
from altcg_core.data.snapshots import of_same_catalog
from altcg_core.data.windows import WindowSettings
from altcg_core.publishing.identities import scope_identity, settings_identity
from altcg_core.publishing.publication import input_of
from altcg_core.publishing.trial import TRIAL_DAYS, K, trial
from altcg_core.stages.input import timeline
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.home import Built, in_use, is_model


@dataclass(frozen=True)
class Fault:
    reason: str
    blocks: bool = True


@dataclass(frozen=True)
class Proposal:
    """Lists that would go live."""

    project: Project
    system: str
    cutoff: date
    lists: Artifact
    refresh: bool = False
    """Nobody chose its cutoff or watches it, so it also answers to the clock."""
    force: bool = False

    @cached_property
    def origin(self) -> dict[str, Any]:
        """The facts that stay with a publication, whatever is pruned or damaged."""
        settings, graph, tables = self.project.settings, self.lists.input("graph"), input_of(self.lists)
        summary = self.lists.result.summary
        return {
            "data": settings.data,
            "fingerprint": tables.settings["fingerprint"],
            "settings": settings_identity(settings, self.system),
            "scope": scope_identity(settings, self.system),
            "end": str(self.end),
            "lists": self.lists.name,
            "train_days": settings.of(WindowSettings).train_days,
            "listings": graph.input("catalog").result.summary["rows"],
            "events": graph.input("events").result.summary["rows"],
            "coverage": summary["with_a_list"] / max(summary["references"], 1),
        }

    @cached_property
    def end(self) -> date:
        return timeline(self.project, input_of(self.lists)).end.date()

    @property
    def limits(self) -> PublishingSettings:
        return self.project.settings.of(PublishingSettings)

    def outranked_by(self) -> Built | None:
        return None if self._overrules_order else self.project.home.outranking(self.system, self.cutoff, self.simulated)

    def faults(self) -> dict[str, Fault]:
        """By the name of the check. With nothing live, or lists of another marketplace, there is nothing to protect."""
        live = self.project.home.live(self.system)
        if not live or not live.origin or live.simulated != self.simulated or self._is_of_other_listings(live):
            return {}
        # Outranked lists do not go live anyway. In a refresh, though, they mean that the log has gone backwards.
        names = ["input_is_fresh"] * self.refresh if self.outranked_by() else list(CHECKS)
        found = {name: fault for name in names if (fault := CHECKS[name](self, live))}
        return {name: Fault(fault.reason, fault.blocks and not self.force) for name, fault in found.items()}

    def publish(self, publication: Artifact) -> Built:
        """Returns what is live afterwards."""
        live = self.project.home.live(self.system)
        # A changing catalog must not hide that the log has stood still.
        since = live.origin.get("end_since") if live and not self.differs(live, "end") else None
        models = [name for name, artifact in in_use(publication).items() if is_model(artifact.kind)]
        origin = self.origin | {"models": models, "end_since": since or str(datetime.now(UTC).date())}
        return self.project.home.publish(self.system, self.cutoff, publication, origin, self._overrules_order)

    def differs(self, other: Built, fact: str) -> bool:
        return bool(self.origin[fact] != other.origin.get(fact))

    def is_like(self, live: Built) -> bool:
        """Other rules or windows, or another cutoff of the same files, were chosen. What follows is just a warning."""
        return not self.differs(live, "scope") and (self.differs(live, "fingerprint") or self.cutoff == live.cutoff)

    @property
    def simulated(self) -> bool:
        return bool(input_of(self.lists).result.summary["simulated"])

    @property
    def _overrules_order(self) -> bool:
        """Force lets the end of a log replace later lists, but never an old cutoff of it."""
        return self.force and self.cutoff >= self.end

    def _is_of_other_listings(self, live: Built) -> bool:
        if not self.differs(live, "data"):
            return False
        try:
            both = self.project.home.store.get(live.origin["lists"]), self.lists
            old, new = (Snapshot(self.cutoff, lists.input("graph").input("catalog").path / FILE) for lists in both)
        except UnreadableError:
            return False
        return not of_same_catalog([old], new)


def not_rolled_back(new: Proposal, live: Built) -> Fault | None:
    """These lists were not rolled back, and a refresh does not bring back the settings of any that were."""
    published = new.project.home.publications(new.system)
    for gone in published.withdrawn if published and new.differs(live, "lists") else ():
        if new.differs(gone, "settings"):
            continue
        if gone.cutoff == new.cutoff and not new.differs(gone, "fingerprint"):
            return Fault("These very lists were rolled back.")
        if new.refresh and new.differs(live, "settings"):
            return Fault(f"The lists of {gone.cutoff} were rolled back, and these have the same settings.")
    return None


def input_is_fresh(new: Proposal, live: Built) -> Fault | None:
    """The log reaches the cutoff. In a refresh, it has kept pace with the clock since the live lists went out."""
    behind, live_end = (new.cutoff - new.end).days, date.fromisoformat(live.origin["end"])
    if new.refresh:
        if new.end < min(live_end, live.cutoff):
            return Fault(f"The log ends on {new.end}, and that of the live lists ended on {live_end}.")
        waited = datetime.now(UTC).date() - date.fromisoformat(live.origin["end_since"])
        behind = (waited - (new.end - live_end)).days
    if behind > new.limits.max_stale_days:
        return Fault(f"The log ends on {new.end}, which is {behind} days behind (publishing.max_stale_days).")
    return None


def input_is_complete(new: Proposal, live: Built) -> Fault | None:
    """The catalog and the training window are not sharply smaller than those of the live lists."""
    for name in ("listings", "events") if new.differs(live, "fingerprint") else ():
        was, now = live.origin[name], new.origin[name]
        if was - now > was * new.limits.max_shrinkage and was - now >= new.limits.min_listings:
            reason = f"They come from {now:,} {name}, and the live lists from {was:,} (publishing.max_shrinkage)."
            return Fault(reason, name == "listings" or not new.differs(live, "train_days"))
    return None


def coverage_holds(new: Proposal, live: Built) -> Fault | None:
    """About as many listings have a list as in the live lists."""
    was, now = live.origin["coverage"], new.origin["coverage"]
    lost = (was - now) * new.lists.result.summary["references"]
    if was - now > was * new.limits.max_coverage_fall and lost >= new.limits.min_listings:
        reason = f"The share of listings with a list falls from {was:.1%} to {now:.1%} (publishing.max_coverage_fall)."
        return Fault(reason, new.is_like(live))
    return None


def recall_holds(new: Proposal, live: Built) -> Fault | None:
    """Recall is not clearly below that of the live lists, on the same listings and sessions."""
    if not (new.differs(live, "lists") and new.is_like(live)) or abs((new.cutoff - live.cutoff).days) > TRIAL_DAYS:
        return None
    try:
        found = trial(new.project, new.lists, new.project.home.store.get(live.origin["lists"])).result.summary
    except UnreadableError:  # Damaged live lists are a reason to publish.
        return None
    clear = found["judged"] >= new.limits.min_listings and found["difference_high"] < 0
    if clear and found["new"] < found["live"] * (1 - new.limits.max_recall_fall):
        return Fault(
            f"Recall@{K} falls from {found['live']:.3f} to {found['new']:.3f}, for {found['judged']:,} listings in the "
            "last days that both have seen (publishing.max_recall_fall)."
        )
    return None


CHECKS: dict[str, Callable[[Proposal, Built], Fault | None]] = {
    check.__name__: check
    for check in (not_rolled_back, input_is_fresh, input_is_complete, coverage_holds, recall_holds)
}
