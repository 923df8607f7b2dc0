"""Alternatives for a traveller who is on no listing's page: to the homes that they viewed, or last looked at."""

import numpy as np

from altcg_core.data.overrides import blocked_by
from altcg_core.publishing.publication import Publication
from altcg_core.reranking.keys import key_of
from altcg_core.serving.answers import Choice, ServedSystem
from altcg_core.serving.lookalikes import extended, refilled
from altcg_core.serving.queries import Query

_MOST_SEEN, _MOST_EVENTS = 12, 200


def history_of(published: Publication, user_id: str) -> np.ndarray:
    """The listings of a user's events up to the cutoff, oldest first. Empty for a user who is not known."""
    journeys = published.journeys
    (traveller,) = journeys.find(np.array([key_of(user_id.encode(errors="replace"))]))
    return journeys.rows[slice(*journeys.offsets[traveller : traveller + 2]) if traveller >= 0 else slice(0)]


def for_session(live: ServedSystem, query: Query) -> Choice | None:
    """The list, without what was seen or is blocked beside that. None if no published listing was seen.

    The latest listing that has a list is the reference. A re-ranker pools its list with those of the listings
    just before. Where that runs out, the lists of earlier ones follow.
    """
    published = live.publication
    seen = published.ids.rows_of(query.viewed)
    if not len(seen) and query.user_id:
        seen = history_of(published, query.user_id)[-_MOST_EVENTS:]
    if not len(seen):
        return None
    latest, offsets = list(dict.fromkeys(seen[::-1].tolist())), published.listings.offsets
    latest = latest if query.viewed else latest[:_MOST_SEEN]
    left_out = (*published.ids.ids_of(latest), *blocked_by(published.catalog, latest[:_MOST_SEEN]))
    query = query.model_copy(update={"exclude": (*query.exclude, *left_out)})
    reference, *earlier = [row for row in latest if offsets[row + 1] > offsets[row]][:_MOST_SEEN] or latest[:1]
    if published.reranker and query.rerank:
        choice = live.choose_among(published.reranker, np.array([reference, *earlier], np.int32), query)
    else:
        choice = live.choose(published.ids.ids_of([reference])[0], query)
    for stored in map(live.stored, earlier):
        if len(choice.rows) >= query.k:
            break
        places = live.passing(stored.rows, query, len(stored.rows))
        places = places[~np.isin(stored.rows[places], choice.rows)]
        choice = extended(live, choice, stored.rows[places], stored.tags[places], query.k)
    return refilled(live, choice, query) if len(choice.rows) < query.k else choice
