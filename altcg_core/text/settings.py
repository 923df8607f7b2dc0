"""The `[encoder]`, `[llm]` and `[queries]` tables."""

from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from altcg_core.sections import Section
from altcg_core.store.atomic import digest
from altcg_core.text.prompt import PROMPT

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]
PAPERS_LLM = "meta-llama/Llama-3.2-3B-Instruct"


class EncoderSettings(Section):
    """The model that turns listings and queries into vectors."""

    section = "encoder"

    enabled: bool = True
    """When off, no model is loaded, `queries` and `text` give empty lists, and rankers lack the text cosine."""
    max_listings: int | None = Field(None, ge=0)
    """Without a GPU, a larger catalog is treated as if `enabled` were off."""
    model: str = Field("intfloat/e5-small-v2", min_length=1)
    """A sentence-transformers model name or folder. The long-tail paper uses `intfloat/e5-large-v2`."""
    revision: str | None = None
    """A branch, tag or commit of a named model."""
    query_prefix: str | None = None
    """Put before each query. Unset: the model's own prompts, or else E5's `query: `."""
    passage_prefix: str | None = None
    """Put before each listing. Unset: the model's own prompts, or else E5's `passage: `."""
    precision: Precision = "auto"
    """`auto` is float16 on a GPU, int8 for BERT-like models on an x86 CPU, bfloat16 for others on a CPU that has it,
    and else float32."""
    rating_line: bool = False
    """End a listing's text with its rating and review count, as the paper does. Each new review then costs an
    encoding and an LLM call."""

    def identity(self) -> dict[str, Any]:
        """The settings and, for a model in a folder, its files, which change when it is trained again."""
        folder = Path(self.model).expanduser()
        if not folder.is_dir():
            return super().identity()
        files = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(folder.rglob("*")) if f.is_file()]
        return super().identity() | {"files": digest(files)}


class LlmSettings(Section):
    """The language model that writes queries. With none, all queries are made from metadata."""

    section = "llm"

    model: str | None = None
    """The name that the server knows it by. Replies are cached under this name, wherever it is served."""
    server: Literal["endpoint", "vllm", "transformers"] = "endpoint"
    """`endpoint` uses `url`. The others start that server when a reply is needed, and stop it afterwards.
    With `vllm`, the default model is the paper's Llama-3.2-3B-Instruct."""
    url: str | None = None
    """A running OpenAI-compatible endpoint, such as `http://127.0.0.1:8000/v1`."""
    key_variable: str = "ALTCG_LLM_KEY"
    """The name of the environment variable that holds the endpoint's key."""
    program: str | None = None
    """The path of `vllm` or `transformers`. Unset: found beside Python, or on the PATH."""
    arguments: tuple[str, ...] = ()
    """More flags for the server. They override altcg's own."""
    start_seconds: float = Field(1_800, gt=0)
    """How long a server may take to download its model and start."""
    temperature: float = Field(0.4, ge=0, le=2)
    """The sampling temperature. A model that refuses one is asked without it."""
    max_tokens: int = Field(300, ge=1)
    """The most tokens in a reply."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The request field for that limit. OpenAI's reasoning models take only the second, which also counts their
    hidden reasoning, so it is sent with room for 4,000 tokens of that."""
    constrain: bool = True
    """Send a JSON schema that a reply must follow. A server that refuses one is asked without it."""
    extra: dict[str, Any] = Field(default_factory=dict)
    """More fields for each request, such as `seed`."""
    concurrency: int | None = Field(None, ge=1, le=512)
    """The most requests in flight. Unset: 64, or 1 for `transformers`, which answers one at a time."""
    requests_per_minute: float | None = Field(None, gt=0)
    """The most requests to send in a minute, retries included. Unset: no limit."""
    retries: int = Field(5, ge=0)
    """How often to try again after a time-out, a lost connection, 429 or 5xx. Waits double each time, or follow
    `Retry-After`."""
    timeout_seconds: float = Field(120, gt=0)
    """How long to wait for one reply."""

    operational = frozenset(
        {"server", "url", "key_variable", "program", "arguments", "start_seconds", "max_tokens_field"}
        | {"constrain", "concurrency", "requests_per_minute", "retries", "timeout_seconds"}
    )

    @model_validator(mode="before")
    @classmethod
    def _default_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"model": PAPERS_LLM} | given if given.get("server") == "vllm" else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.key_variable.isidentifier() and self.key_variable.isupper()):
            raise ValueError("`key_variable` is the name of an environment variable, in capitals, and never the key")
        if self.url:
            check_url(self.url)
        if self.url and self.server != "endpoint":
            raise ValueError("give `url` or a `server` to start, not both")
        if not self.model and (self.url or self.server != "endpoint"):
            raise ValueError("`model` must name the model to ask")
        return self


def check_url(url: str) -> None:
    """Refuse a URL that is not HTTP, or that could hold a secret. The message never quotes it."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("`url` must start with http:// or https://")
    if "@" in parts.netloc or parts.query:
        raise ValueError("`url` is stored, so it may hold no password or query. Put the key in the environment")


class QuerySettings(Section):
    """How queries are written, and how their results become one list."""

    section = "queries"

    count: int = Field(12, ge=1, le=30)
    """Queries for each listing."""
    prompt: str = PROMPT
    """`{listing}` and `{count}` are filled in. With `{listing}` near the end, a server caches what comes before."""
    budget: int | None = Field(None, ge=0)
    """The most listings of a fold that the LLM writes for: those with the shortest IBKNN lists."""
    hits: int = Field(50, ge=1, le=2_000)
    """Listings retrieved for each query."""
    distance_weight: float = Field(0.3, ge=0, le=1)
    """The share of a score that comes from closeness. The rest comes from the queries."""
    misfit_factor: float = Field(0.5, gt=0, le=1)
    """Scales a score once for each of: a room for a whole place or the reverse, under 0.7 or over 2 times the
    capacity, and over 10 km away. 1 gives the paper's order."""

    @field_validator("prompt")
    @classmethod
    def _names_the_listing(cls, prompt: str) -> str:
        if "{listing}" not in prompt:
            raise ValueError("must hold {listing}, where the listing's text goes")
        return prompt
