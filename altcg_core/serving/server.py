"""Running the service."""

import ipaddress
import logging
import os
import socket
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_core.serving.app import create_app
from altcg_core.serving.guard import TOKEN_VARIABLE
from altcg_core.serving.lanes import ProcessLane
from altcg_core.serving.metrics import SHARED_FOLDER_VARIABLE
from altcg_core.serving.service import Service
from altcg_core.serving.worker import Worker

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


def run(invocation: Invocation, token: str | None, hosts: Sequence[str], listener: socket.socket, workers: int) -> None:
    """Until it is interrupted. There is no access log, because queries hold user ids."""
    config = uvicorn.Config(
        partial(_app_of_worker, invocation, token, hosts),
        factory=True,
        workers=workers,
        access_log=False,
        log_level="warning",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
        timeout_worker_healthcheck=60,
    )
    if workers == 1:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="altcg-metrics-") as counts:
        os.environ[SHARED_FOLDER_VARIABLE] = counts
        Multiprocess(config, [listener]).run()


def _app_of_worker(invocation: Invocation, token: str | None, hosts: Sequence[str]) -> FastAPI:
    logging.basicConfig(format="%(asctime)s %(message)s")
    return create_app(Worker(Service(invocation, opens=False), ProcessLane(invocation)), token, hosts)
