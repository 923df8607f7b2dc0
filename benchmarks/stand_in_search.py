"""`python -m benchmarks.stand_in_search HOME`: index and search random vectors for the last lists' references."""

import sys
from pathlib import Path

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.config.project import Project
from altcg_core.data.view import AsOfView
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.records import records_of
from altcg_core.rules.hard import Rules
from altcg_core.search import SearchSettings, VectorSearch, save_index
from altcg_core.search.index import open_index
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import BuildResult
from altcg_core.store.lists import write_lists

DIMENSIONS, K, CHUNK = 384, 300, 65_536


def main(project: Project) -> None:
    store = project.home.store
    view = load_view(store.get(records_of(project.home)[0].lists).input("graph").path)
    index = store.build("stand_in_index", {}, {}, lambda folder: save_index(folder, _vectors(len(view.catalog))))
    store.build("stand_in_search", {}, {}, lambda folder: _search(project, view, index.path, folder))


def _vectors(listings: int):
    """Each chunk is a fresh shuffle of the same random vectors, which is quicker than drawing more."""
    rng = np.random.default_rng(0)
    some = (rng.standard_normal((CHUNK, DIMENSIONS)) / DIMENSIONS**0.5).astype(np.float16)
    for start in range(0, listings, CHUNK):
        yield some[rng.permutation(CHUNK)[: listings - start]]


def _search(project: Project, view: AsOfView, index: Path, folder: Path) -> BuildResult:
    search = VectorSearch(FoldContext(view, {SearchSettings: SearchSettings()}), index)
    rule_filter = Rules().filter_for(view.catalog)
    vectors, workers = open_index(index, len(view.catalog)), project.settings.workers
    stored = write_lists(
        folder,
        view.catalog.references,
        lambda rows: search.search(rows, vectors[rows], rule_filter, K),
        workers,
        "search",
    )
    assert np.median(stored.lengths) == K
    return BuildResult()


if __name__ == "__main__":
    main(Invocation.of(Path(sys.argv[1])).project())
