"""The life of a learned model: trained on a fold, stored, and asked for embeddings."""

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
from altcg_core.sources.learning.features import Encoding
from altcg_core.sources.learning.layers import Listings
from altcg_core.sources.learning.sampling import Samplers
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.training import Learner, Plan, Trainer, mixed_precision
from altcg_core.sources.learning.visits import TICK_BITS, VISIT_GRAPH, VisitGraph
from altcg_core.store.artifacts import BuildResult
from altcg_core.store.atomic import digest

WEIGHTS, DESCRIPTION, IDS = "model.safetensors", "model.json", "ids.parquet"
_CHUNK = 2_048
_CURVE_POINTS = 100


class Description(BaseModel):
    """All that is needed to build a stored network again."""

    settings: dict
    encoding: Encoding
    ids: int
    """The rows of the table of ids."""
    trained_on: str
    """A digest of the visits, and of the size of their catalog."""


class Model(Learner):
    """A network with one catalog's listings and visits, on one device."""

    section: ClassVar[type[LearningSettings]]
    travels: ClassVar[bool] = True
    """Whether it can embed another catalog and graph than those it was trained on."""

    def __init__(
        self,
        description: Description,
        named: pa.Array,
        catalog: Catalog,
        graph: VisitGraph,
        device: torch.device,
        seed: int = 0,
    ) -> None:
        """`named` holds the ids of the listings that have a vector of their own, in the order of the table."""
        self.description, self.catalog, self.graph, self.device, self.seed = description, catalog, graph, device, seed
        self.settings, self._named = self.section.model_validate(description.settings), named
        self.samplers = Samplers.of(graph, device)
        ids = (pc.index_in(catalog.ids, named).fill_null(-1).to_numpy() + 1) * (_visits(graph, len(catalog)) > 0)
        self.listings = Listings.of(description.encoding.apply(catalog), ids, device)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.network = self.new_network().to(device)

    @abstractmethod
    def new_network(self) -> nn.Module: ...

    @abstractmethod
    def plan(self) -> tuple[Plan, list[str]]:
        """What to train on, and notices about it."""

    @abstractmethod
    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """These listings as references and as candidates, from all the visits."""

    @classmethod
    def untrained(cls, context: FoldContext) -> Self:
        settings, catalog = context.settings(cls.section), context.view.catalog
        graph = VisitGraph.load(context.folder(VISIT_GRAPH))
        named = catalog.ids.take(_most_visited(graph, len(catalog), settings.max_ids))
        description = Description(
            settings=settings.model_dump(mode="json"),
            encoding=Encoding.fit(catalog, settings),
            ids=len(named) + 1,
            trained_on=_digest_of(graph, catalog),
        )
        return cls(description, named, catalog, graph, torch_device(context.device, context.threads), context.seed)

    @classmethod
    def load(cls, folder: Path, catalog: Catalog, graph: VisitGraph, device: torch.device, seed: int = 0) -> Self:
        """With any catalog and its graph. Learned vectors are matched to listings by id, never by row."""
        description = Description.model_validate_json((folder / DESCRIPTION).read_bytes())
        named = pq.read_table(folder / IDS)["listing_id"].combine_chunks()
        model = cls(description, named, catalog, graph, device, seed)
        if not cls.travels and description.trained_on != _digest_of(graph, catalog):
            raise AltcgError(f"The model in {folder} was trained on other visits. `altcg run` trains it again.")
        model.network.load_state_dict(load_file(folder / WEIGHTS, str(device)), assign=True)
        return model

    def train(self, folder: Path, cache: Path | None, threads: int = 1) -> BuildResult:
        name, settings = self.section.section, self.settings
        plan, notices = self.plan()
        summary, curves = {"steps": 0.0}, {}
        if not plan.examples.count(plan.period):
            notices = [f"`{name}` has no listings seen together to learn from, so it goes by attributes alone."]
        else:
            trainer = Trainer(self, plan, settings)
            checkpoint = cache and cache / "checkpoints" / f"{name}-{self._digest()}.safetensors"
            with _threads(settings.training_threads):
                state = trainer.fit(checkpoint, name, threads)
            stretches = np.array_split(state.losses, min(state.steps, _CURVE_POINTS))
            summary, curves = {"steps": state.steps}, {"loss": [float(losses.mean()) for losses in stretches]}
            if trainer.validates:
                summary |= {"best_epoch": state.best_epoch, "held_out_recall": max(state.recalls)}
                curves["held_out_recall"] = state.recalls
            else:
                notices.append(f"`{name}` has too few events to hold out the last days, so it never stops early.")
            if state.resumed_at:
                summary["resumed_at_step"] = state.resumed_at
        save_file(self.network.state_dict(), folder / WEIGHTS)
        pq.write_table(pa.table({"listing_id": self._named}), folder / IDS)
        (folder / DESCRIPTION).write_text(self.description.model_dump_json(), "utf-8")
        return BuildResult(summary, notices, curves=curves)

    def embeddings(self, threads: int = 1) -> Iterator[list[np.ndarray]]:
        """The listings in row order, a chunk at a time: as references, and as candidates."""
        listings = len(self.catalog)

        def chunk(start: int) -> list[np.ndarray]:
            rows = torch.arange(start, min(start + _CHUNK, listings), device=self.device)
            with torch.no_grad(), mixed_precision(self.device):
                return [side.float().cpu().numpy() for side in self.embed(rows)]

        self.network.eval()
        with _threads(1):
            yield from in_parallel(
                chunk, range(0, listings, _CHUNK), threads if self.device.type == "cpu" else 1, "embeddings"
            )

    def _digest(self) -> str:
        """Of all that training depends on."""
        described = self.description.model_dump() | {"settings": self.settings.identity()}
        recipe = [code_version(type(self)), described, self.seed, self.device.type, self.graph.days]
        content = hashlib.sha256(digest(recipe).encode())
        for values in (*self.listings, self.catalog.number("age_days")):
            content.update(np.ascontiguousarray(values.cpu() if isinstance(values, Tensor) else values).data)
        return content.hexdigest()[:20]


def _visits(graph: VisitGraph, listings: int) -> np.ndarray:
    return np.diff(np.searchsorted(graph.users.entries.keys, np.arange(listings + 1) << TICK_BITS))


def _most_visited(graph: VisitGraph, listings: int, most: int) -> np.ndarray:
    """Rows in rising order."""
    visits = _visits(graph, listings)
    return np.sort(np.argsort(-visits, kind="stable")[: min(most, np.count_nonzero(visits))])


def _digest_of(graph: VisitGraph, catalog: Catalog) -> str:
    content = hashlib.sha256(str(len(catalog)).encode())
    for values in (*graph.users.members, graph.sessions.members.keys):
        content.update(values.data)
    return content.hexdigest()[:20]


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
