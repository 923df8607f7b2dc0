"""What every request passes first: the token, the size limit and the metrics. It logs nothing."""

import hmac
import time

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from altcg_core.serving.metrics import Metrics
from altcg_core.serving.queries import MAX_QUERY_BYTES

TOKEN_VARIABLE = "ALTCG_TOKEN"
_OPEN_PATHS = ("/", "/health", "/live", "/ready", "/docs", "/openapi.json")


class Guard:
    """Plain ASGI, because Starlette's `BaseHTTPMiddleware` costs more than a lookup does."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._token, self._timer = app, token, metrics.timer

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
        if not (is_allowed(scope, self._token) or scope["path"] in _OPEN_PATHS or scope["path"].startswith("/static/")):
            detail = "Send the service's token in the header `Authorization: Bearer TOKEN`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if len(scope["query_string"]) > MAX_QUERY_BYTES:
            return JSONResponse({"detail": f"A query may hold at most {MAX_QUERY_BYTES:,} bytes."}, 414)
        return None


def is_allowed(scope: Scope, token: str | None) -> bool:
    """Whether the request has the token, or none is needed."""
    if not token:
        return True
    scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())
