"""The steps from a fold to a searchable index, and the source that searches it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from altcg_core.components import FoldContext, Step
from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.runtime.devices import torch_device
from altcg_core.search import VectorSearch, save_index
from altcg_core.search.vectors import StoredVectors, npy_writer
from altcg_core.sources.base import Source
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.visits import VISIT_GRAPH, VisitGraph
from altcg_core.store.artifacts import BuildResult

if TYPE_CHECKING:
    from altcg_core.sources.learning.models import EmbeddingModel

SIDES = ("references", "candidates")


class EmbeddingSteps:
    """The three steps of a learned source: `model`, `embeddings` and `index`.

    `title` names the model in Dagster. `model_class` imports it only when it is needed, because that loads torch.
    """

    def __init__(
        self, section: type[LearningSettings], title: str, model_class: Callable[[], type["EmbeddingModel"]]
    ) -> None:
        name, self.model_class = section.section, model_class
        self.model = Step(
            f"{name}_model",
            f"The {title} model, trained on the fold's visit graph.",
            self._train,
            (section,),
            (VISIT_GRAPH,),
            tool="pytorch",
            code=(model_class,),
            extra="deep",
        )
        self.embeddings = Step(
            f"{name}_embeddings",
            f"{title} embeddings: every listing's vectors, as a reference and as a candidate.",
            self._embed,
            needs=(VISIT_GRAPH, self.model),
            tool="pytorch",
            extra="deep",
        )
        self.index = Step(
            f"{name}_index",
            f"The FAISS index of the {title} embeddings, for nearest-neighbour search.",
            self._index,
            needs=(self.embeddings,),
            tool="faiss",
        )

    def queries(self, context: FoldContext) -> StoredVectors:
        """Every listing's embedding as a reference, which is what the index is searched with."""
        return self._stored(context, SIDES[0])

    def embed_new(self, model_folder: Path, listings: Catalog) -> np.ndarray:
        """Query vectors, from attributes alone, for listings that the model has never seen."""
        import torch

        model = self.model_class().load(model_folder, listings, VisitGraph.empty(), torch.device("cpu"))
        return np.concatenate([references for references, _ in model.embeddings()])

    def _train(self, context: FoldContext, folder: Path) -> BuildResult:
        return self.model_class().untrained(context).train(folder, context.cache, context.threads)

    def _embed(self, context: FoldContext, folder: Path) -> BuildResult:
        graph, device = VisitGraph.load(context.folder(VISIT_GRAPH)), torch_device(context.device, context.threads)
        model = self.model_class().load(context.folder(self.model), context.view.catalog, graph, device, context.seed)
        with npy_writer(folder / f"{SIDES[0]}.npy") as references, npy_writer(folder / f"{SIDES[1]}.npy") as candidates:
            for as_references, as_candidates in model.embeddings(context.threads):
                references(as_references)
                candidates(as_candidates)
        return BuildResult({"rows": len(context.view.catalog), "dimensions": model.settings.dimensions})

    def _index(self, context: FoldContext, folder: Path) -> BuildResult:
        return save_index(folder, self._stored(context, SIDES[1]))

    def _stored(self, context: FoldContext, side: str) -> StoredVectors:
        return StoredVectors.of_npy(context.folder(self.embeddings) / f"{side}.npy")


class LearnedSource(Source):
    """The base of the sources that search an index of learned embeddings. A subclass sets `steps`."""

    steps: ClassVar[EmbeddingSteps]

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._queries = self.steps.queries(context)
        self._search = VectorSearch(context, context.folder(self.steps.index))

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        return self._search.search(references, self._queries[references], rule_filter, k)
