"""The `altcg` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import click

from altcg_core.runtime.warm_up import warming_up
from altcg_dagster.cli import housekeeping, operating
from altcg_dagster.cli.building import demo, run, simulate
from altcg_dagster.cli.checking import check
from altcg_dagster.cli.common import Commands
from altcg_dagster.cli.reading import export, similar
from altcg_dagster.cli.readouts import readout
from altcg_dagster.cli.serve import serve
from altcg_dagster.cli.servers import ui
from altcg_dagster.cli.studying import backfill, report, study
from altcg_dagster.cli.tuning import tune

_COMMANDS = [demo, run, export, similar, report, study, tune, backfill, check, simulate, ui, serve, readout]


@click.group(cls=Commands, commands=[*_COMMANDS, *operating.COMMANDS, *housekeeping.COMMANDS])
@click.version_option(package_name="altcg")
@click.pass_context
def main(context: click.Context) -> None:
    """Alternative listings for every listing of a rental marketplace. Start with `altcg demo`."""
    if context.invoked_subcommand in ("run", "demo", "refresh"):
        context.with_resource(warming_up(["lightgbm", "mlflow.store.tracking.sqlalchemy_store"]))
