"""The service's replies, apart from HTTP, so that a notebook gets the same ones."""

from datetime import date, timedelta
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from altcg_core.data.catalog import Catalog
from altcg_core.data.list_tables import SHOWN
from altcg_core.lists.geo import km_between
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.publication import Publication, plain_rows
from altcg_core.serving import lookalikes, notes
from altcg_core.serving.answers import Choice, ServedSystem
from altcg_core.serving.explanations import explanations
from altcg_core.serving.finder import matching_rows
from altcg_core.serving.posted import read_listing
from altcg_core.serving.queries import Batch, Filters, NewListing, Query, Search
from altcg_core.serving.sessions import for_session, history_of
from altcg_core.serving.watcher import Watcher
from altcg_core.sources.lookalike import Lookalike

Reply = dict[str, Any]
Asked = TypeVar("Asked", bound=Query)

_DETAILS = [*SHOWN, "latitude", "longitude"]
_NO_CHOICE = Choice(-1, np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.uint8), "stored", False)


class Service:
    """Everything that the service can answer. Each reply comes from the one `ServedSystem` that it is handed."""

    def __init__(self, invocation: Invocation, opens: bool = True, warms_all: bool = False) -> None:
        """Unless it `opens` the live lists now, its watcher does. `warms_all` readies more than plain lookups."""
        self.invocation, self._warms_all = invocation, warms_all
        self.watcher = Watcher(invocation, self._warm_up)
        if opens:
            self.watcher.open()

    def lookup(self, live: ServedSystem, listing_id: str, query: Query) -> Reply | None:
        """The reply of `alternatives` if it takes only microseconds, and otherwise None."""
        if query.details or query.explain or live.reranks(query):
            return None
        choice = live.choose(listing_id, query)
        return None if choice.is_drained else _noted(plain_reply(live.publication, choice), _heeded(live, query)[1])

    def alternatives(self, live: ServedSystem, listing_id: str, query: Query) -> Reply:
        query, said = _heeded(live, query)
        return _noted(self.finish(live, live.choose(listing_id, query), query), said)

    def finish(self, live: ServedSystem, choice: Choice, query: Query) -> Reply:
        """The reply for a choice, with its slower parts: a refill, details and reasons."""
        return _reply(live, lookalikes.refilled(live, choice, query) if choice.is_drained else choice, query)

    def for_session(self, live: ServedSystem, query: Query) -> Reply:
        said = notes.notes_on(live, query)
        if query.user_id and not len(history_of(live.publication, query.user_id)):
            said |= notes.unknown_user(live)
        if not (choice := for_session(live, query)):
            return _noted(plain_reply(live.publication, _NO_CHOICE), said)
        (reference,) = live.publication.ids.ids_of([choice.reference])
        return _noted(_reply(live, choice, query) | {"reference_id": reference}, said)

    def for_many(self, live: ServedSystem, batch: Batch) -> Reply:
        ids, (batch, said) = live.publication.ids, _heeded(live, batch)
        known = {name: ids.row_of(name) >= 0 for name in ids.split(batch.references)}
        lists = [
            _noted(self.finish(live, live.choose(name, batch), batch) | {"reference_id": name}, said)
            for name in filter(known.get, known)
        ]
        return {"lists": lists, "unknown": [name for name in known if not known[name]]}

    def for_new_listing(self, live: ServedSystem, listing: BaseModel, filters: Filters) -> Reply:
        own = live.publication.catalog.own_columns
        row = lookalikes.placed(live.publication, read_listing(listing, live.input, own))
        choice, said = lookalikes.for_new_listing(live, row, filters), notes.notes_on(live, filters)
        if not len(choice.rows):
            nothing_passes = "No listing nearby passes the rules and the filters."
            said["empty"] = lookalikes.why_nothing_is_near(live.publication, row) or nothing_passes
        return _noted(
            _reply(live, choice, filters, row)
            | {"ignored": [name for name in listing.model_extra or () if name not in own]},
            said,
        )

    def search(self, live: ServedSystem, search: Search) -> Reply:
        rows, table = matching_rows(live.publication, search.q), live.publication.catalog.table
        page = rows[search.offset : search.offset + search.k]
        return {"listings": table.select(_DETAILS).take(page).to_pylist(), "total": len(rows)}

    def _warm_up(self, live: ServedSystem) -> None:
        """Kernels and indexes load on first use, and no traveller should wait for that."""
        published, day = live.publication, date.fromisoformat(live.publication.cutoff)
        row = int((published.listings.offsets[1:] > 0).argmax())
        (example,), stored = published.ids.ids_of([row]), live.stored(row)
        live.choose(example, Query(user_id="anyone", exclude=(example,), rerank=self._warms_all))
        published.with_order_rules(stored, stored)
        if self._warms_all:
            query = Query(viewed=(example,), check_in=day, check_out=day + timedelta(1), details=True, explain=True)
            listing = plain_rows(published.catalog, np.array([row]))
            self.for_session(live, query)
            _reply(live, lookalikes.for_new_listing(live, listing, Filters()), query, listing)
            read_listing(NewListing(city="Anywhere", amenities=["Pool"]), live.input)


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


def _heeded(live: ServedSystem, query: Asked) -> tuple[Asked, dict[str, str]]:
    """The query without a user who is not known, and the notes on what cannot be taken into account."""
    said = notes.notes_on(live, query)
    if query.rerank and (query.user_id or query.viewed) and not live.reranks(query):
        return query, said | notes.not_personalised(live)
    if query.rerank and query.user_id and not len(history_of(live.publication, query.user_id)):
        return query.model_copy(update={"user_id": None}), said | notes.unknown_user(live)
    return query, said


def _noted(reply: Reply, said: dict[str, str]) -> Reply:
    return reply | {"notes": said} if said else reply


def _reply(live: ServedSystem, choice: Choice, filters: Filters, listing: pa.Table | None = None) -> Reply:
    """`listing` is the row of a reference that is not published."""
    published, reply = live.publication, plain_reply(live.publication, choice)
    if listing is None and (filters.details or filters.explain):
        listing = plain_rows(published.catalog, np.array([choice.reference]))
    if filters.details:
        _add_details(reply, published, choice, listing)
    if filters.explain:
        for alternative, why in zip(reply["alternatives"], explanations(live, listing, choice), strict=True):
            alternative["why"] = why
    return reply


def _add_details(reply: Reply, published: Publication, choice: Choice, listing: pa.Table) -> None:
    names = [*_DETAILS, *published.catalog.own_columns]
    table = pa.concat_tables([listing.select(names), published.catalog.table.select(names).take(choice.rows)])
    everyone = np.arange(len(table), dtype=np.int32)
    km = pa.array(km_between(Catalog(table).points, np.zeros_like(everyone), everyone), from_pandas=True)
    reply["listing"], *others = table.append_column("distance_km", km).to_pylist()
    for alternative, details in zip(reply["alternatives"], others, strict=True):
        alternative |= details
