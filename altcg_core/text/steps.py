"""The steps that store the listings' text embeddings and their index, for the text sources and the text cosine."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from altcg_core.components import FoldContext, Step
from altcg_core.runtime.devices import device_kind
from altcg_core.search import save_index
from altcg_core.search.vectors import StoredVectors, npy_writer
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import BuildResult
from altcg_core.text.encoder import Role, open_encoder
from altcg_core.text.listing import listing_text, listings_of
from altcg_core.text.settings import EncoderSettings

_VECTORS, _TEXTS = "vectors.npy", "texts.parquet"
_PREVIEW_TEXTS, _PREVIEW_VALUES = 8, 4


def skipped_result(context: FoldContext) -> BuildResult | None:
    """What a text step returns at once if text is turned off or there is no listing. Otherwise None."""
    settings, listings = context.settings(EncoderSettings), len(context.view.catalog)
    too_many = settings.max_listings is not None and listings > settings.max_listings
    if not settings.enabled:
        cause = "`encoder.enabled` is false"
    elif too_many and device_kind(context.device) == "cpu":
        cause = f"there is no GPU, and the catalog is larger than `encoder.max_listings` ({settings.max_listings:,})"
    else:
        return None if listings else BuildResult({"rows": 0})
    notice = f"Text is off, because {cause}. `queries` and `text` give empty lists, and rankers lack the text cosine."
    return BuildResult({"rows": 0}, [notice])


def store_embeddings(context: FoldContext, folder: Path, role: Role, chunks: Iterable[list[str]]) -> BuildResult:
    """Encode chunks of texts into a file in `folder`. Only one chunk is ever in memory."""
    rows, preview = 0, []
    with (
        open_encoder(
            context.settings(EncoderSettings), role, context.cache, context.device, context.threads
        ) as encoder,
        npy_writer(folder / _VECTORS) as append,
    ):
        for texts in chunks:
            vectors = encoder.encode(texts)
            append(vectors)
            if not rows:
                preview = [
                    {"text": text, "vector": " ".join(f"{value:.3f}" for value in vector[:_PREVIEW_VALUES]) + " …"}
                    for text, vector in zip(texts[:_PREVIEW_TEXTS], vectors, strict=False)
                ]
            rows += len(texts)
    return BuildResult({"rows": rows, "dimensions": vectors.shape[1], "encoded": encoder.encoded}, preview=preview)


def stored_vectors(folder: Path) -> StoredVectors | None:
    """The vectors that `store_embeddings` wrote to `folder`, or None if the step was skipped."""
    return StoredVectors.of_npy(folder / _VECTORS) if (folder / _VECTORS).exists() else None


def has_text(folder: Path) -> np.ndarray:
    """For each catalog row, whether the listing has any text."""
    return load_arrays(folder / _TEXTS)["characters"] > 0


def _embed_listings(context: FoldContext, folder: Path) -> BuildResult:
    if skipped := skipped_result(context):
        return skipped
    catalog, rating_line = context.view.catalog, context.settings(EncoderSettings).rating_line
    characters = np.empty(len(catalog), np.int32)

    def chunks() -> Iterable[list[str]]:
        for rows, listings in listings_of(catalog):
            texts = [listing_text(listing, rating_line) for listing in listings]
            characters[rows] = list(map(len, texts))
            yield texts

    result = store_embeddings(context, folder, "passage", chunks())
    save_arrays(folder / _TEXTS, {"characters": characters})
    return result


def _index_listings(context: FoldContext, folder: Path) -> BuildResult:
    vectors = stored_vectors(context.folder(TEXT_EMBEDDINGS))
    if vectors is None:
        return BuildResult({"rows": 0})
    summary = save_index(folder, vectors).summary
    return BuildResult(summary, preview=[summary])


TEXT_EMBEDDINGS = Step(
    "text_embeddings",
    "Text embeddings: a vector of each listing's text, from a sentence encoder such as E5.",
    _embed_listings,
    (EncoderSettings,),
    tool="pytorch",
    extra="text",
)
TEXT_INDEX = Step(
    "text_index",
    "The FAISS index of the listings' text embeddings, for nearest-neighbour search.",
    _index_listings,
    needs=(TEXT_EMBEDDINGS,),
    tool="faiss",
)
