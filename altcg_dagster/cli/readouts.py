"""The command that reads A/B tests out."""

import json
from typing import TYPE_CHECKING

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.common import Common, common_options, table

if TYPE_CHECKING:
    from altcg_core.ab_tests.readout import ArmRate


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@common_options
def readout(common: Common, as_json: bool) -> None:
    """Say what each A/B test shows, from the served log and the newest events."""
    from altcg_dagster import runs

    if not (readouts := runs.read_out(common.invocation())):
        raise AltcgError("The settings name no A/B test. Add one as [serving.ab_tests.NAME] to altcg.toml.")
    if as_json:
        click.echo(json.dumps({own.name: own.model_dump(mode="json") for own in readouts}))
        return
    for own in readouts:
        click.echo(f"{own.name}: {own.headline}\n\n{table(list(map(_row, own.rates)))}\n")
        click.echo("\n".join(own.sentences) + "\n")


def _row(rate: "ArmRate") -> dict[str, str]:
    bounds = rate.difference, rate.difference_low, rate.difference_high
    return {
        "rate": rate.rate.replace("_", " "),
        "arm": rate.arm,
        "lists of": rate.system,
        "travellers": f"{rate.travellers:,}",
        "value (95% interval)": f"{rate.value:.2%} ({rate.low:.2%} to {rate.high:.2%})",
        "against the control": "" if None in bounds else "{:+.2%} ({:+.2%} to {:+.2%})".format(*bounds),
        "verdict": rate.verdict,
    }
