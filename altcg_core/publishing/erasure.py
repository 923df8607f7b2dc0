"""Finding what a store still holds of travellers and events that the newest input no longer has."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events
from altcg_core.publishing.mapped import file_of, map_group
from altcg_core.publishing.publication import KIND as PUBLICATION
from altcg_core.reranking.journeys import Journeys
from altcg_core.reranking.keys import keys_of
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.home import HAS_USER_VECTORS, is_model

_BATCH_ROWS = 1 << 20
_LIST_INDEX = "index.parquet"


def files_to_erase(tables: Artifact, artifacts: Collection[Artifact]) -> dict[str, list[str]]:
    """By artifact. Lists and models sum over many travellers and name none, so they stay."""
    log, erased = _Log(tables), {}
    for artifact in artifacts:
        if artifact.kind == "events" and not log.has_events_of(artifact):
            erased[artifact.name] = list(artifact.checksums)
        elif artifact.kind == PUBLICATION and not log.has_travellers_of(artifact):
            erased[artifact.name] = [file_of(artifact.folder, Journeys, field).name for field in Journeys._fields]
    for role in ("events", "graph"):  # The graph, and then the steps that were prepared from it.
        for artifact in artifacts:
            sums_up = (
                is_model(artifact.kind) and artifact.kind != HAS_USER_VECTORS
            ) or _LIST_INDEX in artifact.checksums
            if artifact.inputs.get(role) in erased and not sums_up:
                erased[artifact.name] = list(artifact.checksums)
    return erased


class _Log:
    """What cannot be read cannot be cleared, so it counts as missing from the log."""

    def __init__(self, tables: Artifact) -> None:
        self._tables, self._file = tables, tables.path / "events.parquet"

    def has_events_of(self, window: Artifact) -> bool:
        """A window numbers its travellers, so its events are told by their listing and time."""
        if window.inputs.get("input") == self._tables.name:
            return True
        try:
            events, ids = Events.load(window.path), Catalog.load(window.input("catalog").path).ids
        except UnreadableError:
            return False
        marks, counts = np.unique(keys_of(ids)[events.rows] ^ events.times, return_counts=True)
        return bool(
            (np.searchsorted(self._marks, marks, "right") - np.searchsorted(self._marks, marks) >= counts).all()
        )

    def has_travellers_of(self, publication: Artifact) -> bool:
        if not publication.result.summary["reranks"]:
            return True
        try:
            keys = map_group(publication.path, Journeys).keys
        except (UnreadableError, FileNotFoundError):
            return False
        return bool(np.isin(keys, self._travellers).all())

    @cached_property
    def _marks(self) -> np.ndarray:
        batches = pq.ParquetFile(self._file).iter_batches(_BATCH_ROWS, columns=["listing_id", "timestamp"])
        marks = [keys_of(batch["listing_id"]) ^ batch["timestamp"].cast(pa.int64()).to_numpy() for batch in batches]
        return np.sort(np.concatenate([np.empty(0, np.int64), *marks]))

    @cached_property
    def _travellers(self) -> np.ndarray:
        batches = pq.ParquetFile(self._file).iter_batches(_BATCH_ROWS, columns=["user_id"])
        return np.concatenate([np.empty(0, np.int64), *(keys_of(batch["user_id"].unique()) for batch in batches)])
