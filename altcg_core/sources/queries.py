"""The LLM channel of the long-tail paper (3.1 and 3.6): search for each of a listing's queries, and merge the hits.

semantic = the sum over the queries of 1 / (60 + rank), divided by the list's highest
score    = 0.7 * semantic + 0.3 * (1 - distance / radius)

Encoders barely tell "sleeps 2" from "sleeps 10", or a house from a room in one, and a few bland listings answer the
queries of a whole district. So the score is halved for each of: another kind, another size, another town.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from altcg_core.components import FoldContext, Step
from altcg_core.data.comparisons import difference, distance_km, ratio
from altcg_core.data.references import References
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import merge, reciprocal_rank
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.search import SearchSettings, VectorSearch
from altcg_core.sources.base import Source
from altcg_core.sources.ibknn import Ibknn, IbknnSettings
from altcg_core.store.artifacts import BuildResult
from altcg_core.text.query_table import QUERIES_FILE, QueryVectors, embed_queries, write_queries
from altcg_core.text.settings import EncoderSettings, LlmSettings, QuerySettings
from altcg_core.text.steps import TEXT_INDEX, skipped_result, stored_vectors

_FULL_LIST = 1_000
_ROOM = r"(?i)^\s*((private|shared|hotel)[ _])?room\b"
_MIN_CAPACITY_RATIO, _MAX_CAPACITY_RATIO = 0.7, 2.0
_OTHER_TOWN_KM = 10


def _write_queries(context: FoldContext, folder: Path) -> BuildResult:
    if skipped := skipped_result(context):
        return skipped
    references = context.settings(References).rows(context.view.catalog, context.seed)
    if not len(references):
        return BuildResult({"rows": 0})
    return write_queries(context, folder, references, _within_budget(context, references))


def _within_budget(context: FoldContext, references: np.ndarray) -> np.ndarray:
    """For each catalog row, whether the LLM is asked about it: those with the shortest IBKNN lists are.

    Union fusion shows this source only after IBKNN's list ends, so they gain the most.
    """
    budget, everyone = context.settings(QuerySettings).budget, np.arange(len(context.view.catalog))
    if budget is None or not context.settings(LlmSettings).model:
        return np.isin(everyone, references)
    ibknn = Ibknn(replace(context, sections={IbknnSettings: IbknnSettings()}))  # Its settings change no length.
    rule_filter = context.settings(Rules).filter_for(context.view.catalog)
    lengths = in_parallel(
        lambda shard: ibknn.retrieve(shard, rule_filter, _FULL_LIST).lengths,
        shards(references),
        context.threads,
        "LLM budget",
    )
    return np.isin(everyone, references[np.argsort(np.concatenate(list(lengths)), kind="stable")[:budget]])


def _embed_queries(context: FoldContext, folder: Path) -> BuildResult:
    queries = context.folder(SEARCH_QUERIES)
    return embed_queries(context, queries, folder) if (queries / QUERIES_FILE).exists() else BuildResult({"rows": 0})


SEARCH_QUERIES = Step(
    "search_queries",
    "LLM queries: searches that would find each listing, written by an LLM or else made from metadata.",
    _write_queries,
    uses=(QuerySettings, LlmSettings, EncoderSettings, Rules, References),
    resources=("llm",),
    tool="openai",
    extra="text",
)
QUERY_EMBEDDINGS = Step(
    "query_embeddings",
    "Query embeddings: a vector of each distinct LLM or metadata query, from the text encoder.",
    _embed_queries,
    uses=(EncoderSettings,),
    needs=(SEARCH_QUERIES,),
    tool="pytorch",
    extra="text",
)


class Queries(Source):
    """Candidates from LLM queries: the listings that a vector search for this listing's queries finds."""

    name = "queries"
    uses = (QuerySettings, SearchSettings)
    needs = (TEXT_INDEX, QUERY_EMBEDDINGS)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._settings, self._vectors = context.settings(QuerySettings), None
        if (vectors := stored_vectors(context.folder(QUERY_EMBEDDINGS))) is not None:
            self._vectors = QueryVectors(context.folder(QUERY_EMBEDDINGS), vectors)
            self._search = VectorSearch(context, context.folder(TEXT_INDEX))
            kinds = context.view.catalog.table["property_type"]
            self._is_room = pc.match_substring_regex(kinds, _ROOM).cast("float32").to_numpy()

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        if self._vectors is None or not len(references):
            return Candidates.empty(references)
        vectors = self._vectors.of_references(references)
        _, count, width = vectors.shape
        hits = self._search.search(
            references.repeat(count), vectors.reshape(-1, width), rule_filter, self._settings.hits
        )
        pool = fuse_query_hits(hits, count)
        km = distance_km(self.view.catalog, pool)
        scores = blend_with_distance(pool, km, rule_filter.radius_km, self._settings.distance_weight)
        return pool.with_scores(scores * self._settings.misfit_factor ** self._misfits(pool, km)).top(k)

    def _misfits(self, pool: Candidates, km: np.ndarray) -> np.ndarray:
        """In how many ways each candidate is unlike its reference."""
        capacity = ratio(self.view.catalog.number("sleeps"), pool)
        other_kind = np.abs(difference(self._is_room, pool)) == 1
        return np.sum(
            [other_kind, capacity < _MIN_CAPACITY_RATIO, capacity > _MAX_CAPACITY_RATIO, km > _OTHER_TOWN_KM], axis=0
        )


def fuse_query_hits(hits: Candidates, count: int) -> Candidates:
    """One pool for each listing, by reciprocal rank fusion of the `count` lists of its queries."""
    hits = hits.with_scores(reciprocal_rank(hits))
    pool, _ = merge([hits.take(np.arange(query, len(hits.references), count)) for query in range(count)], add=True)
    return replace(pool, tags=np.zeros_like(pool.tags))  # A tag would be read as a source, not as a query.


def blend_with_distance(pool: Candidates, km: np.ndarray, radius_km: float, weight: float) -> np.ndarray:
    """Each pair's score: its share of the list's highest, mixed with its closeness by `weight`.

    An unknown distance counts as the list's mean one. Where none is known, the queries alone decide.
    """
    semantic, known = pool.scores / pool.each(pool.reduce(np.maximum, pool.scores)), ~np.isnan(km)
    with np.errstate(invalid="ignore"):
        mean_km = pool.reduce(np.add, np.where(known, km, 0).astype(np.float64)) / pool.reduce(np.add, known)
    closeness = 1 - np.where(known, km, pool.each(mean_km)) / radius_km
    return np.where(np.isnan(closeness), semantic, (1 - weight) * semantic + weight * closeness)
