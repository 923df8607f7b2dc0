"""Reading finished lists from a home: the live ones, unless others are named."""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from altcg_core.config.systems import MAX_LIST
from altcg_core.data.catalog import Catalog
from altcg_core.data.comparisons import distance_km
from altcg_core.data.list_tables import as_table, shown_columns
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.publishing.availability import Availability
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.following import CatalogFollower
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.publication import Publication
from altcg_core.publishing.records import ListsRecord, records_of
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import available_threads, in_parallel
from altcg_core.sections import known_name
from altcg_core.store.atomic import warn_once
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists


def find_lists(
    home: Home, history: DeploymentHistory, system: str | None, cutoff: date | None, experiment: str | None
) -> ListsRecord:
    """The live lists, if they fit what is named. Otherwise those that were live at the cutoff, or the last built."""
    if not (system or cutoff or experiment):
        live = history.require_live(home)
        return live.lists[live.declaration.default_system]
    deployments = [history.live, *history.previous] if history.live and not experiment else []
    published = [record for old in deployments[: None if cutoff else 1] for record in old.lists.values()]
    built = [record for record in records_of(home) if (home.store.folder / record.lists).exists()]
    if experiment:
        known_name(experiment, {record.experiment for record in built}, "experiment")
    for records in (published, built):
        wanted = [r for r in records if experiment in (None, r.experiment) and cutoff in (None, r.cutoff)]
        if matches := [record for record in wanted if system in (None, record.system)]:
            first = matches[0]
            default = first.cutoff, first.experiment, first.declaration.default_system
            return next((r for r in matches if (r.cutoff, r.experiment, r.system) == default), first)
    held = "; ".join(sorted({f"{record.system} at {record.cutoff}" for record in (*published, *built)})[:20])
    named = " at ".join(str(part) for part in (system or "lists", cutoff) if part)
    raise AltcgError(f"{home.folder} holds no {named}. It holds {held or 'none'}. `altcg run` builds others.")


class FinishedLists:
    """One system's lists, without the listings that must not be shown now, just as the service gives them.

    Blocked listings are always left out, and so are delisted ones. A backtest that is asked for by its cutoff or name
    shows the listings as they were at its cutoff, but for those that were delisted after it was built.
    """

    def __init__(
        self,
        invocation: Invocation,
        system: str | None = None,
        cutoff: date | None = None,
        experiment: str | None = None,
        tell: Callable[[str], None] = warn_once,
    ) -> None:
        history, self._store = DeploymentHistory.of(invocation.home), invocation.home.store
        self.record = record = find_lists(invocation.home, history, system, cutoff, experiment)
        live = history.live if history.live and history.live.lists.get(record.system) else None
        self.is_live = bool(live and live.lists[record.system].lists == record.lists)
        self.artifact = self._store.get(record.lists)
        self.stored = StoredLists(self.artifact.path)
        self.catalog = Catalog.load(self.artifact.input("graph").input("catalog").path)
        self.sources: list[str] = self.artifact.result.summary["sources"]

        self._published = (
            Publication(self._store.get(live.publications[record.system])) if live and self.is_live else None
        )
        as_built = self._published.availability if self._published else Availability.unrestricted(len(self.catalog))
        is_backtest = bool(cutoff or experiment or not self.is_live) and record.cutoff < record.log_end
        now = as_built if is_backtest and not self.is_live else self._available(invocation, history, as_built, tell)
        now = now._replace(active=now.active | ~as_built.active) if is_backtest else now
        blocked = self.catalog.rows_of(sorted(invocation.blocked(history, record.system)))
        self._shown = now.without(blocked).active

    def _available(
        self, invocation: Invocation, history: DeploymentHistory, as_built: Availability, tell: Callable[[str], None]
    ) -> Availability:
        record, live = self.record, history.live
        declaration = live.declaration if live and (self.is_live or record.follows_deployment) else record.declaration
        rules = self._published.rules if self._published else Rules(**declaration.settings.get("rules", {}))
        with closing(CatalogFollower(invocation.project(), declaration)) as follower:
            try:
                follower.stamp(ask_now=True)
                return follower.current(record.lists, self.catalog, rules, as_built)
            except AltcgError as error:
                tell(f"The last good reading of the catalog decides which listings are left out. {error}")
                return follower.last_good(record.lists, as_built)[1]

    def read(self, references: np.ndarray) -> Candidates:
        """The lists of these catalog rows, which must be in rising order."""
        stored = self.stored.read(references)
        if (shown := stored.at(self._shown)).all():
            return stored
        lists = stored.where(shown)
        if not (self._published and self._published.has_order_rules):
            return lists
        is_touched = lists.lengths < stored.lengths
        touched, others = np.flatnonzero(is_touched), np.flatnonzero(~is_touched)
        both = Candidates.join(
            [self._published.with_order_rules(lists.take(touched), stored.take(touched)), lists.take(others)]
        )
        return both.take(np.argsort(np.concatenate([touched, others])))

    def tables(self, k: int | None = None) -> Iterator[pa.Table]:
        """Every list with public ids, a shard at a time."""

        def table(shard: np.ndarray) -> pa.Table:
            return as_table(self.read(shard).head(k or MAX_LIST), self.catalog, self.sources)

        with self._store.in_use():
            yield from in_parallel(table, self.stored.shards, available_threads(), "export")

    def list_of(self, listing_id: str, k: int) -> Candidates:
        row = self.catalog.rows_of([listing_id]).copy()
        if row[0] < 0:
            example = self.catalog.ids[0].as_py()
            raise AltcgError(
                f"The catalog as of {self.record.cutoff} has no listing {listing_id!r}. Its ids look like {example!r}."
            )
        if not self.stored.holds(row)[0]:
            raise AltcgError(
                f"{listing_id!r} is in the catalog, but was not among the references at {self.record.cutoff}, so it "
                "has no list. Add it to the `references` table, or unset references.sample."
            )
        return self.read(row).head(k)

    def similar(self, listing_id: str, k: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The listing itself, and its alternatives."""
        lists = self.list_of(listing_id, k)
        own, *others = self.catalog.describe(
            np.concatenate([lists.references, lists.rows]), shown_columns(self.catalog)
        ).to_pylist()
        ranked = as_table(lists, self.catalog, self.sources).select(["rank", "score", "source"])
        ranked = ranked.append_column("distance_km", pa.array(distance_km(self.catalog, lists), from_pandas=True))
        return own, [listing | place for listing, place in zip(others, ranked.to_pylist(), strict=True)]
