"""The life of a learned model: trained on a fold, stored, and asked for embeddings."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from altcg_core.components import Work
from altcg_core.data.catalog import Catalog
from altcg_core.devices import torch_device
from altcg_core.errors import AltcgError
from altcg_core.learning.features import Encoding
from altcg_core.learning.layers import Listings
from altcg_core.learning.sampling import Samplers
from altcg_core.learning.settings import LearningSettings
from altcg_core.learning.training import Learner, Plan, Trainer, mixed_precision
from altcg_core.learning.visits import TICK_BITS, VISIT_GRAPH, VisitGraph
from altcg_core.parallel import in_parallel
from altcg_core.store.artifacts import Result, code_version, digest

WEIGHTS, DESCRIPTION = "model.safetensors", "model.json"
_CHUNK = 2_048
_CURVE_POINTS = 100


class Description(BaseModel):
    """All that is needed to build a stored network again."""

    settings: dict
    encoding: Encoding
    ids: int
    """The rows of the table of ids."""
    catalog: str
    """A digest of the listings that those rows belong to."""


class Model(Learner):
    """A network with one catalog's listings and visits, on one device."""

    section: ClassVar[type[LearningSettings]]

    def __init__(
        self, description: Description, catalog: Catalog, graph: VisitGraph, device: torch.device, seed: int = 0
    ) -> None:
        self.description, self.catalog, self.graph, self.device, self.seed = description, catalog, graph, device, seed
        self.settings = self.section.model_validate(description.settings)
        self.samplers = Samplers.of(graph, device)
        ids = _id_rows(graph, len(catalog), self.settings.max_ids)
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
    def untrained(cls, work: Work) -> Self:
        settings, catalog = work.options(cls.section), work.view.catalog
        graph = VisitGraph.load(work.folder(VISIT_GRAPH))
        description = Description(
            settings=settings.model_dump(mode="json"),
            encoding=Encoding.fit(catalog, settings),
            ids=int(_id_rows(graph, len(catalog), settings.max_ids).max(initial=0)) + 1,
            catalog=digest(catalog.ids.to_pylist()),
        )
        return cls(description, catalog, graph, torch_device(work.device, work.threads), work.seed)

    @classmethod
    def load(cls, folder: Path, catalog: Catalog, graph: VisitGraph, device: torch.device, seed: int = 0) -> Self:
        """With the catalog and graph that it was trained on, or with any listings and a graph without visits."""
        description = Description.model_validate_json((folder / DESCRIPTION).read_bytes())
        if len(graph.users.entries.keys) and description.catalog != digest(catalog.ids.to_pylist()):
            raise AltcgError(f"The model in {folder} was trained on other listings. `altcg run` trains it again.")
        model = cls(description, catalog, graph, device, seed)
        model.network.load_state_dict(load_file(folder / WEIGHTS, str(device)), assign=True)
        return model

    def train(self, folder: Path, cache: Path | None) -> Result:
        name, settings = self.section.section, self.settings
        plan, notices = self.plan()
        summary, curves = {"steps": 0.0}, {}
        if not plan.examples.count(plan.period):
            notices = [f"`{name}` has no listings seen together to learn from, so it goes by attributes alone."]
        else:
            trainer = Trainer(self, plan, settings)
            with _threads(settings.training_threads):
                state = trainer.fit(cache and cache / "checkpoints" / f"{name}-{self._digest()}.safetensors", name)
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
        (folder / DESCRIPTION).write_text(self.description.model_dump_json(), "utf-8")
        return Result(summary, notices, curves=curves)

    def embeddings(self, threads: int = 1) -> np.ndarray:
        """Every listing as a reference, and then every listing as a candidate."""
        listings = len(self.catalog)
        sides = np.empty((2, listings, self.settings.dimensions), np.float32)

        def fill(start: int) -> None:
            rows = torch.arange(start, min(start + _CHUNK, listings), device=self.device)
            with torch.no_grad(), mixed_precision(self.device):
                for vectors, part in zip(sides, self.embed(rows), strict=True):
                    vectors[start : start + _CHUNK] = part.float().cpu().numpy()

        self.network.eval()
        with _threads(1):
            list(in_parallel(fill, range(0, listings, _CHUNK), threads, "embeddings"))
        return sides

    def _digest(self) -> str:
        """Of all that training depends on."""
        described = self.description.model_dump() | {"settings": self.settings.identity()}
        recipe = [code_version(), described, self.seed, self.device.type, self.graph.days]
        content = hashlib.sha256(digest(recipe).encode())
        for values in (*self.listings, self.catalog.number("age_days"), *self.graph.users.members):
            content.update(np.ascontiguousarray(values.cpu() if isinstance(values, Tensor) else values).data)
        content.update(self.graph.sessions.members.keys.data)
        return content.hexdigest()[:20]


def _id_rows(graph: VisitGraph, listings: int, most: int) -> np.ndarray:
    """Numbers the most visited listings from 1, in catalog order. The others get 0."""
    visits = np.bincount(graph.users.entries.keys >> TICK_BITS, minlength=listings)
    chosen = visits > 0
    chosen[np.argsort(-visits, kind="stable")[most:]] = False
    return (np.cumsum(chosen) * chosen).astype(np.int32)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
