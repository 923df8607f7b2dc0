"""Encoding listings on a GPU, against `SentenceTransformer.encode` with its defaults: float32, 32 texts a batch.

The models have random weights of e5's shapes, and a WordPiece vocabulary learned from the simulated listings. Both
sides go from strings to vectors on the host, and altcg also writes each vector to its cache on disk.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import BertWordPieceTokenizer
from transformers import BertConfig, BertModel, BertTokenizer

from altcg_core.text.encoder import open_encoder
from altcg_core.text.listing import CHUNK, listing_text, listings_of
from altcg_core.text.settings import EncoderSettings
from benchmarks.marketplace import simulated_folder, view_of
from benchmarks.timing import THREADS

SHAPES = {"e5-small-v2": (384, 12, 12), "e5-large-v2": (1_024, 24, 16)}
WARM_UP_TEXTS, VOCABULARY, LEAST_COSINE = 2_000, 1_500, 0.9999


def run(listings: int = CHUNK) -> dict:
    with view_of(simulated_folder(listings + WARM_UP_TEXTS, 0)) as view:
        texts = list({listing_text(listing): 0 for _, chunk in listings_of(view.catalog) for listing in chunk})
    pieces = BertWordPieceTokenizer()
    pieces.train_from_iterator(texts, VOCABULARY, show_progress=False)
    tokenizer = BertTokenizer(pieces.get_vocab(), model_max_length=512)
    measured = {name: _compared(texts, tokenizer, *shape) for name, shape in SHAPES.items()}
    tokens = np.mean([len(ids) for ids in tokenizer(texts[:WARM_UP_TEXTS])["input_ids"]])
    ratio = min(each["ratio"] for each in measured.values())
    return {"ratio": ratio, **measured, "texts": len(texts) - WARM_UP_TEXTS, "mean_tokens": tokens}


def _compared(texts: list[str], tokenizer: BertTokenizer, width: int, layers: int, heads: int) -> dict:
    warm_up, texts = texts[:WARM_UP_TEXTS], texts[WARM_UP_TEXTS:]
    config = BertConfig(
        hidden_size=width, intermediate_size=4 * width, num_hidden_layers=layers, num_attention_heads=heads
    )
    with tempfile.TemporaryDirectory() as model, tempfile.TemporaryDirectory() as cache:
        tokenizer.save_pretrained(model)
        with torch.device("cuda"):
            BertModel(config).save_pretrained(model)
        stock = SentenceTransformer(model)
        stock.encode(warm_up, prompt="passage: ")
        start = time.perf_counter()
        expected = stock.encode(texts, prompt="passage: ", normalize_embeddings=True)
        peer = time.perf_counter() - start

        with open_encoder(EncoderSettings(model=model), "passage", Path(cache), "cuda", THREADS) as ours:
            ours.encode(warm_up)
            start = time.perf_counter()
            vectors = np.concatenate([ours.encode(texts[at : at + CHUNK]) for at in range(0, len(texts), CHUNK)])
            own = time.perf_counter() - start
    cosines = (vectors * expected).sum(axis=1) / np.linalg.norm(vectors.astype(np.float32), axis=1)
    assert cosines.min() > LEAST_COSINE
    rates = {"altcg": len(texts) / own, "sentence-transformers": len(texts) / peer}
    return {"ratio": peer / own, "texts_per_second": rates, "least_cosine": cosines.min()}
