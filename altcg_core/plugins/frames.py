"""A fold's catalog and events as pandas tables, for plugins."""

import pandas as pd
import pyarrow as pa

from altcg_core.data.catalog import IS_REFERENCE, Catalog
from altcg_core.data.overrides import BLOCKED, PINNED
from altcg_core.data.schema import LISTINGS, EventType
from altcg_core.data.view import AsOfView

_TEXT = ("title", "description", "amenities")


def listings_frame(catalog: Catalog) -> pd.DataFrame:
    """A row for each listing, in the catalog's order."""
    names = [name for name in catalog.table.column_names if name not in (*_TEXT, IS_REFERENCE, PINNED, BLOCKED)]
    text = catalog.columns(*_TEXT).cast(pa.schema(map(LISTINGS.field, _TEXT)))
    table = pa.table([*catalog.table.select(names).columns, *text.columns], [*names, *_TEXT])
    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)


def events_frame(view: AsOfView) -> pd.DataFrame:
    """A row for each event before the cutoff, by user, session and time. Users and sessions are numbers."""
    events = view.events
    return pd.DataFrame(
        {
            "user": events.users,
            "session": events.sessions,
            "listing_id": view.catalog.ids.to_numpy(zero_copy_only=False)[events.rows],
            "timestamp": events.times.astype("datetime64[us]"),
            "event_type": pd.Categorical.from_codes(events.types, [kind.name.lower() for kind in EventType]),
            "guests": events.guests,
            "nights": events.nights,
        }
    )
