"""Publications in MLflow's model registry. The alias follows the deployment, which alone decides."""

import re
from typing import TYPE_CHECKING, Any

from altcg_core.config.operations import TrackingSettings
from altcg_core.config.project import Project
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.store.artifacts import Artifact
from altcg_dagster.tracking.store import write_once

if TYPE_CHECKING:
    from mlflow import MlflowClient

ALIAS = "live"


def register(project: Project, system: str, publication: Artifact, run_id: str) -> None:
    """Adds a version of the system's model: its ranker, or else its run's files. A serving re-ranker is a second."""
    lists, (main, reranker) = publication.input("lists"), _names(project, system)
    ranked = "ranker" in lists.inputs and lists.input("ranker").checksums
    folders = {main: "/ranker" if ranked else ""} | (
        {reranker: "/reranker"} if "reranker" in publication.inputs else {}
    )
    tags = {"publication": publication.name, "cutoff": publication.result.summary["cutoff"][:10]}

    def write(client: "MlflowClient", _experiment: str) -> None:
        for name in folders.keys() - _versions(client, publication.name):
            if not _model(client, name):
                client.create_registered_model(name)
            client.create_model_version(name, client.get_run(run_id).info.artifact_uri + folders[name], run_id, tags)

    write_once(project, publication.name, folders, write, outdates=ALIAS)


def follow_live(project: Project) -> None:
    """Moves the alias of each system that is or was live to its live publication, or removes it."""
    history = DeploymentHistory.of(project.home)
    live = history.live.publications if history.live else {}
    former = [
        *(system for old in history.previous for system in old.lists),
        *(r.system for r in history.withdrawn),
    ]

    def write(client: "MlflowClient", _experiment: str) -> None:
        for system in {*live, *former}:
            versions = _versions(client, live[system]) if system in live else {}
            for name in _names(project, system):
                model = _model(client, name)
                aliased = str(model.aliases.get(ALIAS, "")) if model else ""
                if name in versions and aliased != versions[name]:
                    client.set_registered_model_alias(name, ALIAS, versions[name])
                elif aliased and name not in versions:
                    client.delete_registered_model_alias(name, ALIAS)

    write_once(project, ALIAS, live, write)


def _names(project: Project, system: str) -> tuple[str, str]:
    name = re.sub(r"[^\w-]+", "-", f"{project.settings.of(TrackingSettings).experiment}-{system}").strip("-")
    return name, f"{name}.reranker"


def _model(client: "MlflowClient", name: str) -> Any:
    return next(iter(client.search_registered_models(f"name = '{name}'")), None)


def _versions(client: "MlflowClient", publication: str) -> dict[str, str]:
    found = client.search_model_versions(f"tags.publication = '{publication}'")
    return {version.name: str(version.version) for version in found}
