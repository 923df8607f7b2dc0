"""The commands that build lists."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.common import FOLDER, POSITIVE, Common, Day, common_options, notices
from altcg_dagster.cli.results import as_json, ending, summary

systems_option = click.option(
    "--system",
    "systems",
    multiple=True,
    metavar="NAME",
    help="Repeat it for several.  [default: the deployment's, or best]",
)
name_option = click.option(
    "--name", metavar="NAME", help="A name for the experiment.  [default: made from its settings]"
)


def window_options(command: Callable[..., None]) -> Callable[..., None]:
    train = click.option("--train-days", type=POSITIVE, help="Days before the cutoff to learn from.  [default: 90]")
    test = click.option("--test-days", type=POSITIVE, help="Days from the cutoff to be judged on.  [default: 30]")
    return train(test(command))


def publishing_options(command: Callable[..., None]) -> Callable[..., None]:
    retrain = click.option("--retrain", is_flag=True, help="Train the models, however young the last ones are.")
    force = click.option("--force", is_flag=True, help="Publish even if the lists compare badly with the live ones.")
    return retrain(force(command))


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@systems_option
@click.option("--cutoff", type=Day(), help="Build and evaluate at this date alone.")
@window_options
@click.option("--json", "only_json", is_flag=True, help="Print just the metrics, as JSON.")
@name_option
@click.option("--publish", is_flag=True, help="Make these settings and systems the deployment, through the gate.")
@publishing_options
@common_options
def run(
    common: Common,
    data_dir: Path | None,
    systems: tuple[str, ...],
    cutoff: date | None,
    only_json: bool,
    name: str | None,
    publish: bool,
    retrain: bool,
    force: bool,
    **days: int | None,
) -> None:
    """Build, evaluate and publish lists for the files in DATA_DIR.

    With other settings or systems than the deployment's, or an earlier cutoff, it is an experiment.
    """
    invocation, tell = common.invocation(data_dir, **days), notices()
    plan = replace(invocation.plan(systems, publish, name), retrain=retrain, force=force)
    from altcg_dagster import runs

    result = runs.run(plan, cutoff, tell)
    if only_json:
        click.echo(ending(plan, result), err=True)
    click.echo(as_json(plan, result) if only_json else summary(plan, result))
    if result.refusal:
        raise result.refusal
    if result.published:
        runs.deliver(invocation, tell)
        for own in runs.read_out(invocation, follows_refresh=True):
            tell(f"A/B test {own.name}: {own.headline} `altcg readout` says more.")


@click.command()
@common_options
def demo(common: Common) -> None:
    """Simulate a marketplace, run every system that is installed, and compare them."""
    from altcg_core.config.systems import usual
    from altcg_core.publishing.browse import FinishedLists
    from altcg_core.publishing.deployment import DeploymentHistory
    from altcg_core.stages.extras import lacking_extras
    from altcg_dagster import demo_data, runs

    invocation, tell = common.invocation(), notices()
    if (live := DeploymentHistory.of(invocation.home).live) and not live.is_demo:
        raise AltcgError(f"{common.home} holds your own live lists. Give the demo its own: `altcg demo --home demo`.")
    tell(demo_data.NOTICE)
    invocation = demo_data.with_demo_data(invocation)
    settings = invocation.project().settings
    systems, lacking = settings.systems, {name: lacking_extras(settings, name) for name in usual(settings.systems)}
    if left_out := [name for name, extras in lacking.items() if extras]:
        names = ",".join(sorted(set().union(*lacking.values())))
        tell(f"Left out, for lack of optional libraries: {', '.join(left_out)}. `altcg[{names}]` installs them.")
    plan = invocation.plan([name for name in lacking if name not in left_out])
    # The others are built only to be compared.
    click.echo(summary(plan, runs.run(plan, None, tell, published=["best", *systems["best"].sources])))
    lists = FinishedLists(common.invocation())
    example = lists.catalog.ids[int(lists.stored.lengths.argmax())].as_py()
    home = "" if common.home == Path(".altcg") else f" --home {shlex.quote(str(common.home))}"
    next_steps = {
        f"altcg similar {example}{home}": "one listing's alternatives",
        f"altcg export lists.parquet{home}": "all of them, as a file",
        f"altcg ui{home}": "the pipeline in Dagster, and the runs in MLflow",
        f"altcg serve{home}": "the explorer, and the API that a site calls",
        "altcg check DATA_DIR": "what altcg makes of your own files",
        "altcg run DATA_DIR": "lists for your own listings",
    }
    width = max(map(len, next_steps))
    click.echo("\nNext:\n" + "\n".join(f"  {command:<{width}}  {what}" for command, what in next_steps.items()))


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--listings", type=POSITIVE, default=2_000, show_default=True)
@click.option("--events", type=click.IntRange(min=0), help="[default: 15 for each listing]")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@common_options
def simulate(_common: Common, folder: Path, listings: int, events: int | None, seed: int) -> None:
    """Write a simulated marketplace to DIR."""
    from altcg_core.data import simulator

    rows = simulator.simulate(folder, listings, 15 * listings if events is None else events, seed)
    click.echo(f"Wrote simulated data to {folder}: " + ", ".join(f"{n:,} rows of {name}" for name, n in rows.items()))
