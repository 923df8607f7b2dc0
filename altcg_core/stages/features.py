"""The features of a fold's pairs, for training a ranker and for scoring with it."""

from collections.abc import Sequence

from altcg_core.config.project import Project
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.stages.steps import Artifacts, context_for
from altcg_core.store.artifacts import Artifact


def features_of(project: Project, families: Sequence[str], graph: Artifact, steps: Artifacts) -> PairFeatures:
    """Prepare these feature families for the fold of `graph`."""
    kinds = project.settings.families(families)
    return PairFeatures(kinds, context_for(project, kinds, graph, steps))
