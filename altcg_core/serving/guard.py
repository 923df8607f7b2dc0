"""What every request passes first: the token, the size limit and the metrics. It logs nothing."""

import hmac
import time
from functools import cache

from prometheus_client import CollectorRegistry, Histogram
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from altcg_core.serving.queries import MAX_QUERY_BYTES

TOKEN_VARIABLE = "ALTCG_TOKEN"
_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 10)


class Guard:
    """Plain ASGI, because Starlette's `BaseHTTPMiddleware` costs more than a lookup does."""

    def __init__(self, app: ASGIApp, token: str | None, registry: CollectorRegistry) -> None:
        self._app, self._token = app, token and token.encode()
        name, about = "altcg_request_seconds", "Time to answer, by route and status."
        self._timer = cache(Histogram(name, about, ["route", "status"], registry=registry, buckets=_BUCKETS).labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status, start = 500, time.perf_counter()

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, noting_status)
        finally:
            # The route's pattern, never the address, which holds ids.
            route = getattr(scope.get("route"), "path_format", "other")
            self._timer(route, status).observe(time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        if self._token and scope["path"] not in _OPEN_PATHS and not scope["path"].startswith("/static/"):
            scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self._token):
                detail = "Send the service's token in the header `Authorization: Bearer TOKEN`."
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if len(scope["query_string"]) > MAX_QUERY_BYTES:
            return JSONResponse({"detail": f"A query may hold at most {MAX_QUERY_BYTES:,} bytes."}, 414)
        return None
