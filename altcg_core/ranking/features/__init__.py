"""The one definition of features, for training and for scoring."""

from collections.abc import Sequence

import numpy as np

from altcg_core.components import Work
from altcg_core.parallel import in_parallel
from altcg_core.ranking.features.activity import Activity
from altcg_core.ranking.features.affinity import Affinity
from altcg_core.ranking.features.base import Batch, Columns, Family
from altcg_core.ranking.features.covisits import CoVisitCounts
from altcg_core.ranking.features.papers import Demand, Pairwise, Properties, Retrieval, Segments
from altcg_core.ranking.features.text import TextCosine
from altcg_core.ranking.features.walks import Walks

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Retrieval,
        Properties,
        Pairwise,
        Demand,
        Segments,
        TextCosine,
        CoVisitCounts,
        Activity,
        Walks,
        Affinity,
    )
}


class Features:
    def __init__(self, families: Sequence[str], work: Work) -> None:
        self._families = list(in_parallel(lambda name: FAMILIES[name](work), families, work.threads, "features"))

    def columns(self, batch: Batch) -> Columns:
        return {name: values for family in self._families for name, values in family.columns(batch).items()}

    def fill(self, matrix: np.ndarray, names: Sequence[str], batch: Batch) -> None:
        """As `as_matrix` would. A family's columns are copied while they are still in cache."""
        unfilled = dict(zip(names, matrix, strict=True))
        for family in self._families:
            for name, values in family.columns(batch).items():
                if name in unfilled:
                    unfilled.pop(name)[:] = values
        for row in unfilled.values():
            row[:] = np.nan


def as_matrix(columns: Columns, names: Sequence[str], pairs: int) -> np.ndarray:
    """Features by pairs, in the order of `names`. A feature that this fold lacks is missing throughout."""
    matrix = np.empty((len(names), pairs), np.float32)
    for row, name in zip(matrix, names, strict=True):
        row[:] = columns.get(name, np.nan)
    return matrix
