"""Why each listing of a reply is there, worked out from the publication when it is asked for."""

from typing import Any

import numpy as np
import pyarrow as pa

from altcg_core.data.catalog import Catalog
from altcg_core.publishing.publication import plain_rows
from altcg_core.ranking.audiences import Behaviour
from altcg_core.ranking.reasons import Reasons
from altcg_core.serving.answers import Choice, ServedSystem, one_list


def explanations(live: ServedSystem, listing: pa.Table, choice: Choice) -> list[dict[str, Any]]:
    """A `replies.Why` for each listing of the choice. `listing` is the row of its reference, published or not."""
    if not len(choice.rows):
        return []
    published, is_new = live.publication, choice.reference < 0
    stored = one_list(-1, choice.rows[:0], choice.scores[:0]) if is_new else live.stored(choice.reference)
    # A fact is weighed against the rest of the stored list.
    rows = np.append(stored.rows, choice.rows[~np.isin(choice.rows, stored.rows)])
    places = {row: place for place, row in enumerate(rows.tolist())}
    shown = np.array([places[row] for row in choice.rows.tolist()])
    if is_new:
        nobody = np.zeros(len(rows), np.int64)
        behaviour = Behaviour(nobody, nobody, nobody, nobody, days=0, events_are_reviews=False)
    else:
        behaviour = published.audiences.behaviour(choice.reference, rows)
    catalog = Catalog(pa.concat_tables([plain_rows(published.catalog, rows), listing], promote_options="permissive"))
    pool = one_list(len(rows), np.arange(len(rows), dtype=np.int32), np.zeros(len(rows), np.float32))

    def why(place: int, reasons: list[str]) -> dict[str, Any]:
        if place >= len(stored.rows):
            return {"reasons": reasons, "sources": {}, "stored_rank": None}
        rank = int(np.count_nonzero(stored.tags[: place + 1] == stored.tags[place]))
        return {"reasons": reasons, "sources": {published.sources[stored.tags[place]]: rank}, "stored_rank": place + 1}

    return list(map(why, shown.tolist(), Reasons(catalog).of(pool, shown, behaviour)))
