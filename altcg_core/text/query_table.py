"""A fold's queries on disk: the same number for each catalog row, in row order."""

from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.components import Work
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Result
from altcg_core.text.generation import METADATA, MODEL, query_writer
from altcg_core.text.listing import CHUNK, listings_of
from altcg_core.text.servers import llm_endpoint
from altcg_core.text.settings import EncoderSettings, LlmSettings, QuerySettings
from altcg_core.text.steps import embed

FILE, _NUMBERS = "queries.parquet", "numbers.parquet"
_SCHEMA = pa.schema({"listing_id": pa.string(), "query": pa.large_string(), "origin": pa.string()})


def write_queries(work: Work, folder: Path, for_model: np.ndarray) -> Result:
    """`for_model` marks the listings that the LLM, if there is one, is asked about."""
    settings, llm, catalog = work.options(QuerySettings), work.options(LlmSettings), work.view.catalog
    open_endpoint = work.resources["llm"].endpoint if "llm" in work.resources else llm_endpoint
    logs, origins = (work.cache or folder).parent / "logs", Counter[str]()
    rating_line = work.options(EncoderSettings).rating_line
    with (
        query_writer(
            settings, llm, lambda: open_endpoint(llm, logs, work.device, work.threads), work.cache, rating_line
        ) as writer,
        pq.ParquetWriter(folder / FILE, _SCHEMA, compression="lz4") as file,
    ):
        for rows, listings in listings_of(catalog):
            texts, made_by = zip(*chain.from_iterable(writer.write(listings, for_model[rows].tolist())), strict=True)
            file.write_table(pa.table([catalog.ids.take(rows.repeat(settings.count)), texts, made_by], schema=_SCHEMA))
            origins.update(made_by)
    shares = {f"{origin}_share": origins[origin] / origins.total() for origin in (MODEL, METADATA)}
    notice = "No LLM is configured, so 100% of the search queries are made from metadata. `[llm]` sets one up."
    if llm.model:
        notice = (
            f"Search queries: {shares['model_share']:.1%} by {llm.model}, {shares['metadata_share']:.1%} from metadata."
        )
    preview = next(pq.ParquetFile(folder / FILE).iter_batches(settings.count)).to_pylist()
    return Result({"rows": origins.total(), **shares, **writer.tally}, [notice], preview)


def embed_queries(work: Work, queries: Path, folder: Path) -> Result:
    """One vector for each distinct query."""
    encoded = pq.read_table(queries / FILE, columns=["query"])["query"].dictionary_encode().combine_chunks()
    distinct = encoded.dictionary
    save_arrays(folder / _NUMBERS, {"vector": encoded.indices.to_numpy()})
    chunks = (distinct[start : start + CHUNK].to_pylist() for start in range(0, len(distinct), CHUNK))
    return embed(work, folder, "query", chunks, len(distinct))


def vector_numbers(folder: Path, listings: int) -> np.ndarray:
    """Listings by queries: where each query's vector is."""
    return load_arrays(folder / _NUMBERS)["vector"].reshape(listings, -1)
