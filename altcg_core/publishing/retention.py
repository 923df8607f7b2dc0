"""What a prune must keep."""

from collections.abc import Iterable
from contextlib import suppress

from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.records import records_of
from altcg_core.stages.lineage import in_use
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.home import Home

_VERDICTS = ("truth", "metrics", "audit", "report", "digests")
"""No record needs these, but a repeated run asks for them. They stay while all that they are about does."""


class Retention:
    """The records, cutoffs and artifacts of a home that are still needed. Artifacts are given by name."""

    def __init__(self, home: Home, keep_cutoffs: int, newest_input: str | None = None) -> None:
        self.artifacts: dict[str, Artifact] = {}
        for folder in home.store.folders():
            with suppress(UnreadableError):
                self.artifacts[folder.name] = home.store.get(folder.name)

        history, records = DeploymentHistory.of(home), records_of(home)
        self.live = history.live.publications if history.live else {}
        live = list(history.live.lists.values()) if history.live else []
        published = live + [record for old in history.previous[:1] for record in old.lists.values()]
        recent_days = list(dict.fromkeys(record.cutoff for record in records))[:keep_cutoffs]
        recent = [record for record in records if record.cutoff in recent_days]
        self.cutoffs = {record.cutoff for record in (*published, *recent)}
        """The cutoffs whose lists can be exported and explained."""
        self.spent_records = [record for record in records if record not in recent and not record.backtest]
        """The records that say nothing once their lists are gone."""
        latest = max(live or records, key=lambda record: record.at, default=None)
        self.input = newest_input or (latest.input if latest else None)
        """The one input that is kept: that of the latest live lists."""
        self.is_input_newest = bool(newest_input) or not records or records[0].input == self.input

        whole = self.read_with(name for r in (*published, *recent) for name in (r.lists, r.publication) if name)
        whole |= {name for r in (*published, *recent) if r.models for name in r.models.artifacts.values()}
        whole |= {name for r in records if r.backtest for name in (r.backtest.findings, r.backtest.conversion) if name}
        whole |= {self.input} if self.input else set()
        for record in recent:  # A repeated run finds a model by the folds that it learned from.
            if record.input == self.input and record.models and record.models.trained == record.cutoff:
                whole |= self._behind(set(record.models.artifacts.values()))
        for kind in _VERDICTS:
            whole |= {n for n, a in self.artifacts.items() if a.kind == kind and whole >= set(a.inputs.values())}
        self.whole = whole
        """The artifacts whose files are kept."""
        self.manifests = self._behind(whole | {name for r in records if r.backtest for name in r.metrics.values()})
        """The artifacts whose manifests are kept."""

    def read_with(self, names: Iterable[str]) -> set[str]:
        """These lists or publications, and what exporting or explaining them reads."""
        found: dict[str, Artifact] = {}
        for name in (names := set(names)) & self.artifacts.keys():
            with suppress(UnreadableError):
                in_use(self.artifacts[name], found)
        return names | found.keys()

    def _behind(self, names: set[str]) -> set[str]:
        found, new = set[str](), names
        while new:
            found |= new
            new = {name for own in new & self.artifacts.keys() for name in self.artifacts[own].inputs.values()} - found
        return found
