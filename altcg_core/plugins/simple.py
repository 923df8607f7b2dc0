"""Base classes for plugins that work on pandas tables, with no kernels and no shards."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from altcg_core.components import Component, FoldContext, Step
from altcg_core.data.catalog import Catalog
from altcg_core.data.own_tables import load_pairs, save_pairs
from altcg_core.data.reading.columns import plain_name
from altcg_core.data.truth import Outcome
from altcg_core.errors import AltcgError
from altcg_core.evaluation.metrics import Judged, Metric, PerListing
from altcg_core.lists.candidates import Candidates, look_up
from altcg_core.lists.fusion import Fusion, merge, reciprocal_rank
from altcg_core.plugins.frames import events_frame, listings_frame
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import admitted
from altcg_core.sources.base import Source
from altcg_core.store.artifacts import BuildResult

_PAIRS = "pairs.parquet"


class Side:
    """The references or the candidates of some pairs. `side.price` or `side["price"]` has a value for each pair."""

    def __init__(self, listings: pd.DataFrame, rows: np.ndarray) -> None:
        self._listings, self._rows = listings, rows

    def __getitem__(self, column: str) -> pd.Series:
        return pd.Series(self._listings[column].array.take(self._rows), name=column)

    def __getattr__(self, column: str) -> pd.Series:
        return self[column]


class _WithTables(Component):
    """A component that reads its fold as pandas tables."""

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self.context = context

    @cached_property
    def listings(self) -> pd.DataFrame:
        """The catalog as of the cutoff, with the team's own columns. Columns may be added, but rows must stay."""
        return listings_frame(self.view.catalog)

    @cached_property
    def events(self) -> pd.DataFrame:
        """The events before the cutoff: user, session, listing_id, timestamp, event_type, guests and nights."""
        return events_frame(self.view)


class SimpleSource(_WithTables, Source):
    """A source that gives all its pairs as one table. altcg stores it, applies the rules and cuts the lists."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            about = f"All the pairs of `{cls.name}`. {str(inspect.getdoc(cls)).splitlines()[0]}"
            earlier = tuple(step for step in cls.needs if getattr(step.build, "__name__", "") != "_store")
            cls.needs = (Step(f"{cls.name}_pairs", about, cls._store, cls.uses, earlier, code=(cls,)),)

    @abstractmethod
    def pairs(self) -> pd.DataFrame:
        """The columns `reference_id`, `candidate_id` and `score`. A higher score is better."""

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        return admitted(self._lists.take(references), rule_filter).head(k)

    @cached_property
    def _lists(self) -> Candidates:
        return load_pairs(self.context.folder(self.needs[0]) / _PAIRS, len(self.view.catalog))

    @classmethod
    def _store(cls, context: FoldContext, folder: Path) -> BuildResult:
        table, ids = cls(context).pairs(), ["reference_id", "candidate_id"]
        if not isinstance(table, pd.DataFrame) or {*ids, "score"} - set(table):
            raise AltcgError(f"`{cls.name}` must give a DataFrame with reference_id, candidate_id and score.")
        references, rows = (context.view.catalog.rows_of(pa.array(table[n].astype(str), pa.string())) for n in ids)
        scores = _floats(table["score"], len(table), f"The score of `{cls.name}`")
        known = pd.DataFrame({"reference": references, "row": rows, "score": scores}).query("reference >= 0 <= row")
        if len(table) and known.empty and table.candidate_id.notna().any():
            raise AltcgError(f"`{cls.name}` gives no pair of known listings. Its ids must be those in `listing_id`.")
        best = known[np.isfinite(known.score)].groupby(["reference", "row"], as_index=False, sort=False).score.max()
        return BuildResult({"rows": save_pairs(folder / _PAIRS, *(best[name].to_numpy() for name in best))})


class SimpleFeatures(_WithTables, Family):
    """Features of a pair, from the columns of `self.listings`. Add columns to that in `prepare`."""

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        _ = self.listings  # Before any thread asks for it.
        self.prepare()

    def prepare(self) -> None:
        """Runs once for each fold."""

    @abstractmethod
    def values(self, reference: Side, candidate: Side) -> Mapping[str, ArrayLike]:
        """A number for each pair, under each feature's name. A pair's must not depend on the other pairs."""

    def columns(self, batch: PairBatch) -> Columns:
        pairs = batch.pairs
        values = self.values(Side(self.listings, pairs.owners), Side(self.listings, pairs.rows))
        return {
            f"{self.name}_{plain_name(name)}": _floats(own, len(pairs.rows), f"The feature {name!r} of `{self.name}`")
            for name, own in values.items()
        }


class SimpleFusion(Fusion):
    """A way to merge lists that scores each pair from what the sources said of it."""

    @abstractmethod
    def scores(self, ranks: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> ArrayLike:
        """A score for each pair, where higher is better.

        `ranks`, from 1, and `scores` have a row for each pair and a column for each source. They are NaN where that
        source did not find the pair.
        """

    def merged(self, sources: Sequence[Candidates], weights: Sequence[float]) -> tuple[Candidates, np.ndarray]:
        pool, support = merge([lists.with_scores(reciprocal_rank(lists)) for lists in sources], add=False)
        found = [(lists, pool.locate_in(lists)) for lists in sources]
        ranks = np.column_stack([look_up(lists.positions.astype(np.float32) + 1, at, np.nan) for lists, at in found])
        scores = np.column_stack([look_up(lists.scores, at, np.nan) for lists, at in found])
        fused = _floats(self.scores(ranks, scores, np.array(weights)), len(pool.rows), f"The fusion `{self.name}`")
        if not np.isfinite(fused).all():
            raise AltcgError(f"The fusion `{self.name}` leaves a pair without a score. Use np.nansum or np.nanmax.")
        return pool.with_scores(fused), support


class SimpleMetric(Metric):
    """A measure of the top `k` of each list. Its average is reported under its name."""

    k: ClassVar[int] = 10

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self.listings = listings_frame(catalog)

    @abstractmethod
    def values(self, pairs: pd.DataFrame, reference: Side, candidate: Side) -> pd.Series:
        """A value for each `reference_id`, which is its index. A list without one is left out of the average.

        `pairs` has `reference_id`, `candidate_id`, `rank`, and whether a later session held both: `relevant`.
        """

    def per_listing(self, judged: Judged) -> PerListing:
        top = judged.lists.head(self.k)
        reference, candidate = Side(self.listings, top.owners), Side(self.listings, top.rows)
        outcomes = look_up(judged.truth.tags, top.locate_in(judged.truth), 0)
        pairs = pd.DataFrame({"reference_id": reference.listing_id, "candidate_id": candidate.listing_id})
        pairs = pairs.assign(rank=top.positions + 1, relevant=outcomes & np.uint8(Outcome.CO_SESSION) > 0)
        values, ids = self.values(pairs, reference, candidate), Side(self.listings, top.references).listing_id
        if not (isinstance(values, pd.Series) and values.index.is_unique and values.index.isin(ids).all()):
            raise AltcgError(f"The metric `{self.name}` must give a Series whose index is `reference_id`.")
        return {f"lists/{self.name}": _floats(values.astype(float).reindex(ids), len(ids), f"The metric `{self.name}`")}


def _floats(values: Any, count: int, what: str) -> np.ndarray:
    try:
        floats = pd.Series(values).to_numpy(np.float32, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise AltcgError(f"{what} must be numbers: {error}.") from None
    if len(floats) != count:
        raise AltcgError(f"{what} has {len(floats):,} values, for {count:,} pairs.")
    return floats
