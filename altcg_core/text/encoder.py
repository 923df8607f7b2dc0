"""Turning texts into vectors, through a cache. The model is loaded only when a text is not in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from altcg_core.store.atomic import digest
from altcg_core.text.cache import TextCache, text_cache
from altcg_core.text.settings import EncoderSettings

Role = Literal["query", "passage"]
_NOT_IN_CACHE_KEY = ("enabled", "max_listings", "rating_line")


class Encoder:
    """Encodes texts in one role, as queries or as passages (listings), and caches each vector."""

    def __init__(self, settings: EncoderSettings, role: Role, cache: TextCache, device: str, threads: int) -> None:
        self._settings, self._role, self._cache, self._device, self._threads = settings, role, cache, device, threads
        self.encoded = 0
        """How many texts the model has been run on."""

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """A float16 unit vector for each of one or more texts."""
        stored = self._cache.get(texts)
        missing = [text for text in dict.fromkeys(texts) if text not in stored]
        if missing:
            from altcg_core.text.model import text_model

            model = text_model(self._settings, self._device, digest(self._settings.identity()))
            for indexes, vectors in model.batches(missing, self._role, self._threads):
                self._cache.put({missing[i]: vector.tobytes() for i, vector in zip(indexes, vectors, strict=True)})
            self.encoded += len(missing)
            stored |= self._cache.get(missing)  # Where another run was first, both use its vector.
        return np.frombuffer(bytearray().join(stored[text] for text in texts), np.float16).reshape(len(texts), -1)


@contextmanager
def open_encoder(
    settings: EncoderSettings, role: Role, cache: Path | None, device: str = "cpu", threads: int = 1
) -> Iterator[Encoder]:
    """Open an `Encoder` with its cache in the folder `cache`, or in memory if that is None.

    The hardware is no part of the cache's key, so vectors made on a GPU serve a later run without one.
    """
    unused = (*_NOT_IN_CACHE_KEY, "passage_prefix" if role == "query" else "query_prefix")
    model = {name: value for name, value in settings.identity().items() if name not in unused}
    with text_cache(cache, f"{role}-vectors", model) as stored:
        yield Encoder(settings, role, stored, device, threads)
