"""Carrying models over from the cutoff where they were trained to later ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from pathlib import Path

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.publishing.identities import work_identity
from altcg_core.publishing.versions import Version, in_brief, version_of
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.atomic import read_json, write_json
from altcg_core.store.home import Home


@dataclass(frozen=True)
class Carried:
    models: dict[str, str] = field(default_factory=dict)
    """The artifact that stands in for each model asset. Empty where they must be trained."""
    notice: str = ""


def record_models(
    project: Project, tables: Artifact, system: str, cutoff: date, models: Mapping[str, Artifact]
) -> None:
    record = {"work": work_identity(project, system), "input": tables.name}
    learned_from = asdict(version_of(project, tables, [system], cutoff, judged=False))
    names = {asset: model.name for asset, model in models.items()}
    write_json(_file(project.home, cutoff, system), record | {"models": names, "version": learned_from})


def carry_over(project: Project, tables: Artifact, systems: Sequence[str], cutoff: date, judged: bool) -> Carried:
    """From the latest cutoff, up to this one, that has sound models for all these systems, which may share some."""
    if not systems:
        return Carried()
    young, obstacles = project.settings.of(RefreshSettings).retrain_days, []
    for day in (cutoff - timedelta(days=age) for age in range(young)):
        records = {system: read_json(_file(project.home, day, system)) for system in systems}
        if not all(records.values()):
            continue
        # Training finds the very same models in the store, and a backtest also studies how they were made.
        if judged and day == cutoff and all(record["input"] == tables.name for record in records.values()):
            return Carried()
        found = (_obstacle(project, tables, system, day, record) for system, record in records.items())
        if obstacle := next(filter(None, found), None):
            obstacles.append(f"those of {day} {obstacle}")
            continue
        models = {asset: name for record in records.values() for asset, name in record["models"].items()}
        return Carried(models, f"At {cutoff} the models of {day} are carried over. `--retrain` trains new ones.")
    return Carried(notice=f"At {cutoff} the models are trained afresh: {obstacles[0]}." if obstacles else "")


def withdrawn_models(home: Home, system: str) -> set[str]:
    """Those that only rolled-back lists have used."""
    if not (published := home.publications(system)):
        return set()
    used = {name for built in published.withdrawn for name in built.origin.get("models", ())}
    return used.difference(published.live.origin.get("models", ()))


def _obstacle(project: Project, tables: Artifact, system: str, day: date, record: dict) -> str | None:
    if record["work"] != work_identity(project, system):
        return "come from other settings, code or data"
    try:
        models = [project.home.store.get(name) for name in record["models"].values()]
        for model in models:
            _ = model.path, model.lineage()  # Reports read the manifests behind it.
    except UnreadableError:
        return "are damaged or gone"
    if any(model.result.summary.get("trees") == 0 for model in models):
        return "had too little history to learn from"
    if withdrawn_models(project.home, system).intersection(record["models"].values()):
        return "were rolled back"
    now, late_days = (
        version_of(project, tables, [system], day, judged=False),
        project.settings.of(RefreshSettings).late_days,
    )
    changes = Version(**record["version"]).changes(now, late_days)
    return f"learned from input that has been corrected ({in_brief(changes)})" if changes else None


def _file(home: Home, cutoff: date, system: str) -> Path:
    return home.folder / "models" / str(cutoff) / f"{system}.json"
