"""A team's own embeddings as sources. The score is the cosine."""

from functools import cache, partial, update_wrapper
from pathlib import Path

import numpy as np

from altcg_core.components import FoldContext, Step
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.rules.filter import RuleFilter
from altcg_core.search import SearchSettings, VectorSearch, save_index
from altcg_core.search.index import open_index
from altcg_core.search.vectors import StoredVectors
from altcg_core.sources.base import Source
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import BuildResult

_STATED = "stated.parquet"
_ALREADY_UNIT = 2e-3  # Rounding to float16 moves a length by less. Scaling such vectors again would reorder ties.


class OwnVectors(Source):
    """The listings whose vectors are nearest. One without a vector has no list, and is in none."""

    on_request = True
    uses = (SearchSettings,)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._vectors, self._stated = stored_index(context, self.needs[0])
        self._search = VectorSearch(context, context.folder(self.needs[0]))

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        own, lengths = references[self._stated[references]], np.zeros(len(references), np.int64)
        if not len(own):
            return Candidates.empty(references)
        rule_filter = rule_filter._replace(eligible=rule_filter.eligible & self._stated)
        lists = self._search.search(own, self._vectors[own], rule_filter, k)
        lengths[self._stated[references]] = lists.lengths
        return Candidates(references, offsets_of(lengths), lists.rows, lists.scores, lists.tags)


@cache
def vectors_source(name: str) -> type[Source]:
    """The source of the table `embeddings/NAME`."""
    about = f"The listings whose vectors in your table embeddings/{name} are nearest to this one's."
    fields = {"name": name, "needs": (index_step(name),), "__doc__": about, "__module__": __name__}
    return type(name, (OwnVectors,), fields)


@cache
def index_step(name: str) -> Step:
    """The step that indexes the table `embeddings/NAME` for a fold."""
    about = f"The FAISS index of your table embeddings/{name}."
    return Step(f"{name}_index", about, update_wrapper(partial(_index, name), _index), tool="faiss")


def stored_index(context: FoldContext, step: Step) -> tuple[StoredVectors, np.ndarray]:
    """The vectors that an `index_step` stored, and whether each listing has one."""
    folder = context.folder(step)
    return open_index(folder, len(context.view.catalog)), load_arrays(folder / _STATED)["stated"].view(bool)


def _index(name: str, context: FoldContext, folder: Path) -> BuildResult:
    catalog, tables = context.view.catalog, context.view.own_tables
    vectors, stated = np.zeros((len(catalog), 1), np.float32), np.zeros(len(catalog), bool)
    for rows, batch in tables.vectors(f"embeddings.{name}", catalog) if tables else ():
        if batch.shape[1] != vectors.shape[1]:
            vectors = np.zeros((len(catalog), batch.shape[1]), np.float32)
        lengths = np.linalg.norm(batch.astype(np.float64), axis=1)
        is_kept = (lengths == 0) | (np.abs(lengths - 1) < _ALREADY_UNIT)
        vectors[rows], stated[rows] = batch / np.where(is_kept, 1, lengths)[:, None], lengths > 0
    save_arrays(folder / _STATED, {"stated": stated.view(np.uint8)})
    return BuildResult(save_index(folder, vectors).summary | {"with_vector": int(stated.sum())})
