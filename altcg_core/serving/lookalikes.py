"""Lists from metadata alone, by the pipeline's own reader, rules and `lookalike` source.

They answer for a listing that is not published yet, and refill a list that live filters have drained.
"""

import tempfile
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from altcg_core.components import FoldContext
from altcg_core.data.catalog import PLACE_LEVELS, Catalog, row_order
from altcg_core.data.events import Events
from altcg_core.data.reading import InputSettings, read_input
from altcg_core.data.reading.columns import COLUMNS
from altcg_core.data.view import AsOfView
from altcg_core.data.windows import Window
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import chord
from altcg_core.publishing.publication import plain_rows
from altcg_core.rules.fit import FIT_COLUMNS, misfits
from altcg_core.serving.answers import Choice, ServedSystem, one_list
from altcg_core.serving.queries import Filters
from altcg_core.sources.lookalike import NEARBY, Lookalike

_MOST_CONSIDERED = 4 * NEARBY  # The source looks at the nearest that pass the rules, so some may fail them.
_MOST_SIFTED = 50 * NEARBY  # In a city of flats, the nearest villas lie beyond many that do not fit.
_READING_HABITS = {"date_order", "decimal_mark", "rating_scale", "amenity_separator"}
_NO_EVENTS = Events(*(np.empty(0, kind) for kind in ("i4", "i4", "i4", "i8", "i1", "f4", "f4")))


def read_listing(listing: BaseModel, settings: InputSettings) -> pa.Table:
    """One row in the stored schema. A bad value gets the message that it would get in a file."""
    named = listing.model_copy(update={"listing_id": "new listing"} if vars(listing)["listing_id"] is None else {})
    habits = InputSettings(layout="altcg", **settings.model_dump(include=_READING_HABITS))
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch) / "listings.jsonl", Path(scratch) / "read"
        file.write_text(named.model_dump_json(include=set(COLUMNS["listings"]), exclude_none=True), "utf-8")
        out.mkdir()
        try:
            read_input(file.parent, habits, out, threads=1)
        except AltcgError as error:
            raise AltcgError(str(error).replace(str(file), "The listing")) from None
        return pq.read_table(out / "listings.parquet").drop_columns(["description", "snapshot_date"])


def for_new_listing(live: ServedSystem, listing: pa.Table, filters: Filters) -> Choice:
    """If its id is published already, it is taken for an edit of that listing."""
    own = live.publication.ids.row_of(listing["listing_id"][0].as_py())
    lists = _lookalikes(live, listing, filters, np.array([own]))
    return _choice(live, lists, None, filters.k)._replace(reference=-1)


def refilled(live: ServedSystem, choice: Choice, filters: Filters) -> Choice:
    """Look-alikes come after the stored listings, and score below them."""
    listing = plain_rows(live.publication.catalog, np.array([choice.reference]))
    more = _lookalikes(live, listing, filters, np.append(choice.rows, choice.reference))
    below = more.scores - 1 + (choice.scores[-1] if len(choice.scores) else 1)
    columns = zip((choice.rows, choice.scores, choice.tags), (more.rows, below, more.tags), strict=True)
    lists = one_list(choice.reference, *map(np.concatenate, columns))
    return _choice(live, lists, live.stored(choice.reference), filters.k)._replace(order=choice.order)


def _choice(live: ServedSystem, lists: Candidates, stored: Candidates | None, k: int) -> Choice:
    best = live.publication.with_order_rules(lists, stored).head(k)
    return Choice(int(best.references[0]), best.rows, best.scores, best.tags, "lookalike", False)


def _lookalikes(live: ServedSystem, listing: pa.Table, filters: Filters, without: np.ndarray) -> Candidates:
    """The source runs on a small catalog of the listing and its surroundings. Its tag follows the system's sources."""
    published = live.publication
    around = _surroundings(published.catalog, Catalog(listing), published.rules.radius_km)
    around = around[~np.isin(around, without)]
    around = _fitting_first(published.catalog, listing, around[live.passing(around, filters, _MOST_SIFTED)])[
        :_MOST_CONSIDERED
    ]
    table = pa.concat_tables([plain_rows(published.catalog, around), listing], promote_options="permissive")
    order = row_order(table).to_numpy()
    catalog, reference = Catalog(table.take(order)), np.flatnonzero(order == len(around)).astype(np.int32)
    rule_filter = published.rules.filter_for(catalog)._replace(any_located=bool(published.catalog.located.any()))
    now = datetime.fromisoformat(published.cutoff)
    lists = Lookalike(FoldContext(AsOfView(Window(now, now, now), catalog, _NO_EVENTS))).retrieve(
        reference, rule_filter, NEARBY
    )
    return replace(lists, rows=around[order[lists.rows]], tags=np.full_like(lists.tags, len(published.sources)))


def _fitting_first(catalog: Catalog, listing: pa.Table, rows: np.ndarray) -> np.ndarray:
    if len(rows) <= _MOST_CONSIDERED:
        return rows
    stated = [name for name in FIT_COLUMNS if name in catalog.table.column_names]
    both = pa.concat_tables(
        [catalog.table.select(stated).take(rows), listing.select(stated)], promote_options="permissive"
    )
    pairs = one_list(len(rows), np.arange(len(rows), dtype=np.int32), np.zeros(len(rows), np.float32))
    return rows[np.argsort(misfits(Catalog(both), pairs), kind="stable")]


def _surroundings(catalog: Catalog, listing: Catalog, radius_km: float) -> np.ndarray:
    """Rows that the distance rule might admit, likeliest first: by distance, and then by the finest shared place."""
    near, unplaced = np.empty(0, np.int64), np.arange(len(catalog))
    if listing.located[0] and catalog.located.any():
        closeness = catalog.points @ listing.points[0]
        near = np.flatnonzero(closeness >= 1 - chord(radius_km) ** 2 / 2 - 1e-12)
        near, unplaced = near[np.argsort(-closeness[near], kind="stable")], np.flatnonzero(~catalog.located)
    shared = np.zeros(len(unplaced), np.int8)
    for name in ("market", *PLACE_LEVELS):
        if (own := listing.table[name][0]).is_valid:
            same = pc.equal(pc.utf8_lower(catalog.table[name].take(unplaced)), pc.utf8_lower(own))
            shared = shared * 2 + same.fill_null(False).to_numpy()
        else:
            shared *= 2
    return np.append(near, unplaced[np.argsort(-shared, kind="stable")]).astype(np.int32)
