"""Carrying models over from the cutoff where they were trained to later ones."""

from collections.abc import Iterable
from datetime import date

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.publishing.identities import training_identity
from altcg_core.publishing.records import ListsRecord, Models
from altcg_core.publishing.versions import in_brief, version_of
from altcg_core.store.artifacts import Artifact, UnreadableError


def models_to_carry(
    project: Project, tables: Artifact, system: str, cutoff: date, records: Iterable[ListsRecord]
) -> tuple[Models | None, str]:
    """The youngest sound models of these records, if there are any, and a notice that says what happens."""
    oldest, notice = project.settings.of(RefreshSettings).retrain_days, ""
    offered = [record.models for record in records if record.models and record.system == system]
    for models in sorted(offered, key=lambda models: models.trained, reverse=True):
        if not 0 <= (cutoff - models.trained).days < oldest:
            continue
        if not (obstacle := _obstacle(project, tables, system, models)):
            carried = f"At {cutoff} the models of {models.trained} are carried over. `--retrain` trains new ones."
            return models, carried if models.trained < cutoff else ""
        notice = notice or f"New models are trained for {system}, because those of {models.trained} {obstacle}."
    return None, notice


def _obstacle(project: Project, tables: Artifact, system: str, models: Models) -> str | None:
    if models.identity != training_identity(project.settings, system):
        return "were trained with other settings, or by other code"
    try:
        stored = [project.home.store.get(name) for name in models.artifacts.values()]
        for model in stored:
            _ = model.path, model.lineage()  # Reports read the manifests behind it.
    except UnreadableError:
        return "are damaged or gone"
    if any(model.result.summary.get("trees") == 0 for model in stored):
        return "had too little history to learn from"
    now = version_of(project, tables, [system], models.trained, judged=False, folds_of=models.folds_of)
    changes = models.learned_from.changes(now, project.settings.of(RefreshSettings).late_days)
    return f"learned from input that has been corrected ({in_brief(changes)})" if changes else None
