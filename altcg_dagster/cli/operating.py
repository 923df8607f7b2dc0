"""The commands that change what is live, and the one that shows it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.building import publishing_options, systems_option
from altcg_dagster.cli.common import FOLDER, Common, common_options, notices, printable
from altcg_dagster.cli.results import about_experiment

if TYPE_CHECKING:
    from altcg_core.publishing.deployment import Deployment
    from altcg_core.publishing.invocation import Invocation
    from altcg_core.publishing.plans import RunPlan


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@systems_option
@publishing_options
@common_options
def refresh(common: Common, data_dir: Path | None, systems: tuple[str, ...], retrain: bool, force: bool) -> None:
    """Build and publish the deployment's lists from the newest data, as the schedule does. Nothing is evaluated."""
    plan = replace((invocation := common.invocation(data_dir)).plan(systems), retrain=retrain, force=force)
    from altcg_dagster import runs

    runs.refresh(plan, notices())
    if plan.may_publish:
        _announce_run(invocation, plan)
        for own in runs.read_out(invocation, follows_refresh=True):
            click.echo(f"A/B test {own.name}: {own.headline} `altcg readout` says more.")
    else:
        click.echo(about_experiment(plan))


@click.command()
@click.argument("experiment", required=False)
@click.option("--system", "systems", multiple=True, metavar="NAME", help="[default: all of the experiment's]")
@publishing_options
@common_options
def publish(common: Common, experiment: str | None, systems: tuple[str, ...], retrain: bool, force: bool) -> None:
    """Make an EXPERIMENT the deployment, with lists from the newest data, through the gate.

    By default it is the latest experiment since the deployment last changed, or else the edits of altcg.toml.
    """
    invocation, tell = common.invocation(), notices()
    plan = replace(invocation.plan_to_publish(experiment, systems), retrain=retrain, force=force)
    tell(f"Publishing {plan.name or 'the config file'}: {', '.join(plan.changes) or 'no setting changes'}.")
    from altcg_dagster import runs

    runs.refresh(plan, tell, is_refresh=False)
    _announce_run(invocation, plan)


@click.command()
@click.option("--system", "systems", multiple=True, metavar="NAME", help="Restore just this system's lists.")
@common_options
def rollback(common: Common, systems: tuple[str, ...]) -> None:
    """Restore the previous lists, with their settings. Blocked listings stay blocked."""
    from altcg_core.publishing.deployment import DeploymentHistory

    with DeploymentHistory.changing((invocation := common.invocation()).home) as history:
        before = history.live
        history.roll_back(invocation.home, systems)
    _follow_by_hand(invocation, before)


@click.command()
@click.argument("system")
@common_options
def retire(common: Common, system: str) -> None:
    """Stop serving and refreshing a SYSTEM. `altcg rollback` brings it back."""
    from altcg_core.publishing.deployment import DeploymentHistory

    with DeploymentHistory.changing((invocation := common.invocation()).home) as history:
        before = history.live
        history.retire(invocation.home, system)
    _follow_by_hand(invocation, before)


@click.command()
@common_options
def status(common: Common) -> None:
    """Show the deployment, what the config file says otherwise, the experiments, and the stale cutoffs."""
    from altcg_dagster.cli.status import status_of
    from altcg_dagster.tracking.registry import follow_live

    for part in status_of(invocation := common.invocation()):
        click.echo(f"{printable(part)}\n")
    follow_live(invocation.project())


def _announce_run(invocation: "Invocation", plan: "RunPlan") -> None:
    if plan.force:
        click.echo("The lists are well formed and keep the rules. --force skipped the gate's other checks.")
    elif plan.base and not plan.base.is_demo:
        click.echo("The lists passed the gate, which compares their input, coverage, recall and top 10s with the last.")
    _announce(invocation, plan.base)


def _announce(invocation: "Invocation", before: "Deployment | None") -> None:
    """Says what is live now, and has the sinks follow."""
    from altcg_core.publishing.deployment import DeploymentHistory
    from altcg_dagster import runs
    from altcg_dagster.cli.status import what_changed

    for line in what_changed(before, DeploymentHistory.of(invocation.home).require_live(invocation.home)):
        click.echo(printable(line))
    runs.deliver(invocation, notices())


def _follow_by_hand(invocation: "Invocation", before: "Deployment | None") -> None:
    """After a change that no run made, the sinks and MLflow's aliases follow, even if the other cannot."""
    from altcg_dagster.tracking.registry import follow_live

    try:
        try:
            _announce(invocation, before)
        finally:
            follow_live(invocation.project())
    except AltcgError as error:
        raise AltcgError(
            f"{error}\nThe live lists have changed all the same, so do not repeat this command. `altcg export` "
            "updates the sinks, and `altcg status` MLflow's aliases."
        ) from error


COMMANDS: list[click.Command] = [refresh, publish, rollback, retire, status]
