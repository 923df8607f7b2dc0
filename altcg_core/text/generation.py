"""Writing each listing's search queries: the LLM's valid ones, padded with ones made from metadata."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from altcg_core.errors import AltcgError
from altcg_core.runtime.parallel import progress
from altcg_core.text.cache import TextCache, text_cache
from altcg_core.text.listing import ListingRecord, listing_text
from altcg_core.text.metadata_queries import metadata_queries
from altcg_core.text.prompt import prompt_for, reply_schema
from altcg_core.text.servers import Endpoint
from altcg_core.text.settings import LlmSettings, QuerySettings
from altcg_core.text.validation import DROP_REASONS, Completion, place_names, usable_queries

if TYPE_CHECKING:
    from altcg_core.text.client import LlmClient

MODEL, METADATA = "model", "metadata"
_USELESS_REPLIES = 32
"""If this many replies hold no usable query between them, no more are paid for."""
_COUNTED = ("llm_calls", "cut_off_replies", "empty_replies", *(f"dropped_{reason}" for reason in DROP_REASONS))


class SearchQuery(NamedTuple):
    """A search that a traveller might type to find a listing, and what wrote it."""

    text: str
    origin: str
    """`model` or `metadata`."""


class QueryWriter:
    """Writes search queries for any listings, in the catalog or not. `counts` holds calls and dropped lines.

    `connect` opens the LLM's client at the first reply that is not cached. If it is None, no LLM is asked.
    """

    def __init__(
        self, settings: QuerySettings, rating_line: bool, cache: TextCache, connect: "Callable[[], LlmClient] | None"
    ) -> None:
        self._settings, self._rating_line, self._cache, self._connect = settings, rating_line, cache, connect
        self._client: LlmClient | None = None
        self._tried, self._has_worked = Counter[str](), False
        self.counts = Counter(dict.fromkeys(_COUNTED if connect else (), 0))

    def write(
        self, listings: Sequence[ListingRecord], ask_llm: Sequence[bool] | None = None
    ) -> list[list[SearchQuery]]:
        """Exactly `queries.count` queries for each listing. `ask_llm` limits which ones the LLM is asked about."""
        settings, prompts = self._settings, {}
        for index, listing in enumerate(listings if self._connect else ()):
            if (ask_llm is None or ask_llm[index]) and (text := listing_text(listing, self._rating_line)):
                prompts[index] = prompt_for(settings.prompt, text, settings.count)
        replies = self._replies({prompt: listings[index] for index, prompt in prompts.items()})
        written = {i: usable_queries(replies[p], listings[i], settings.count, self.counts) for i, p in prompts.items()}
        return [self._padded(written.get(index, []), listing) for index, listing in enumerate(listings)]

    def _replies(self, prompts: dict[str, ListingRecord]) -> dict[str, Completion]:
        stored = self._stored(prompts)
        self._try(stored, prompts)
        if len(stored) < len(prompts) and self._connect and not self._is_useless():
            self._client = self._client or self._connect()
            stored = self._stored(prompts)  # Another run may have had the server first, and asked for the same.
            missing = [prompt for prompt in prompts if prompt not in stored]
            with progress("LLM queries", len(missing), "listing") as bar:
                asked = ((own, reply_schema(place_names(prompts[own]), self._settings.count)) for own in missing)
                for arrived in self._client.replies(takewhile(lambda _: not self._is_useless(), asked)):
                    self._cache.put({prompt: json.dumps(reply).encode() for prompt, reply in arrived.items()})
                    self._try(arrived, prompts)
                    self.counts["llm_calls"] += len(arrived)
                    bar.update(len(arrived))
            stored |= self._stored(missing)  # Where another run answered first, both use its answer.
        if len(stored) < len(prompts):
            if not self._is_useless():  # A reply that was still in flight had a usable query after all.
                return self._replies(prompts)
            tried = self._tried
            raise AltcgError(
                f"None of the LLM's first {tried['replies']:,} replies held a usable query, so it is asked no further: "
                f"{tried['empty_replies']:,} were empty, and {tried['cut_off_replies']:,} were cut off. A model that "
                "thinks first needs a far higher `llm.max_tokens`. Otherwise change `llm.model` or `queries.prompt`."
            )
        return stored

    def _stored(self, prompts: Iterable[str]) -> dict[str, Completion]:
        return {prompt: Completion(*json.loads(value)) for prompt, value in self._cache.get(prompts).items()}

    def _try(self, replies: dict[str, Completion], listings: dict[str, ListingRecord]) -> None:
        """Looks through replies until one has been seen that holds a usable query."""
        for prompt, reply in takewhile(lambda _: not self._has_worked, replies.items()):
            self._tried["replies"] += 1
            self._has_worked = bool(usable_queries(reply, listings[prompt], 1, self._tried))

    def _is_useless(self) -> bool:
        return not self._has_worked and self._tried["replies"] >= _USELESS_REPLIES

    def _padded(self, written: list[str], listing: ListingRecord) -> list[SearchQuery]:
        queries, padding = {text.lower(): SearchQuery(text, MODEL) for text in written}, metadata_queries(listing)
        while len(queries) < self._settings.count:
            text = next(padding)
            queries.setdefault(text, SearchQuery(text, METADATA))
        return list(queries.values())


@contextmanager
def query_writer(
    settings: QuerySettings,
    llm: LlmSettings,
    endpoint: Callable[[], AbstractContextManager[Endpoint]],
    cache: Path | None,
    rating_line: bool = False,
) -> Iterator[QueryWriter]:
    """Open a `QueryWriter`, and on leaving stop any server that it started.

    Replies are cached as they came, so a change to the validator costs no call.
    """
    with ExitStack() as stack:

        def connect() -> "LlmClient":
            from altcg_core.text.client import LlmClient

            return stack.enter_context(closing(LlmClient(stack.enter_context(endpoint()), llm)))

        replies = stack.enter_context(text_cache(cache if llm.model else None, "replies", llm.identity()))
        yield QueryWriter(settings, rating_line, replies, connect if llm.model else None)
