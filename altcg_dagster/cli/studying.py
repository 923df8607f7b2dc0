"""The commands that compare systems."""

from datetime import date, timedelta
from pathlib import Path

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.building import name_option, systems_option, window_options
from altcg_dagster.cli.common import FILE, FOLDER, POSITIVE, Common, Day, common_options, notices
from altcg_dagster.cli.results import summary

MOST_CUTOFFS = 1_000


@click.command()
@click.argument("file", metavar="FILE.html", type=FILE)
@click.option("--cutoff", type=Day(), help="[default: the last one judged]")
@click.option("--experiment", metavar="NAME", help="[default: the last one judged]")
@common_options
def report(common: Common, file: Path, cutoff: date | None, experiment: str | None) -> None:
    """Write the comparison of the last run's systems as one file that opens offline."""
    from altcg_core.publishing.backtests import report_on
    from altcg_core.publishing.readouts import write_readouts_alone
    from altcg_core.stages import report as stage

    if file.suffix.lower() not in (".html", ".htm"):
        raise AltcgError(f"The report is a web page, so end the name {file} with .html.")
    project = common.project()
    if not (cutoff or experiment) and write_readouts_alone(project.home, file):
        click.echo(f"No backtest has been run, so {file} holds the A/B tests alone.", err=True)
        return
    written = report_on(project, cutoff, experiment)
    stage.copy_to(file, written)
    click.echo(f"Wrote the report of {written.result.summary['cutoff']} to {file}", err=True)


@click.command()
@click.argument("name")
@click.argument("data_dir", type=FOLDER, required=False)
@click.option("--cutoff", type=Day(), help="[default: the latest with a full test window]")
@window_options
@common_options
def study(common: Common, name: str, data_dir: Path | None, cutoff: date | None, **days: int | None) -> None:
    """Build and compare the variants of a study: papers, gnn, or one of your own. Nothing is published."""
    from altcg_core.config.studies import with_study
    from altcg_dagster import runs

    plan = common.invocation(data_dir, **days).plan()
    plan = plan.as_experiment(*with_study(plan.project.settings, name))
    click.echo(summary(plan, runs.backtest(plan, [cutoff] if cutoff else [], notices())))


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@click.option("--from", "first", type=Day(), required=True, help="The first cutoff.")
@click.option("--to", "last", type=Day(), required=True, help="No cutoff is later than this.")
@click.option("--every", type=POSITIVE, default=30, show_default=True, metavar="DAYS")
@click.option("--parallel", type=POSITIVE, default=1, show_default=True, metavar="N", help="Cutoffs at once.")
@systems_option
@name_option
@window_options
@common_options
def backfill(
    common: Common,
    data_dir: Path | None,
    first: date,
    last: date,
    every: int,
    parallel: int,
    name: str | None,
    systems: tuple[str, ...],
    **days: int | None,
) -> None:
    """Build and judge a range of cutoffs, for the report's trend. Finished work is reused, and nothing is published."""
    steps = range(0, (last - first).days + 1, every)
    if not 0 < len(steps) <= MOST_CUTOFFS:
        raise AltcgError(f"From {first} to {last} are {len(steps):,} cutoffs. A backfill takes 1 to {MOST_CUTOFFS:,}.")
    from altcg_dagster import runs

    plan = common.invocation(data_dir, **days).plan(systems, name=name).as_experiment()
    click.echo(
        summary(plan, runs.backtest(plan, [first + timedelta(days=step) for step in steps], notices(), parallel))
    )
