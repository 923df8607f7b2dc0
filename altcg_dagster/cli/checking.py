"""The command that says what altcg makes of the input."""

import tempfile
from pathlib import Path

import click

from altcg_dagster.cli.common import FOLDER, Common, common_options, printable


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@common_options
def check(common: Common, data_dir: Path | None) -> None:
    """Say what was read, skipped and switched off, and why. Nothing is stored."""
    from altcg_core.data.log_summary import describe_log
    from altcg_core.data.reading import InputSettings, read_input
    from altcg_core.data.windows import Timeline, WindowSettings
    from altcg_core.stages.input import data_folder

    project = common.project(data_dir)
    settings = project.settings
    with tempfile.TemporaryDirectory() as scratch:
        report = read_input(data_folder(project), settings.of(InputSettings), Path(scratch), settings.threads)
        days = Timeline.of(report.first_event, report.last_event, settings.of(WindowSettings))
        report.notices += describe_log(Path(scratch), days)
    backtest = f"evaluate at {cutoff} and " if (cutoff := days.evaluation_cutoff()) else ""
    click.echo(f"{printable(report.describe())}\n\n`altcg run` will {backtest}publish at {days.end.date()}.")
