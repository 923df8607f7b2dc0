"""The commands that read data or build lists."""

import json
import shlex
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.common import FOLDER, POSITIVE, Common, Day, common_options, notices, table

if TYPE_CHECKING:
    from altcg_core.config.project import Project
    from altcg_dagster.runs import Outcome

_HEADLINE = {"recall@10": "R@10", "recall@100": "R@100", "recall@300": "R@300", "ndcg@10": "NDCG@10"}

systems_option = click.option(
    "--system", "systems", multiple=True, metavar="NAME", help="Repeat it to compare.  [default: best]"
)


def window_options(command: Callable[..., None]) -> Callable[..., None]:
    train = click.option("--train-days", type=POSITIVE, help="Days before the cutoff to learn from.  [default: 90]")
    test = click.option("--test-days", type=POSITIVE, help="Days from the cutoff to be judged on.  [default: 30]")
    return train(test(command))


def publishing_options(command: Callable[..., None]) -> Callable[..., None]:
    retrain = click.option("--retrain", is_flag=True, help="Train the models, however young the last ones are.")
    force = click.option("--force", is_flag=True, help="Publish even if the lists compare badly with the live ones.")
    return retrain(force(command))


def require_published(refused: dict[str, list[str]]) -> None:
    lines = [f"The new lists of {name} are not published. {' '.join(reasons)}" for name, reasons in refused.items()]
    if lines:
        raise AltcgError("\n".join([*lines, "The live lists stay. If the change is meant, add --force."]))


def with_windows(project: "Project", days: dict[str, int | None]) -> "Project":
    return project.changed({"windows": {name: value for name, value in days.items() if value}})


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@systems_option
@click.option("--cutoff", type=Day(), help="Build and evaluate at this date alone.")
@window_options
@click.option("--json", "as_json", is_flag=True, help="Print just the metrics, as JSON.")
@publishing_options
@common_options
def run(
    common: Common,
    data_dir: Path | None,
    systems: tuple[str, ...],
    cutoff: date | None,
    as_json: bool,
    retrain: bool,
    force: bool,
    **days: int | None,
) -> None:
    """Build, evaluate and publish lists for the files in DATA_DIR."""
    from altcg_dagster.receipts import Receipt

    names, said, refused = list(dict.fromkeys(systems)) or ["best"], list[str](), {}
    tell = notices(said)
    given = {"data": data_dir and data_dir.resolve(), "set": common.assignments, **days}
    receipt = Receipt(common.home, common.config or Path("altcg.toml"), {"systems": names, "cutoff": cutoff}, given)
    if printed := None if retrain or force else receipt.printed():
        for notice in [*printed["notices"], "Nothing has changed since the last run, so these are its results."]:
            tell(notice)
    else:
        project = with_windows(common.project(data_dir), days)
        receipt.watch(project)
        from altcg_dagster import runs

        outcome = runs.run(project, names, cutoff, tell, retrain=retrain, force=force)
        printed = {"table": comparison(outcome), "json": _as_json(outcome), "report": str(outcome.report)}
        if not (refused := outcome.refused):
            lasting = [notice for notice in said if not notice.endswith(runs.ESTIMATE_ENDING)]
            receipt.keep(project, outcome, printed | {"notices": lasting})
    if as_json:
        click.echo(f"Report: {printed['report']}", err=True)
    click.echo(printed["json" if as_json else "table"])
    require_published(refused)


@click.command()
@common_options
def demo(common: Common) -> None:
    """Simulate a marketplace, run every system, and compare them."""
    from altcg_core.config.systems import usual
    from altcg_core.publishing.browse import FinishedLists
    from altcg_dagster import runs
    from altcg_dagster.demo_data import with_demo_data

    tell = notices()
    project = common.project(data=common.home)  # Naming any folder leaves the last run's settings behind.
    built = [project.home.store.get(lists.artifact) for lists in project.home.built()]
    if not all(lists.input("graph").input("catalog").input("input").result.summary["simulated"] for lists in built):
        raise AltcgError(f"{common.home} holds lists of real data. Give the demo its own: `altcg demo --home demo`.")
    project = with_demo_data(project, tell)
    live = ["best", *project.settings.systems["best"].sources]  # The others are built only to be compared.
    click.echo(comparison(runs.run(project, usual(project.settings.systems), None, tell, live, force=True)))
    lists = FinishedLists(project.home)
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


def _as_json(outcome: "Outcome") -> str:
    from altcg_dagster.tables import finished_metrics

    by_system = {name: finished_metrics(metrics) for name, metrics in outcome.metrics.items()}
    judged = {name: {t: v for t, v in truths.items() if t != "lists"} for name, truths in by_system.items()}
    metrics = {name: truths for name, truths in judged.items() if any(truths.values())}
    return json.dumps({"cutoff": str(outcome.cutoff), "metrics": metrics})


def comparison(outcome: "Outcome") -> str:
    from altcg_core.data.truth import TRUTHS
    from altcg_dagster.tables import finished_metrics

    results = {name: finished_metrics(metrics) for name, metrics in outcome.metrics.items()}
    label, parts = " (simulated data)" if outcome.simulated else "", []
    for truth in TRUTHS:
        rows = [
            {"system": name}
            | {short: f"{result[truth][metric]:.4f}" for metric, short in _HEADLINE.items()}
            | {"km@10": f"{km:.1f}" if (km := result["lists"].get("distance_km@10")) is not None else ""}
            | {"coverage": f"{result['lists']['coverage']:.1%}", "judged": f"{result[truth]['judged']:,}"}
            for name, result in results.items()
            if result[truth]
        ]
        if rows:
            parts.append(f"Judged on `{truth}` from {outcome.cutoff}{label}:\n\n{table(rows)}")
    if not parts:
        covered = ", ".join(f"{name} {result['lists']['coverage']:.1%}" for name, result in results.items())
        parts.append(f"No later events judge the lists of {outcome.cutoff}. Listings with a list: {covered}.")
    ready = f"The lists of {outcome.built} are ready for `altcg similar` and `altcg export`."
    return "\n\n".join([*parts, f"{ready}\nReport: {outcome.report}"])
