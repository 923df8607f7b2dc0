"""The command that serves published lists."""

import json
import os
from dataclasses import replace
from typing import Any

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.common import Common, common_options
from altcg_dagster.cli.servers import PORT

_SHOWN: dict[str, Any] = {"show_default": True, "show_envvar": True}
_SETTING_PREFIX = "ALTCG_SERVING_"


@click.command()
@click.option("--port", type=PORT, default=8000, envvar="ALTCG_PORT", **_SHOWN)
@click.option("--host", default="127.0.0.1", envvar="ALTCG_HOST", help="Beyond loopback, set ALTCG_TOKEN.", **_SHOWN)
@click.option("--workers", type=click.IntRange(1, 256), default=1, envvar="ALTCG_WORKERS", **_SHOWN)
@common_options
def serve(common: Common, port: int, host: str, workers: int) -> None:
    """Answer requests for the live lists over HTTP, and show the explorer. With none yet, it waits for them."""
    from altcg_core.serving import server
    from altcg_core.serving.app import LOOPBACK_NAMES
    from altcg_core.serving.guard import TOKEN_VARIABLE

    token, name = os.environ.get(TOKEN_VARIABLE), f"[{host}]" if ":" in host else host
    server.check_exposure(host, token)
    invocation = replace(common, assignments=(*_assignments_of_environment(), *common.assignments)).invocation()
    invocation.project()  # A mistyped setting is refused before any worker starts.
    with server.listen(host, port) as listener:
        click.echo(f"Serving {invocation.home.folder} at http://{name}:{port}. Press Ctrl-C to stop.", err=True)
        server.run(invocation, token, [*LOOPBACK_NAMES, name], listener, workers)


def _assignments_of_environment() -> list[str]:
    """`ALTCG_SET` is a JSON list of what `--set` takes, and `ALTCG_SERVING_LOG=true` stands for `serving.log=true`."""
    try:
        listed = json.loads(os.environ.get("ALTCG_SET") or "[]")
    except ValueError:
        listed = None
    if not (isinstance(listed, list) and all(isinstance(assignment, str) for assignment in listed)):
        raise AltcgError('ALTCG_SET must be a JSON list of KEY=VALUE, such as ["serving.log=true"].')
    own = {name: value for name, value in os.environ.items() if name.startswith(_SETTING_PREFIX) and value}
    return listed + [f"serving.{name.removeprefix(_SETTING_PREFIX).lower()}={value}" for name, value in own.items()]
