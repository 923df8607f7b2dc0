"""Running the service."""

import ipaddress
import logging
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from altcg_core.errors import AltcgError
from altcg_core.serving.guard import TOKEN_VARIABLE

SHORTEST_TOKEN = 16


def check_exposure(host: str, token: str | None) -> None:
    """Refuses a weak token, and any host beyond loopback that has none."""
    if token and len(token) < SHORTEST_TOKEN:
        raise AltcgError(f"{TOKEN_VARIABLE} is too easy to guess. Use at least {SHORTEST_TOKEN} random characters.")
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    if not (token or is_loopback):
        raise AltcgError(
            f"Other machines can reach {host!r}, so the service needs a token. Put one in the environment variable "
            f"{TOKEN_VARIABLE}, such as the output of `openssl rand -hex 24`."
        )


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AltcgError(f"Cannot listen on {host} port {port}: {error.strerror}. Choose another.") from error


def run(app: FastAPI, listener: socket.socket) -> None:
    """Until it is interrupted. There is no access log, because queries hold user ids."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none", timeout_graceful_shutdown=10)
    with suppress(KeyboardInterrupt), threadpool_limits(1):  # A request's matrices are too small to share out.
        uvicorn.Server(config).run([listener])
