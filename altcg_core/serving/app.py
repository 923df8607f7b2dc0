"""The HTTP routes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib.metadata import version
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from altcg_core.errors import AltcgError
from altcg_core.serving import replies
from altcg_core.serving.answers import NotFoundError, UnavailableError
from altcg_core.serving.calls import Route
from altcg_core.serving.guard import Guard, is_allowed
from altcg_core.serving.pages import add_explorer
from altcg_core.serving.queries import MAX_BODY_BYTES, Batch, Filters, NewListing, Query, RequestParams, Search, Session
from altcg_core.serving.reference import BODY_REFUSALS, LISTING_ID, documented, with_examples
from altcg_core.serving.service import Service
from altcg_core.serving.worker import Worker

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_LISTS = ("viewed", "exclude", "references")
_STATUSES: dict[type, int] = {NotFoundError: 404, UnavailableError: 503}
_JSON, _BEFORE_ID, _AFTER_ID = "application/json", "/listings/", "/alternatives"


def create_app(served: Service | Worker, token: str | None = None, hosts: Sequence[str] = LOOPBACK_NAMES) -> FastAPI:
    """With no token it answers only under these host names, so that no web page can reach it by renaming one."""
    worker = served if isinstance(served, Worker) else Worker(served)
    app = FastAPIOffline(
        title="altcg",
        description="Alternatives to a listing. To browse them, open [the explorer](./).",
        version=version("altcg"),
        lifespan=lambda _app: worker.running(),
        redoc_url=None,
        static_url="/static/docs",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None, "defaultModelsExpandDepth": 0},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # Spans hold queries.
        exception_handlers=dict.fromkeys((AltcgError, RequestValidationError), _refuse),
    )
    _add_list_routes(app, worker)
    _add_operations(app, worker, token)
    add_explorer(app)
    app.add_middleware(Guard, token=token, metrics=worker.metrics)
    if not token:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    def document() -> dict[str, Any]:
        live = worker.service.watcher.live.get(worker.service.watcher.default)
        return with_examples(FastAPI.openapi(app), live.publication if live else None, needs_token=bool(token))

    app.openapi = document  # type: ignore[method-assign]
    return app


def _add_list_routes(app: FastAPI, worker: Worker) -> None:
    async def respond(route: Route, kind: type[RequestParams], request: Request, subject: Any = None) -> Response:
        query = _parse(kind, request.scope["query_string"])
        return Response(await worker.answer(route, query, subject), media_type=_JSON)

    about = documented(Query, replies.Alternatives, [LISTING_ID])

    @app.get(_BEFORE_ID + "{listing_id:path}" + _AFTER_ID, tags=["Lists"], **about)
    async def alternatives_to_a_listing(request: Request) -> Response:
        """For a listing's page. With a user, viewed listings or dates, the final re-ranker orders them."""
        return await respond("listing", Query, request, request.path_params["listing_id"])

    app.add_middleware(_Shortcut, worker=worker, route=app.routes[-1])

    @app.get("/alternatives", tags=["Lists"], **documented(Session, replies.Alternatives))
    async def alternatives_for_a_session(request: Request) -> Response:
        """For any other page: alternatives to the homes that a traveller has viewed, or a known user last looked at."""
        return await respond("session", Session, request)

    @app.get("/alternatives/batch", tags=["Lists"], **documented(Batch, replies.ManyAlternatives))
    async def alternatives_to_many_listings(request: Request) -> Response:
        """A list for each reference, all from one publication."""
        return await respond("batch", Batch, request)

    about = documented(Filters, replies.Alternatives) | {"responses": BODY_REFUSALS}

    @app.post("/alternatives", tags=["Lists"], max_body_size=MAX_BODY_BYTES, **about)
    async def alternatives_to_a_new_listing(listing: NewListing, request: Request) -> Response:  # type: ignore[valid-type]
        """For a listing that is not published yet, from its metadata alone. It needs coordinates or a place."""
        return await respond("new listing", Filters, request, listing)

    @app.get("/listings", tags=["Listings"], **documented(Search, replies.SearchResults))
    async def search(request: Request) -> Response:
        """Find published listings."""
        return await respond("search", Search, request)


def _add_operations(app: FastAPI, worker: Worker, token: str | None) -> None:
    probe: dict[str, Any] = {"tags": ["Operations"], "response_model": replies.Probe}

    @app.get("/live", **probe)
    async def liveness() -> Response:
        """Whether the process answers at all. Restart it if not. It needs no token."""
        return JSONResponse({"status": "ok"})

    @app.get("/ready", responses={503: {"model": replies.Probe}}, **probe)
    async def readiness() -> Response:
        """Whether to send it traffic: its lists are open, and every kind of call is warmed up. It needs no token."""
        if reason := worker.why_not_ready():
            return JSONResponse({"status": "not ready", "detail": reason}, 503)
        return JSONResponse({"status": "ok"})

    @app.get("/health", tags=["Operations"], response_model=replies.Health, responses={503: {"model": replies.Health}})
    async def health(request: Request) -> Response:
        """What is being served, and what is wrong. Without the token, it leaves out the problems' causes."""
        state = await worker.health()
        if not is_allowed(request.scope, token):  # They quote paths and values.
            state["problems"] = dict.fromkeys(state["problems"], "Send the token to see the cause.")
        return JSONResponse(state, 503 if state["status"] == "waiting" else 200)

    @app.get("/metrics", tags=["Operations"], response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        """Request times, counts and freshness, for Prometheus."""
        return Response(worker.metrics.text(), media_type=CONTENT_TYPE_LATEST)


class _Shortcut:
    """Answers the busiest route ahead of FastAPI's routing, which costs more than a lookup does."""

    def __init__(self, app: ASGIApp, worker: Worker, route: BaseRoute) -> None:
        self._app, self._worker, self._route = app, worker, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope.get("method") == "GET" else ""
        listing_id = path[len(_BEFORE_ID) : -len(_AFTER_ID)]
        if not (listing_id and path.startswith(_BEFORE_ID) and path.endswith(_AFTER_ID)):
            return await self._app(scope, receive, send)
        scope["route"] = self._route
        try:
            body = await self._worker.answer("listing", _parse(Query, scope["query_string"]), listing_id)
        except (AltcgError, RequestValidationError) as error:
            return await (await _refuse(None, error))(scope, receive, send)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


@lru_cache(maxsize=256)  # A carousel sends the same few queries for every listing.
def _parse(kind: type[RequestParams], query: bytes) -> Any:
    """One pydantic call, since FastAPI's checks take longer than the lookup. An empty parameter counts as absent."""
    given = defaultdict(list)
    for name, value in chain.from_iterable(map(_decoded, query.split(b"&"))):
        given[name].append(value)
    try:
        return kind.model_validate({name: values if name in _LISTS else values[-1] for name, values in given.items()})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


@lru_cache(maxsize=1_024)  # Queries that differ still share most parameters, and decoding is a third of a lookup.
def _decoded(parameter: bytes) -> list[tuple[str, str]]:
    return parse_qsl(parameter.decode(errors="replace"))


async def _refuse(_request: Request | None, error: Exception) -> Response:
    detail, status = str(error), _STATUSES.get(type(error), 422)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        name = next((part for part in fault["loc"] if part != "body" and isinstance(part, str)), None)
        detail = (f"`{name[:100]}`: " if name else "") + fault["msg"].removeprefix("Value error, ") + "."
    return Response(json.dumps({"detail": detail}), status, {"Retry-After": "1"} if status == 503 else None, _JSON)
