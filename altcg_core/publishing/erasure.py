"""Finding what a store still holds of travellers and events that the newest input no longer has."""

from collections.abc import Collection
from functools import cache

import numpy as np
import pyarrow as pa

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events
from altcg_core.data.impressions import Impressions
from altcg_core.data.logs import log_batches
from altcg_core.publishing.mapped import file_of
from altcg_core.publishing.publication import KIND as PUBLICATION
from altcg_core.publishing.publication import Publication
from altcg_core.ranking.audiences import Audiences
from altcg_core.reranking.journeys import Journeys
from altcg_core.reranking.keys import keys_of
from altcg_core.reranking.visits import Visits
from altcg_core.stages.lineage import HAS_USER_VECTORS, is_model
from altcg_core.store.artifacts import Artifact, UnreadableError

_LIST_INDEX = "index.parquet"


def files_to_erase(tables: Artifact, artifacts: Collection[Artifact]) -> dict[str, list[str]]:
    """The files, by artifact, that hold an event which these tables lack. Lists and models sum up many, and stay."""
    log, erased = _Log(tables), {}
    for artifact in artifacts:
        if artifact.kind == "events" and not log.has_events_of(artifact):
            erased[artifact.name] = list(artifact.checksums)
        elif artifact.kind == PUBLICATION and not log.has_travellers_of(artifact):
            groups = (Journeys, Visits, Audiences)
            personal = (file_of(artifact.folder, kind, field).name for kind in groups for field in kind._fields)
            erased[artifact.name] = [name for name in personal if name in artifact.checksums]
    for role in ("events", "graph"):  # The graph, and then the steps that were prepared from it.
        for artifact in artifacts:
            sums_up = (
                is_model(artifact.kind) and artifact.kind != HAS_USER_VECTORS
            ) or _LIST_INDEX in artifact.checksums
            if artifact.inputs.get(role) in erased and not sums_up:
                erased[artifact.name] = list(artifact.checksums)
    return erased


class _Log:
    """The input's events, as marks that can be looked up. What cannot be read counts as missing from it."""

    def __init__(self, tables: Artifact) -> None:
        self._tables = tables
        self._marks = cache(self._read_marks)

    def has_events_of(self, window: Artifact) -> bool:
        """A window numbers its travellers, so its events and impressions are told by their listing and time."""
        if window.inputs.get("input") == self._tables.name:
            return True
        try:
            logs: dict[str, Events | Impressions] = {
                "events": Events.load(window.path),
                "impressions": Impressions.load(window.path),
            }
            listings = keys_of(Catalog.load(window.input("catalog").path).ids)
        except UnreadableError:
            return False
        return all(self._holds(table, listings[log.rows] ^ log.times, by_user=False) for table, log in logs.items())

    def has_travellers_of(self, publication: Artifact) -> bool:
        """Its audiences come from its fold's window, and its journeys name their users."""
        try:
            published, window = Publication(publication), publication.input("lists").input("graph").input("events")
        except UnreadableError:
            return False
        if len(published.audiences.travellers) + len(published.audiences.lists) and not self.has_events_of(window):
            return False
        journeys, listings = published.journeys, keys_of(published.catalog.ids)
        travellers = np.repeat(journeys.keys, np.diff(journeys.offsets))
        return self._holds("events", listings[journeys.rows] ^ journeys.times ^ travellers, by_user=True)

    def _holds(self, table: str, marks: np.ndarray, by_user: bool) -> bool:
        known, (distinct, counts) = self._marks(table, by_user), np.unique(marks, return_counts=True)
        return bool((np.searchsorted(known, distinct, "right") - np.searchsorted(known, distinct) >= counts).all())

    def _read_marks(self, table: str, by_user: bool) -> np.ndarray:
        marks, ids = [np.empty(0, np.int64)], ["listing_id", "user_id"][: 1 + by_user]
        for batch in log_batches(self._tables.path, table, ["timestamp", *ids]):
            times = batch["timestamp"].cast(pa.int64()).to_numpy()
            marks.append(np.bitwise_xor.reduce([times, *(keys_of(batch[name]) for name in ids)]))
        return np.sort(np.concatenate(marks))
