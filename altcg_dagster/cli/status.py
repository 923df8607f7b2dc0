"""What `altcg status` prints, and what a command says of a change to the deployment."""

from collections.abc import Iterator

from altcg_core.config.edits import edits_between, in_words, is_block_list, leaves
from altcg_core.config.settings import SettingsDict
from altcg_core.errors import AltcgError
from altcg_core.publishing.backtests import backtests, changes_since
from altcg_core.publishing.deployment import Deployment, DeploymentHistory
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import experiments
from altcg_core.publishing.records import records_of
from altcg_core.publishing.versions import in_brief
from altcg_dagster.cli.common import table

_MOST_EXPERIMENTS = 10


def status_of(invocation: Invocation) -> Iterator[str]:
    """Each part as soon as it is known, since the last one reads the input."""
    history, records = DeploymentHistory.of(invocation.home), records_of(invocation.home)
    if not (history.live or records):
        raise AltcgError(f"{invocation.home.folder} holds no lists yet. Build them with `altcg run DATA_DIR`.")
    deployed = history.live.declaration.settings if history.live else {}
    yield from _deployment(invocation, history) if history.live else ["Nothing is published."]
    rows = [
        {"experiment": r.experiment, "cutoff": str(r.cutoff), "systems": ", ".join(r.declaration.systems)}
        | {
            "differs from the live settings in": in_brief(
                _changes(
                    deployed, r.declaration.settings | ({"data": deployed.get("data")} if r.follows_deployment else {})
                )
            )
        }
        for r in experiments(history, records)[:_MOST_EXPERIMENTS]
    ]
    if rows:
        yield f"Experiments, which `altcg publish NAME` makes live:\n{table(rows)}"
    try:
        plan = invocation.plan()
    except AltcgError as error:
        yield f"The next refresh would stop. {error}"
        return
    if plan.project.has_data and (judged := backtests(plan)):
        with invocation.home.store.in_use():
            tables = plan.read_recent(min(judged))
            changes = {cutoff: changes_since(record, plan.project, tables) for cutoff, record in judged.items()}
        rows = [
            {"cutoff": str(day), "its input since": f"stale: {in_brief(own)}" if own else "unchanged"}
            for day, own in changes.items()
        ]
        yield f"Backtests. `altcg backfill` repeats one whose input has changed:\n{table(rows)}"


def what_changed(before: Deployment | None, after: Deployment) -> Iterator[str]:
    """A line for each live system, and then one for whatever else differs from the deployment before."""
    for system, record in after.lists.items():
        yield f"Live: {system} at cutoff {record.cutoff}"
    if not before:
        return
    if before.publications == after.publications:
        yield "These are the same lists as before."
    for system, record in before.lists.items():
        if record.publication != after.publications.get(system):
            yield f"No longer live: the earlier lists of {system}, at cutoff {record.cutoff}"
    if changes := _changes(before.declaration.settings, after.declaration.settings):
        yield f"Changed settings: {', '.join(changes)[:300]}"


def _deployment(invocation: Invocation, history: DeploymentHistory) -> Iterator[str]:
    live, now = history.require_live(invocation.home), invocation.declared(history)
    rows = [
        {"system": system, "cutoff": str(record.cutoff), "publication": str(record.publication)}
        | {
            "can roll back to": ", ".join(
                str(old.lists[system].cutoff) for old in history.previous if system in old.lists
            )
        }
        for system, record in live.lists.items()
    ]
    yield f"Live lists. Each has learned from the events before its cutoff:\n{table(rows)}"
    in_force = leaves(now.settings)
    overruled = {
        key: value for key, value in leaves(now.config).items() if in_force.get(key) != value and not is_block_list(key)
    }
    sections = {
        "The deployment's settings, where they are not the defaults:": _changes({}, live.declaration.settings),
        "Edits of the config file, which the next refresh takes through the gate:": _changes(
            live.declaration.settings, now.settings
        ),
        "Edits that a rollback undid. `altcg run --publish` applies them:": in_words(leaves(now.undone)),
        "In the config file, but overruled when the deployment was published:": in_words(overruled),
    }
    yield from ("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def _changes(before: SettingsDict, after: SettingsDict) -> list[str]:
    return in_words(edits_between(before, after))
