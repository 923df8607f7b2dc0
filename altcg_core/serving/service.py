"""The service's replies, apart from HTTP, so that a notebook gets the same ones."""

from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from altcg_core.data.catalog import Catalog
from altcg_core.data.list_tables import SHOWN
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import km_between
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.publication import Publication, plain_rows
from altcg_core.serving.answers import Choice, ServedSystem, one_list
from altcg_core.serving.lookalikes import for_new_listing, read_listing, refilled
from altcg_core.serving.queries import Filters, Query, Search
from altcg_core.serving.watcher import Watcher
from altcg_core.sources.lookalike import Lookalike
from altcg_core.stages.explain import Explainer, Explanation
from altcg_core.store.artifacts import UnreadableError

Reply = dict[str, Any]

_DETAILS = [*SHOWN, "latitude", "longitude"]
_SEARCHED, _SEARCH_ROWS = ("title", "neighborhood", "city", "listing_id"), 50_000
_REFILL = Explanation({}, ["filters used up the stored list, and it is a look-alike nearby"], {})
_UNEXPLAINED = Explanation({}, ["the data that would explain it has been pruned, or is damaged"], {})


class Service:
    """Everything that the service can answer."""

    def __init__(self, invocation: Invocation) -> None:
        self.watcher, self._project = Watcher(invocation), invocation.project()
        self._explainers: WeakKeyDictionary[Publication, Explainer] = WeakKeyDictionary()
        self._explaining = Lock()

    def finish(self, live: ServedSystem, choice: Choice, query: Query) -> Reply:
        """The reply with its slower parts: a refill, details and reasons."""
        choice, published = refilled(live, choice, query) if choice.is_drained else choice, live.publication
        reply = plain_reply(published, choice)
        if query.details:
            _add_details(reply, published, choice, plain_rows(published.catalog, np.array([choice.reference])))
        if query.explain:
            for alternative, why in zip(reply["alternatives"], self._reasons(published, choice), strict=True):
                alternative["why"] = why
        return reply

    def for_new_listing(self, listing: BaseModel, filters: Filters) -> Reply:
        live = self.watcher.of(filters.system)
        row = read_listing(listing, live.input)
        choice = for_new_listing(live, row, filters)
        reply = plain_reply(live.publication, choice) | {"ignored": list(listing.model_extra or ())}
        if filters.details:
            _add_details(reply, live.publication, choice, row)
        return reply

    def search(self, search: Search) -> Reply:
        """An exact id comes first. With no text, listings from across the catalog."""
        published, text = self.watcher.of(search.system).publication, search.q.strip()
        table = published.catalog.table
        rows = [published.ids.row_of(text)] if text else np.linspace(0, len(table) - 1, search.k, dtype=int).tolist()
        for start in range(0, len(table), _SEARCH_ROWS):
            if len(rows) >= search.k + bool(text):
                break
            part = table.slice(start, _SEARCH_ROWS)
            matches = [pc.match_substring(part[name], text, ignore_case=True).fill_null(False) for name in _SEARCHED]
            rows += (start + np.flatnonzero(np.any(matches, axis=0))[: search.k]).tolist()
        found = np.array([row for row in dict.fromkeys(rows) if row >= 0][: search.k], np.int64)
        return {"listings": table.select(_DETAILS).take(found).to_pylist()}

    def health(self) -> Reply:
        publications = {system: live.publication for system, live in self.watcher.live.items()}
        systems = {
            system: {"publication": p.name, "cutoff": p.cutoff, "listings": len(p.catalog), "reranks": bool(p.network)}
            for system, p in publications.items()
        }
        status = "stale" if self.watcher.problems else "ok"
        return {"status": status, "default_system": self.watcher.default, "systems": systems}

    def _reasons(self, published: Publication, choice: Choice) -> list[Reply]:
        start, stop = published.listings.offsets[choice.reference : choice.reference + 2]
        ranks = {row: rank for rank, row in enumerate(published.pairs.rows[start:stop].tolist(), 1)}
        stored = np.isin(choice.rows, list(ranks))
        reasons = iter(self._explain(published, one_list(choice.reference, choice.rows[stored], choice.scores[stored])))
        return [
            vars(next(reasons) if row in ranks else _REFILL) | {"stored_rank": ranks.get(row)}
            for row in choice.rows.tolist()
        ]

    def _explain(self, published: Publication, shown: Candidates) -> list[Explanation]:
        if not len(shown.rows):  # It may be no reference, and then it has no pool.
            return []
        with self._explaining:
            try:
                if published not in self._explainers:
                    self._explainers[published] = Explainer(self._project, published.artifact.input("lists"))
                return self._explainers[published].explain(shown)
            except UnreadableError:
                return [_UNEXPLAINED] * len(shown.rows)


def plain_reply(published: Publication, choice: Choice) -> Reply:
    """The reply with ids, scores and sources alone."""
    sources = [*published.sources, Lookalike.name]
    columns = zip(published.ids.ids_of(choice.rows.tolist()), choice.scores.tolist(), choice.tags.tolist(), strict=True)
    return {
        "alternatives": [{"listing_id": name, "score": score, "source": sources[tag]} for name, score, tag in columns],
        "system": published.system,
        "publication": published.name,
        "cutoff": published.cutoff,
        "order": choice.order,
    }


def _add_details(reply: Reply, published: Publication, choice: Choice, listing: pa.Table) -> None:
    table = pa.concat_tables([listing.select(_DETAILS), published.catalog.table.select(_DETAILS).take(choice.rows)])
    everyone = np.arange(len(table), dtype=np.int32)
    km = pa.array(km_between(Catalog(table).points, np.zeros_like(everyone), everyone), from_pandas=True)
    reply["listing"], *others = table.append_column("distance_km", km).to_pylist()
    for alternative, details in zip(reply["alternatives"], others, strict=True):
        alternative |= details
