"""Storing a fold's search queries and their embeddings: the same number for each reference listing, in row order."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.components import FoldContext
from altcg_core.errors import AltcgError
from altcg_core.search.vectors import StoredVectors, npy_writer
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import BuildResult
from altcg_core.text.generation import METADATA, MODEL, query_writer
from altcg_core.text.listing import CHUNK, listings_of
from altcg_core.text.servers import llm_endpoint
from altcg_core.text.settings import EncoderSettings, LlmSettings, QuerySettings
from altcg_core.text.steps import store_embeddings

QUERIES_FILE, _ROWS, _VECTOR_INDEXES = "queries.parquet", "rows.parquet", "numbers.npy"
_SCHEMA = pa.schema({"listing_id": pa.string(), "query": pa.large_string(), "origin": pa.string()})


def write_queries(context: FoldContext, folder: Path, references: np.ndarray, ask_llm: np.ndarray) -> BuildResult:
    """Write the references' queries to `folder`. `ask_llm` marks the catalog rows that the LLM is asked about."""
    settings, llm, catalog = context.settings(QuerySettings), context.settings(LlmSettings), context.view.catalog
    open_endpoint = context.resources["llm"].endpoint if "llm" in context.resources else llm_endpoint
    logs, origins = (context.cache or folder).parent / "logs", Counter[str]()
    rating_line = context.settings(EncoderSettings).rating_line
    with (
        query_writer(
            settings, llm, lambda: open_endpoint(llm, logs, context.device, context.threads), context.cache, rating_line
        ) as writer,
        pq.ParquetWriter(folder / QUERIES_FILE, _SCHEMA, compression="lz4") as file,
    ):
        for rows, listings in listings_of(catalog, references):
            texts, made_by = zip(*chain.from_iterable(writer.write(listings, ask_llm[rows].tolist())), strict=True)
            file.write_table(pa.table([catalog.ids.take(rows.repeat(settings.count)), texts, made_by], schema=_SCHEMA))
            origins.update(made_by)
    save_arrays(folder / _ROWS, {"row": references})
    shares = {f"{origin}_share": origins[origin] / origins.total() for origin in (MODEL, METADATA)}
    notice = "No LLM is configured, so 100% of the search queries are made from metadata. `[llm]` sets one up."
    if llm.model:
        notice = (
            f"Search queries: {shares['model_share']:.1%} by {llm.model}, {shares['metadata_share']:.1%} from metadata."
        )
    preview = next(pq.ParquetFile(folder / QUERIES_FILE).iter_batches(settings.count)).to_pylist()
    return BuildResult({"rows": origins.total(), **shares, **writer.counts}, [notice], preview)


def embed_queries(context: FoldContext, queries: Path, folder: Path) -> BuildResult:
    """Store a vector for each distinct query of each chunk of listings, and which vector each query has.

    Queries name places, so different chunks share few.
    """
    file, references = pq.ParquetFile(queries / QUERIES_FILE), load_arrays(queries / _ROWS)
    count = file.metadata.num_rows // len(references["row"])
    save_arrays(folder / _ROWS, references)

    def chunks() -> Iterator[list[str]]:
        first = 0
        for group in range(file.num_row_groups):
            encoded = file.read_row_group(group, ["query"])["query"].combine_chunks().dictionary_encode()
            append((encoded.indices.to_numpy() + first).reshape(-1, count))
            first += len(encoded.dictionary)
            for start in range(0, len(encoded.dictionary), CHUNK):
                yield encoded.dictionary[start : start + CHUNK].to_pylist()

    with npy_writer(folder / _VECTOR_INDEXES) as append:
        return store_embeddings(context, folder, "query", chunks())


class QueryVectors:
    """Reads the query embeddings that `embed_queries` stored."""

    def __init__(self, folder: Path, vectors: StoredVectors) -> None:
        self._vectors, self._vector_indexes = vectors, StoredVectors.of_npy(folder / _VECTOR_INDEXES)
        self._rows = load_arrays(folder / _ROWS)["row"]

    def of_references(self, references: np.ndarray) -> np.ndarray:
        """These listings' query vectors, in the shape (references, queries, dimensions)."""
        indexes = np.searchsorted(self._rows, references.astype(self._rows.dtype)).clip(max=len(self._rows) - 1)
        if (self._rows[indexes] != references).any():
            raise AltcgError("Search queries are written only for the listings that `[references]` chooses.")
        return self._vectors[self._vector_indexes[indexes]]
