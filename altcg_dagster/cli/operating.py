"""The commands that keep live lists fresh and sound."""

from pathlib import Path

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.building import publishing_options, require_published
from altcg_dagster.cli.common import FOLDER, Common, common_options, notices, table


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@click.option("--system", "systems", multiple=True, metavar="NAME", help="[default: those that are live, or best]")
@publishing_options
@common_options
def refresh(common: Common, data_dir: Path | None, systems: tuple[str, ...], retrain: bool, force: bool) -> None:
    """Build and publish the lists of the end of the data, as the schedule does. Nothing is evaluated."""
    project = common.project(data_dir)
    from altcg_dagster import runs

    names = list(dict.fromkeys(systems)) or project.kept_fresh()
    refused = runs.refresh(project, names, notices(), retrain, force)
    for live in project.home.live_systems():
        if live.system in names:
            click.echo(f"Live: {live.system} at cutoff {live.cutoff}")
    require_published(refused)


@click.command()
@click.option("--system", "systems", multiple=True, metavar="NAME", help="[default: those that were published last]")
@common_options
def rollback(common: Common, systems: tuple[str, ...]) -> None:
    """Make the previous publication live again. The service and MLflow's alias follow."""
    from altcg_core.publishing.rollback import roll_back
    from altcg_dagster.registry import follow_live

    project = common.project()
    restored = roll_back(project.home, list(dict.fromkeys(systems)))
    for published in restored:
        live, gone = published.live, published.withdrawn[0]
        click.echo(f"Live: {live.system} at cutoff {live.cutoff} ({live.artifact}), in place of that of {gone.cutoff}")
    try:
        for published in restored:
            follow_live(project, published.live.system)
    except AltcgError as error:
        raise AltcgError(
            "The lists are rolled back, but MLflow cannot be reached. Do not roll back again: "
            "`altcg status` moves the alias once it can."
        ) from error


@click.command()
@common_options
def status(common: Common) -> None:
    """Say what is live, and which judged cutoffs are stale. MLflow's aliases are put right if they lag."""
    from altcg_core.publishing.backtests import backtests
    from altcg_core.publishing.versions import in_brief
    from altcg_core.stages.input import read_tables
    from altcg_dagster.registry import follow_live

    project = common.project()
    project.home.find()  # Refuses a folder that holds no lists.
    rows = []
    for published in project.home.all_publications():
        live, previous = published.live, ", ".join(str(built.cutoff) for built in published.previous)
        rows.append({"system": live.system, "live": str(live.cutoff), "publication": live.artifact, "before": previous})
    click.echo(table(rows) or "Nothing is published.")
    if judged := backtests(project).values():
        with project.home.store.in_use():
            tables = read_tables(project)
            changes = [backtest.changes(project, tables) for backtest in judged]
        states = [f"stale: {in_brief(changed)}" if changed else "current" for changed in changes]
        cutoffs = [
            {"judged": str(backtest.cutoff), "systems": ", ".join(backtest.work), "input": state}
            for backtest, state in zip(judged, states, strict=True)
        ]
        click.echo("\n" + table(cutoffs))
    for row in rows:
        follow_live(project, row["system"])


COMMANDS: list[click.Command] = [refresh, rollback, status]
