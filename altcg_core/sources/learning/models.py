"""`EmbeddingModel`: the base of the learned models, which are trained on a fold, stored, and asked for embeddings."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from altcg_core.components import FoldContext
from altcg_core.data.catalog import Catalog
from altcg_core.errors import AltcgError
from altcg_core.runtime.code import code_version
from altcg_core.runtime.devices import torch_device
from altcg_core.runtime.parallel import in_parallel
from altcg_core.sources.learning.features import FeatureEncoder
from altcg_core.sources.learning.layers import FeatureTensors
from altcg_core.sources.learning.sampling import RelationSamplers
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.training import Trainable, Trainer, TrainingPlan, mixed_precision
from altcg_core.sources.learning.visits import TICK_BITS, VISIT_GRAPH, VisitGraph
from altcg_core.store.artifacts import BuildResult
from altcg_core.store.atomic import digest

WEIGHTS_FILE, SPEC_FILE, IDS_FILE = "model.safetensors", "model.json", "ids.parquet"
_CHUNK = 2_048
_CURVE_POINTS = 100


class ModelSpec(BaseModel):
    """What `model.json` holds: all that is needed to build a stored network again."""

    settings: dict
    encoding: FeatureEncoder
    ids: int
    """How many rows the table of id vectors has."""
    trained_on: str
    """A digest of the visits, and of the size of their catalog."""


class EmbeddingModel(Trainable):
    """A network together with one catalog's features and visits, on one device."""

    section: ClassVar[type[LearningSettings]]
    inductive: ClassVar[bool] = True
    """Whether it can embed another catalog and graph than those it was trained on."""

    def __init__(
        self,
        spec: ModelSpec,
        id_vocabulary: pa.Array,
        catalog: Catalog,
        graph: VisitGraph,
        device: torch.device,
        seed: int = 0,
    ) -> None:
        """`id_vocabulary` holds the ids of the listings that have an id vector, in the order of that table."""
        self.spec, self.catalog, self.graph, self.device, self.seed = spec, catalog, graph, device, seed
        self.settings, self._id_vocabulary = self.section.model_validate(spec.settings), id_vocabulary
        self.samplers = RelationSamplers.of(graph, device)
        visited = _visit_counts(graph, len(catalog)) > 0
        ids = (pc.index_in(catalog.ids, id_vocabulary).fill_null(-1).to_numpy() + 1) * visited
        self.listings = FeatureTensors.of(spec.encoding.apply(catalog), ids, device)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.network = self.new_network().to(device)

    @abstractmethod
    def new_network(self) -> nn.Module:
        """The network, with its initial weights."""

    @abstractmethod
    def plan(self) -> tuple[TrainingPlan, list[str]]:
        """What to train on, and notices about it."""

    @abstractmethod
    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """These listings' embeddings as references and as candidates, given all the visits."""

    @classmethod
    def untrained(cls, context: FoldContext) -> Self:
        """A new model for the context's fold, with its feature encoder fitted to that catalog."""
        settings, catalog = context.settings(cls.section), context.view.catalog
        graph = VisitGraph.load(context.folder(VISIT_GRAPH))
        id_vocabulary = catalog.ids.take(_most_visited(graph, len(catalog), settings.max_ids))
        spec = ModelSpec(
            settings=settings.model_dump(mode="json"),
            encoding=FeatureEncoder.fit(catalog, settings),
            ids=len(id_vocabulary) + 1,
            trained_on=_digest_of(graph, catalog),
        )
        return cls(spec, id_vocabulary, catalog, graph, torch_device(context.device, context.threads), context.seed)

    @classmethod
    def load(cls, folder: Path, catalog: Catalog, graph: VisitGraph, device: torch.device, seed: int = 0) -> Self:
        """Open a stored model on any catalog and its graph. Id vectors are matched by id, never by row."""
        spec = ModelSpec.model_validate_json((folder / SPEC_FILE).read_bytes())
        id_vocabulary = pq.read_table(folder / IDS_FILE)["listing_id"].combine_chunks()
        model = cls(spec, id_vocabulary, catalog, graph, device, seed)
        if not cls.inductive and spec.trained_on != _digest_of(graph, catalog):
            raise AltcgError(f"The model in {folder} was trained on other visits. `altcg run` trains it again.")
        model.network.load_state_dict(load_file(folder / WEIGHTS_FILE, str(device)), assign=True)
        return model

    def train(self, folder: Path, cache: Path | None, threads: int = 1) -> BuildResult:
        """Train the model and store it in `folder`. Checkpoints go to `cache`, if one is given."""
        name, settings = self.section.section, self.settings
        plan, notices = self.plan()
        summary, curves = {"steps": 0.0}, {}
        if not plan.batches.epoch_size(plan.period):
            notices = [f"`{name}` has no listings seen together to learn from, so it goes by attributes alone."]
        else:
            trainer = Trainer(self, plan, settings)
            checkpoint = cache and cache / "checkpoints" / f"{name}-{self._digest()}.safetensors"
            with _torch_threads(settings.training_threads):
                state = trainer.fit(checkpoint, name, threads)
            parts = np.array_split(state.losses, min(state.steps, _CURVE_POINTS))
            summary, curves = {"steps": state.steps}, {"loss": [float(losses.mean()) for losses in parts]}
            if trainer.validates:
                summary |= {"best_epoch": state.best_epoch, "held_out_recall": max(state.recalls)}
                curves["held_out_recall"] = state.recalls
            else:
                notices.append(f"`{name}` has too few events to hold out the last days, so it never stops early.")
            if state.resumed_at:
                summary["resumed_at_step"] = state.resumed_at
        save_file(self.network.state_dict(), folder / WEIGHTS_FILE)
        pq.write_table(pa.table({"listing_id": self._id_vocabulary}), folder / IDS_FILE)
        (folder / SPEC_FILE).write_text(self.spec.model_dump_json(), "utf-8")
        return BuildResult(summary, notices, curves=curves)

    def embeddings(self, threads: int = 1) -> Iterator[list[np.ndarray]]:
        """Yield all listings' embeddings in row order, a chunk at a time: as references, and as candidates."""
        listings = len(self.catalog)

        def chunk(start: int) -> list[np.ndarray]:
            rows = torch.arange(start, min(start + _CHUNK, listings), device=self.device)
            with torch.no_grad(), mixed_precision(self.device):
                return [side.float().cpu().numpy() for side in self.embed(rows)]

        self.network.eval()
        with _torch_threads(1):
            yield from in_parallel(
                chunk, range(0, listings, _CHUNK), threads if self.device.type == "cpu" else 1, "embeddings"
            )

    def _digest(self) -> str:
        """A hash of all that training depends on, which names its checkpoint."""
        described = self.spec.model_dump() | {"settings": self.settings.identity()}
        recipe = [code_version(type(self)), described, self.seed, self.device.type, self.graph.days]
        content = hashlib.sha256(digest(recipe).encode())
        for values in (*self.listings, self.catalog.number("age_days")):
            content.update(np.ascontiguousarray(values.cpu() if isinstance(values, Tensor) else values).data)
        return content.hexdigest()[:20]


def _visit_counts(graph: VisitGraph, listings: int) -> np.ndarray:
    return np.diff(np.searchsorted(graph.users.entries.keys, np.arange(listings + 1) << TICK_BITS))


def _most_visited(graph: VisitGraph, listings: int, most: int) -> np.ndarray:
    """Rows in rising order."""
    visits = _visit_counts(graph, listings)
    return np.sort(np.argsort(-visits, kind="stable")[: min(most, np.count_nonzero(visits))])


def _digest_of(graph: VisitGraph, catalog: Catalog) -> str:
    content = hashlib.sha256(str(len(catalog)).encode())
    for values in (*graph.users.members, graph.sessions.members.keys):
        content.update(values.data)
    return content.hexdigest()[:20]


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
