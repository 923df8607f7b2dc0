"""The command that serves published lists."""

import os

import click

from altcg_dagster.cli.common import Common, common_options
from altcg_dagster.cli.servers import PORT


@click.command()
@click.option("--port", type=PORT, default=8000, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, set a token in ALTCG_TOKEN.")
@common_options
def serve(common: Common, port: int, host: str) -> None:
    """Answer requests for the live lists over HTTP, and show the explorer."""
    from altcg_core.serving import server
    from altcg_core.serving.app import LOOPBACK_NAMES, create_app
    from altcg_core.serving.guard import TOKEN_VARIABLE
    from altcg_core.serving.service import Service

    token, name = os.environ.get(TOKEN_VARIABLE), f"[{host}]" if ":" in host else host
    server.check_exposure(host, token)
    service = Service(common.invocation())
    with server.listen(host, port) as listener:
        click.echo(
            f"Serving {', '.join(service.watcher.live)} at http://{name}:{port}. Press Ctrl-C to stop.", err=True
        )
        server.run(create_app(service, token, [*LOOPBACK_NAMES, name]), listener)
