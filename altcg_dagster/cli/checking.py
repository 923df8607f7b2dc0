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
    from altcg_core.data.reading.offers import as_settings, offered_columns
    from altcg_core.data.windows import Timeline, WindowSettings
    from altcg_core.stages.input import data_folder

    project = common.project(data_dir)
    settings = project.settings
    for system in settings.systems:  # So that a mistake in any of them is found now.
        settings.for_system(system)
    with tempfile.TemporaryDirectory() as scratch:
        report = read_input(data_folder(project), settings.of(InputSettings), Path(scratch), settings.threads)
        days = Timeline.of(report.first_event, report.last_event, settings.of(WindowSettings))
        report.notices += describe_log(Path(scratch), days)
    backtest = f"evaluate at {cutoff} and " if (cutoff := days.evaluation_cutoff()) else ""
    click.echo(printable(report.describe()))
    is_unread = report.tables["listings"].unread_columns
    if is_unread and (offered := offered_columns(data_folder(project), settings.of(InputSettings))):
        click.echo("\nRankers, rules and boosts can use these columns too. Add those that you want to altcg.toml:\n")
        click.echo(printable("\n".join(f"    {line}" for line in ("[input.listings]", *as_settings(offered)))))
    click.echo(f"\n`altcg run` will {backtest}publish at {days.end.date()}.")
