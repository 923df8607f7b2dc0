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
    from altcg_core.data.events import CRAWLER_LISTINGS, count_crawlers, encode_log
    from altcg_core.data.reading import InputSettings, read_input
    from altcg_core.data.windows import Timeline, WindowSettings

    project = common.project(data_dir)
    with tempfile.TemporaryDirectory() as scratch:
        report = read_input(project.data, project.settings.of(InputSettings), Path(scratch), project.settings.threads)
        encode_log(Path(scratch))
        crawlers = count_crawlers(Path(scratch))
    if crawlers:
        report.notices.append(
            f"{crawlers:,} user(s) touched over {CRAWLER_LISTINGS:,} listings. Each is set aside as a crawler "
            "in any window where that holds."
        )
    days = Timeline.of(report.first_event, report.last_event, project.settings.of(WindowSettings))
    backtest = f"evaluate at {cutoff} and " if (cutoff := days.evaluation_cutoff()) else ""
    click.echo(f"{printable(report.describe())}\n\n`altcg run` will {backtest}publish at {days.end.date()}.")
