"""The cutoffs that have been judged: which are done, which are stale, and which are due."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.publishing.identities import work_identity
from altcg_core.publishing.versions import Version, full_test_window, version_of
from altcg_core.stages import report
from altcg_core.stages.input import timeline
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import read_all, write_json


@dataclass(frozen=True)
class Backtest:
    cutoff: date
    data: str | None
    work: dict[str, str]
    """The identity of each system's work."""
    carried: bool
    """Whether its models came from an earlier run."""
    input: str
    findings: str
    conversion: str | None
    version: Version

    def changes(self, project: Project, tables: Artifact) -> list[str]:
        """What is different now in the input that it read. With any, it is stale."""
        systems = [name for name in self.work if name in project.settings.systems]
        if tables.name == self.input or not systems:
            return []
        return self.version.changes(version_of(project, tables, systems, self.cutoff, judged=True))

    def make_latest(self, project: Project) -> None:
        """`export` and `report` default to the last cutoff built, which must not depend on who finished last."""
        home = project.home
        for built in home.built():
            if built.cutoff == self.cutoff and built.system in self.work:
                home.record(built.system, self.cutoff, home.store.get(built.artifact))
        conversion = home.store.find(self.conversion) if self.conversion else None
        report.remember(project, self.cutoff, home.store.get(self.findings), conversion)


def record_backtest(
    project: Project, cutoff: date, found: Artifact, conversion: Artifact | None, carried: bool
) -> None:
    tables, systems = found.input("truth").input("input"), found.settings["systems"]
    work, version = _work(project, systems), version_of(project, tables, systems, cutoff, judged=True)
    studied = conversion.name if conversion else None
    backtest = Backtest(cutoff, project.settings.data, work, carried, tables.name, found.name, studied, version)
    write_json(project.home.folder / "judged" / f"{cutoff}.json", asdict(backtest))


def backtests(project: Project) -> dict[date, Backtest]:
    """Those of the project's data folder, in order."""
    stored = map(_backtest, read_all(sorted(project.home.folder.glob("judged/*.json"))))
    return {backtest.cutoff: backtest for backtest in stored if backtest.data == project.settings.data}


def finished(
    project: Project, tables: Artifact, systems: Sequence[str], cutoffs: Sequence[date]
) -> dict[date, Backtest]:
    """The cutoffs that a backfill of these systems would only repeat. Lists that were pruned on purpose stay so."""
    store, work = project.home.store, _work(project, systems)
    lists = [built for built in project.home.built() if built.system in systems and built.cutoff in cutoffs]
    damaged = {built.cutoff for built in lists if not store.find(built.artifact)}
    return {
        cutoff: backtest
        for cutoff, backtest in backtests(project).items()
        if cutoff in cutoffs and cutoff not in damaged and backtest.work == work and not backtest.carried
        if store.find(backtest.findings) and not backtest.changes(project, tables)
    }


def due(project: Project, tables: Artifact) -> list[date]:
    """Cutoffs that were judged before their test window filled, and the latest full one unless a neighbour was."""
    days, window, judged = timeline(project, tables), full_test_window(project.settings), backtests(project)
    latest, apart = days.end.date() - window, project.settings.of(RefreshSettings).evaluate_days
    filled = [day for day in judged if day <= latest]
    cutoffs = [day for day in filled if str(day + window) > judged[day].version.end]
    if latest > days.first.date() and all((latest - day).days >= apart for day in filled):
        cutoffs.append(latest)
    return cutoffs


def _work(project: Project, systems: Sequence[str]) -> dict[str, str]:
    return {name: work_identity(project, name) for name in systems}


def _backtest(fields: dict[str, Any]) -> Backtest:
    return replace(
        Backtest(**fields), cutoff=date.fromisoformat(fields["cutoff"]), version=Version(**fields["version"])
    )
