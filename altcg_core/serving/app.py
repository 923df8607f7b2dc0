"""The HTTP routes."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qs

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import ValidationError
from pydantic_core import to_json

from altcg_core.errors import AltcgError
from altcg_core.serving import replies
from altcg_core.serving.answers import NotFoundError, UnavailableError
from altcg_core.serving.guard import Guard
from altcg_core.serving.pages import add_pages
from altcg_core.serving.queries import MAX_BODY_BYTES, Filters, NewListing, Query, RequestParams, Search
from altcg_core.serving.service import Reply, Service, plain_reply

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_LISTS = ("viewed", "exclude")
_STATUSES: dict[type, int] = {NotFoundError: 404, UnavailableError: 503}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"model": replies.Refusal, "description": "The service has a token, and the request lacks it."},
    404: {"model": replies.Refusal, "description": "No such listing or system is published."},
    414: {"model": replies.Refusal, "description": "The query is too long."},
    422: {"model": replies.Refusal, "description": "A value is malformed, or past its limit."},
    503: {"model": replies.Refusal, "description": "The system's publication is damaged."},
}
_BODY_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": replies.Refusal, "description": "The body cannot be decoded."},
    413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
}


def create_app(service: Service, token: str | None = None, hosts: Sequence[str] = LOOPBACK_NAMES) -> FastAPI:
    """With no token it answers only under these host names, so that no web page can reach it by renaming one."""

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        with service.watcher.watching():
            yield

    app = FastAPI(
        title="altcg",
        description="Alternatives to a listing. Where the service has a token, send `Authorization: Bearer TOKEN`.",
        version=version("altcg"),
        lifespan=lifespan,
        docs_url=None,  # Those pages load scripts from other sites.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # Spans hold queries.
        exception_handlers=dict.fromkeys((AltcgError, RequestValidationError), _refuse),
    )
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Freshness(service))
    lists = Counter("altcg_lists", "Lists answered, by what ordered them.", ["order"], registry=registry)
    answered = {order: lists.labels(order) for order in ("stored", "reranker", "lookalike")}
    app.add_middleware(Guard, token=token, registry=registry)
    if not token:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    listing_id = {"name": "listing_id", "in": "path", "required": True, "schema": {"type": "string"}}

    @app.get("/listings/{listing_id:path}/alternatives", **_documented(Query, replies.Alternatives, [listing_id]))
    async def alternatives(request: Request) -> Response:
        """A published listing's alternatives. With a user, viewed listings or dates, the re-ranker orders them."""
        query: Query = _parse(Query, request.scope["query_string"])
        live = service.watcher.of(query.system)
        choice = live.choose(request.path_params["listing_id"], query)
        answered[choice.order].inc()
        if choice.is_drained or query.details or query.explain:
            return _json(await run_in_threadpool(service.finish, live, choice, query))
        return _json(plain_reply(live.publication, choice))

    posting: dict[str, Any] = _documented(Filters, replies.Alternatives) | {"responses": _REFUSALS | _BODY_REFUSALS}

    @app.post("/alternatives", max_body_size=MAX_BODY_BYTES, **posting)
    def new_listing(listing: NewListing, request: Request) -> Response:  # type: ignore[valid-type]
        """Alternatives to a listing that is not published yet, from its metadata alone."""
        reply = service.for_new_listing(listing, _parse(Filters, request.scope["query_string"]))
        answered["lookalike"].inc()
        return _json(reply)

    @app.get("/listings", **_documented(Search, replies.SearchResults))
    def search(request: Request) -> Response:
        """Find published listings."""
        return _json(service.search(_parse(Search, request.scope["query_string"])))

    @app.get("/health", response_model=replies.Health)
    async def health() -> Reply:
        """What is being served. It needs no token."""
        return service.health()

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        """Request times, counts and freshness, for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    add_pages(app)
    return app


@lru_cache(maxsize=256)  # A carousel sends the same few queries for every listing.
def _parse(kind: type[RequestParams], query: bytes) -> Any:
    """One pydantic call, since FastAPI's checks take longer than the lookup. An empty parameter counts as absent."""
    given = parse_qs(query.decode(errors="replace"))
    try:
        return kind.model_validate({name: values if name in _LISTS else values[-1] for name, values in given.items()})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _documented(query: type[RequestParams], reply: type, more: Sequence[Reply] = ()) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in query.model_json_schema()["properties"].items()
    ]
    return {"response_model": reply, "responses": _REFUSALS, "openapi_extra": {"parameters": [*more, *parameters]}}


def _json(reply: Reply) -> Response:
    return Response(to_json(reply, inf_nan_mode="null"), media_type="application/json")


async def _refuse(_request: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        name = next((part for part in fault["loc"] if part != "body" and isinstance(part, str)), None)
        detail = (f"`{name[:100]}`: " if name else "") + fault["msg"].removeprefix("Value error, ") + "."
    return Response(json.dumps({"detail": detail}), _STATUSES.get(type(error), 422), media_type="application/json")


class _Freshness(Collector):
    def __init__(self, service: Service) -> None:
        self._watcher = service.watcher

    def collect(self) -> Iterator[GaugeMetricFamily]:
        ages = GaugeMetricFamily("altcg_cutoff_age_seconds", "Time since each live cutoff.", labels=["system"])
        for system, live in self._watcher.live.items():
            ages.add_metric([system], datetime.now(UTC).timestamp() - live.publication.midnight / 1e6)
        yield ages
        about = "Systems whose newest publication or files could not be read."
        yield GaugeMetricFamily("altcg_refresh_problems", about, len(self._watcher.problems))
