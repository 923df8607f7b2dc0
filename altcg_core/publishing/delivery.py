"""Giving the live lists to the sinks that the settings name."""

from collections.abc import Callable
from contextlib import suppress

from altcg_core.errors import AltcgError
from altcg_core.publishing.browse import FinishedLists
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.following import CatalogFollower
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.records import ListsRecord
from altcg_core.publishing.sinks import deliver
from altcg_core.sections import known_name
from altcg_core.store.atomic import digest
from altcg_core.store.locks import locked


def export(lists: FinishedLists, target: str, table: str | None, k: int | None, tell: Callable[[str], None]) -> int:
    """Writes lists to a file or a URL, and returns the number of rows."""

    def escaped(count: int) -> None:
        tell(f"{count:,} id(s) could run as a formula in a spreadsheet, so each got a leading apostrophe.")

    return deliver(target, lists.tables(k), table, escaped)


def deliver_to_sink(invocation: Invocation, name: str, tell: Callable[[str], None]) -> int:
    """Deliveries take turns, and each looks up what is live in its turn, so a slow one never undoes a later one."""
    sink = invocation.project().settings.sinks[name]
    with locked(invocation.home.folder / f"sink-{name}.lock"):
        lists = FinishedLists(invocation, _live_lists(invocation, name).system, tell=tell)
        return export(lists, sink.url, sink.table, sink.k, tell)


def sink_version(invocation: Invocation, name: str) -> str:
    """A short text that changes whenever a sink should get other lists."""
    project, history, record = (
        invocation.project(),
        DeploymentHistory.of(invocation.home),
        _live_lists(invocation, name),
    )
    catalog = None
    with suppress(AltcgError):  # The last good reading stays in use.
        catalog = CatalogFollower(project, history.require_live(invocation.home).declaration).stamp()
    blocked = sorted(invocation.blocked(history, record.system))
    return digest([project.settings.sinks[name].identity(), record.publication, blocked, catalog])


def _live_lists(invocation: Invocation, name: str) -> ListsRecord:
    live = DeploymentHistory.of(invocation.home).require_live(invocation.home)
    system = invocation.project().settings.sinks[name].system or live.declaration.default_system
    return live.lists[known_name(system, live.lists, "published system")]
