"""The OpenAPI document behind `/docs`: each route's parameters and refusals, and examples that work."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from altcg_core.publishing.publication import Publication
from altcg_core.serving import replies
from altcg_core.serving.queries import MAX_BODY_BYTES, RequestParams

Document = dict[str, Any]

LISTING_ID = {"name": "listing_id", "in": "path", "required": True, "schema": {"type": "string"}}
_REFUSALS: dict[int | str, Document] = {
    401: {"model": replies.Refusal, "description": "The service has a token, and the request lacks it."},
    404: {"model": replies.Refusal, "description": "No such listing or system is published."},
    414: {"model": replies.Refusal, "description": "The query is too long."},
    422: {"model": replies.Refusal, "description": "A value is malformed, or past its limit."},
    503: {"model": replies.Refusal, "description": "Too many slow calls are waiting, or the lists cannot be read."},
}
BODY_REFUSALS: dict[int | str, Document] = _REFUSALS | {
    400: {"model": replies.Refusal, "description": "The body cannot be decoded."},
    413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
}
_POSTED = ("latitude", "longitude", "city", "room_type", "bedrooms", "sleeps", "price")
_INVENTED = {"latitude": 48.86, "longitude": 2.35, "room_type": "entire", "sleeps": 4, "price": 180}
_FIRST = ("references", "viewed", "q", "k")


def documented(query: type[RequestParams], reply: type, more: Sequence[Document] = ()) -> Document:
    """A route's options, for one that parses its own query."""
    fields, parameters = query.model_json_schema(), []
    for name, schema in sorted(fields["properties"].items(), key=lambda own: (*_FIRST, own[0]).index(own[0])):
        about = {"description": schema.pop("description"), "required": name in fields.get("required", ())}
        schema |= schema.pop("anyOf", [{}])[0]  # A parameter is left out, never null.
        schema = {key: value for key, value in schema.items() if value is not None and value != []}
        parameters.append({"name": name, "in": "query", **about, "schema": schema})
    return {"response_model": reply, "responses": _REFUSALS, "openapi_extra": {"parameters": [*more, *parameters]}}


def with_examples(document: Document, published: Publication | None, needs_token: bool) -> Document:
    """The examples name live listings, unless a token guards those: the document is open to all."""
    document, ids, listing = deepcopy(document), ["LISTING_ID", "ANOTHER_ID"], _INVENTED
    if needs_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    elif published:
        row = int(np.diff(published.listings.offsets[:10_000]).argmax())
        ids = published.ids.ids_of([row, *published.lists.read(np.array([row])).rows[:1]])
        table = published.catalog.table
        stated = table.select([name for name in _POSTED if name in table.column_names]).slice(row, 1).to_pylist()[0]
        listing = {n: round(v, 3) if isinstance(v, float) else v for n, v in stated.items() if v is not None}
    paths = document["paths"]
    for path, name, example in (
        ("/listings/{listing_id}/alternatives", "listing_id", ids[0]),
        ("/alternatives", "viewed", ids),
        ("/alternatives/batch", "references", ids),
    ):
        next(own for own in paths[path]["get"]["parameters"] if own["name"] == name)["example"] = example
    paths["/alternatives"]["post"]["requestBody"]["content"]["application/json"]["example"] = listing
    return document
