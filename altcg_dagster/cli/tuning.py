"""The command that searches for better settings."""

import json
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from altcg_dagster.cli.building import name_option, window_options
from altcg_dagster.cli.common import FOLDER, POSITIVE, Common, Day, common_options, notices, printable, table

if TYPE_CHECKING:
    from altcg_dagster.tuning import TuningResult

_SHOWN = 5


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@click.option("--system", metavar="NAME", help="[default: the deployment's, or best]")
@click.option(
    "--search",
    "written",
    multiple=True,
    metavar="KEY=VALUES",
    help="A setting, with LOW..HIGH, LOW..HIGH:log or [A, B]. Repeat it for several.  [default: its main settings]",
)
@click.option("--metric", metavar="NAME", help="Such as recall@10 or ndcg@10.  [default: recall at `evaluation.k`]")
@click.option("--trials", type=POSITIVE, default=30, show_default=True, help="The most sets of values to try.")
@click.option("--minutes", type=click.FloatRange(min=0, min_open=True), help="Begin no trial after this long.")
@click.option("--cutoffs", type=POSITIVE, default=2, show_default=True, help="The most cutoffs that judge a trial.")
@click.option(
    "--cutoff", type=Day(), help="Where to confirm the winner.  [default: the latest with a full test window]"
)
@window_options
@name_option
@click.option("--json", "only_json", is_flag=True, help="Print the trials and the confirmation as JSON.")
@common_options
def tune(
    common: Common,
    data_dir: Path | None,
    system: str | None,
    written: tuple[str, ...],
    metric: str | None,
    trials: int,
    minutes: float | None,
    cutoffs: int,
    cutoff: date | None,
    name: str | None,
    only_json: bool,
    **days: int | None,
) -> None:
    """Search for better settings on earlier cutoffs, and confirm the winner on a later one. Nothing is published."""
    plan = (invocation := common.invocation(data_dir, **days)).plan(name=name)
    if system and system not in plan.systems:
        plan = invocation.plan([system], name=name)
    from altcg_core.tuning.search import Budget
    from altcg_dagster import tuning

    system, budget = system or plan.declaration.default_system, Budget(trials, minutes)
    result = tuning.tune(plan, system, written, metric, budget, cutoffs, cutoff, notices())
    click.echo(_as_json(result) if only_json else "\n\n".join([_searched(result), *_confirmed(result)]))


def _as_json(result: "TuningResult") -> str:
    trials = [
        {
            "number": trial.number,
            "settings": {".".join(key): value for key, value in trial.values.items()},
            "scores": {str(cutoff): score for cutoff, score in trial.scores.items()},
            "cut_short": trial.cut_short,
        }
        for trial in result.trials
    ]
    confirmation = result.confirmation and {"cutoff": str(result.windows.confirmation), **asdict(result.confirmation)}
    outcome = {"winner": result.ranking[0].number, "experiment": result.experiment and result.experiment.experiment}
    about = {"system": result.system, "metric": result.metric}
    return json.dumps(about | outcome | {"confirmation": confirmation, "trials": trials})


def _searched(result: "TuningResult") -> str:
    """The best trials and the present settings, a column for each."""
    shown = {trial.number: trial for trial in [result.trials[0], *result.ranking[:_SHOWN]]}
    titles = {number: f"trial {number}" if number else "present" for number in shown}
    rows = [{"": result.metric} | {titles[number]: f"{trial.score:.4f}" for number, trial in shown.items()}]
    rows += [
        {"": ".".join(key)} | {titles[n]: json.dumps(t.values[key]) for n, t in shown.items() if key in t.values}
        for key in result.trials[-1].values
    ]
    cutoffs, label = ", ".join(map(str, result.windows.search)), " (simulated data)" * result.is_simulated
    return f"The best of {len(result.trials) - 1} trials of {result.system}, at {cutoffs}{label}:\n\n{table(rows)}"


def _confirmed(result: "TuningResult") -> list[str]:
    from altcg_core.evaluation.intervals import BETTER, TOO_FEW

    cutoff, found = result.windows.confirmation, result.confirmation
    if not (found and result.experiment):
        return [
            f"No trial beat the present settings, so there is no experiment, and the days from {cutoff} are unused."
        ]
    name, interval = result.experiment.experiment, f"{found.difference_low:+.4f} to {found.difference_high:+.4f}"
    difference = f"{found.difference:+.4f}" + f" (95% interval {interval})" * (found.verdict != TOO_FEW)
    advice = "" if found.verdict == BETTER else " This test gives no reason to."
    return [
        f"From {cutoff}, which the search never saw, trial {result.ranking[0].number} scores {found.tuned:.4f} and the "
        f"present settings {found.present:.4f}.\nThe difference over {found.judged:,} listings is {difference}: "
        f"{found.verdict}.",
        printable(f"Nothing is published. `altcg publish {name}` makes the winner the deployment.{advice}")
        + f"\nReport: {result.experiment.project.home.folder / 'report.html'}",
    ]
