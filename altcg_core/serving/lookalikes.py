"""Lists from metadata alone, by the pipeline's own rules and `lookalike` source.

They answer for a listing that is not published yet, and refill a list that live filters have drained.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from altcg_core.components import FoldContext
from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events
from altcg_core.data.overrides import BLOCKED
from altcg_core.data.view import AsOfView
from altcg_core.data.windows import Window
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.publishing.publication import Publication, plain_rows
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.fit import misfits
from altcg_core.rules.hard import admitted
from altcg_core.serving.answers import Choice, ServedSystem, one_list
from altcg_core.serving.excerpt import Excerpt
from altcg_core.serving.queries import Filters
from altcg_core.serving.surroundings import PLACE_COLUMNS, Surroundings
from altcg_core.sources.base import Source
from altcg_core.sources.lookalike import NEARBY, Lookalike

# The source looks at the nearest that pass the rules, so some may fail them.
_FIRST_CONSIDERED, _MOST_CONSIDERED = NEARBY * 5 // 4, 4 * NEARBY
_MOST_SIFTED = 50 * NEARBY  # In a city of flats, the nearest villas lie beyond many that do not fit.
_NO_EVENTS = Events(*(np.empty(0, kind) for kind in ("i4", "i4", "i4", "i8", "i1", "f4", "f4")))
_INDEXES: WeakKeyDictionary[Publication, Surroundings] = WeakKeyDictionary()


def placed(published: Publication, listing: pa.Table) -> pa.Table:
    """A new listing without coordinates gets the larger areas that the catalog has its place in."""
    if listing["latitude"][0].is_valid:
        return listing
    index = _index_of(published)
    names = index.completed(listing.select(PLACE_COLUMNS).to_pylist()[0])
    if index.has_positions and not (names["market"] or names["city"] or names["neighborhood"]):
        raise AltcgError("Say where the listing is: give latitude and longitude, or a city, neighborhood or market.")
    for name, text in names.items():
        listing = listing.set_column(listing.schema.get_field_index(name), name, pa.array([text], pa.string()))
    return listing


def for_new_listing(live: ServedSystem, listing: pa.Table, filters: Filters) -> Choice:
    """If its id is published already, it is taken for an edit of that listing."""
    own = live.publication.ids.row_of(listing["listing_id"][0].as_py())
    if own >= 0 and BLOCKED in (known := live.publication.catalog.table).column_names:
        listing = listing.append_column(BLOCKED, known[BLOCKED][own : own + 1])
    best = live.publication.with_order_rules(_lookalikes(live, listing, filters, np.array([own])), None).head(filters.k)
    return Choice(-1, best.rows, best.scores, best.tags, "lookalike", False)


def why_nothing_is_near(published: Publication, listing: pa.Table) -> str | None:
    """The reason, if it is the place of a new listing that leaves it with no alternatives."""
    index, own, radius = _index_of(published), Catalog(listing), published.rules.radius_km
    if not index.has_positions:
        return None
    if own.located[0]:
        row, km = index.closest(own.points[0])
        city = published.catalog.table["city"][row].as_py()
        nearest = f"The nearest is {km:,.0f} km away{f', in {city}' if city else ''}."
        return f"No published listing lies within {radius:g} km of this one. {nearest}" if km > radius else None
    names = listing.select(PLACE_COLUMNS).to_pylist()[0]
    if index.has_place(names):
        return None
    named = ", ".join(text[:60] for text in names.values() if text)
    return f"No published listing is in {named}. Spell the place as the catalog does, or give coordinates."


def refilled(live: ServedSystem, choice: Choice, filters: Filters) -> Choice:
    """The choice, and then look-alikes of its reference."""
    listing = plain_rows(live.publication.catalog, np.array([choice.reference]))
    more = _lookalikes(live, listing, filters, np.append(choice.rows, choice.reference))
    return extended(live, choice, more.rows, more.tags, filters.k)


def extended(live: ServedSystem, choice: Choice, rows: np.ndarray, tags: np.ndarray, k: int) -> Choice:
    """The choice, with these listings after its own and scoring below them."""
    below = (choice.scores[-1] if len(choice.scores) else 1) - np.linspace(0, 1, len(rows) + 1, dtype=np.float32)[1:]
    columns = zip((choice.rows, choice.scores, choice.tags), (rows, below, tags), strict=True)
    lists = one_list(choice.reference, *map(np.concatenate, columns))
    best = live.publication.with_order_rules(lists, live.stored(choice.reference)).head(k)
    return choice._replace(rows=best.rows, scores=best.scores, tags=best.tags)


def _lookalikes(live: ServedSystem, listing: pa.Table, filters: Filters, without: np.ndarray) -> Candidates:
    """The listing's look-alikes. Their tag follows those of the system's sources."""
    published = live.publication
    for most in (min(_FIRST_CONSIDERED, _MOST_CONSIDERED), _MOST_CONSIDERED):
        for around in _surroundings(published, listing):
            around = around[~np.isin(around, without)]
            around = around[live.passing(around, filters, _MOST_SIFTED)]
            unfit = _misfits(published.catalog, listing, around)
            if (~unfit).sum() >= most or len(around) == _MOST_SIFTED:
                break
        # Misfits are considered only where too few fit.
        places = np.where(unfit, np.arange(len(around)) + most * ((~unfit).sum() >= most), np.cumsum(~unfit) - 1)
        lists = _retrieved(published, listing, around[places < most])
        if len(lists.rows) == NEARBY or len(around) < most:
            break
    return replace(lists, tags=np.full_like(lists.tags, len(published.sources)))


def _retrieved(published: Publication, listing: pa.Table, around: np.ndarray) -> Candidates:
    """The source runs on a small catalog of these rows, which come nearest first, and the listing."""
    rows = np.sort(around)
    catalog = Excerpt(published.catalog, rows, listing)
    rule_filter = published.rules.filter_for(catalog)._replace(any_located=_index_of(published).has_positions)
    now = datetime.fromisoformat(published.cutoff)
    context = FoldContext(AsOfView(Window(now, now, now), catalog, _NO_EVENTS, known_costs=published.own_costs))
    nearby = one_list(len(rows), np.searchsorted(rows, around).astype(np.int32), np.zeros(len(rows), np.float32))
    lists = Lookalike(context, _Nearby(context, nearby)).retrieve(nearby.references, rule_filter, NEARBY)
    return replace(lists, rows=rows[lists.rows])


class _Nearby(Source):
    """Stands in for the source `nearest`, for one listing whose neighbours are known."""

    def __init__(self, context: FoldContext, nearby: Candidates) -> None:
        super().__init__(context)
        self._nearby = nearby

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        return admitted(self._nearby, rule_filter).head(k)


def _misfits(catalog: Catalog, listing: pa.Table, rows: np.ndarray) -> np.ndarray:
    pairs = one_list(len(rows), np.arange(len(rows), dtype=np.int32), np.zeros(len(rows), np.float32))
    return misfits(Excerpt(catalog, rows, listing), pairs)


def _surroundings(published: Publication, listing: pa.Table) -> Iterator[np.ndarray]:
    """Ever more rows that the distance rule might admit: by distance, and then by the finest shared place."""
    index, own, names = _index_of(published), Catalog(listing), listing.select(PLACE_COLUMNS).to_pylist()[0]
    if own.located[0] and index.has_positions:
        for near in index.nearest(own.points[0], published.rules.radius_km):
            yield near
        if len(strays := index.in_places_like(names, _MOST_SIFTED, unlocated=True)):
            yield np.append(near, strays)
    else:
        for most in (2 * _MOST_CONSIDERED, 4 * _MOST_SIFTED):
            yield index.in_places_like(names, most)


def _index_of(published: Publication) -> Surroundings:
    if published not in _INDEXES:
        _INDEXES[published] = Surroundings(published.catalog)
    return _INDEXES[published]
