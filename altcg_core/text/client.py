"""One client for vLLM and every other OpenAI-compatible endpoint."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import openai

from altcg_core.errors import AltcgError
from altcg_core.runtime.processes import LOOPBACK
from altcg_core.text.servers import Endpoint
from altcg_core.text.settings import LlmSettings
from altcg_core.text.validation import Completion

_CONCURRENCY = 64
_SHOWN_CHARACTERS = 300
_REASONING_TOKENS = 4_000
_REFUSALS = (400, 413, 422)
_HARMLESS_PROMPT = "Name one kind of holiday home."

Schema = dict[str, Any]


class LlmClient:
    """Sends prompts to a chat completions endpoint, with limited concurrency and rate, and with retries."""

    def __init__(self, endpoint: Endpoint, settings: LlmSettings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self._concurrency = settings.concurrency or (1 if settings.server == "transformers" else _CONCURRENCY)
        room = _REASONING_TOKENS if settings.max_tokens_field == "max_completion_tokens" else 0
        self._request = {"model": settings.model, "temperature": settings.temperature, **settings.extra}
        self._request[settings.max_tokens_field] = settings.max_tokens + room
        if settings.server == "vllm":
            self._request.setdefault("chat_template_kwargs", {"enable_thinking": False})
        if settings.server == "transformers":  # Unless told to sample, it ignores the temperature.
            self._request.setdefault("generation_config", '{"do_sample": true}')
        self._takes_schemas = settings.constrain and settings.server != "transformers"
        self._next_slot, self._rate_lock, self._stopped = 0.0, threading.Lock(), threading.Event()
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise AltcgError(f"${settings.key_variable} holds a character that no key has. Copy the key again.")
        is_local = urlsplit(endpoint.url).hostname in (LOOPBACK, "localhost")
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key="set by a hook",
            timeout=settings.timeout_seconds,
            max_retries=settings.retries,
            # The hooks see retries too. A proxy could not reach this machine's loopback.
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": [self._send_only_own_headers, self._wait_for_slot]}, trust_env=not is_local
            ),
        )

    def close(self) -> None:
        self._client.close()

    def replies(self, prompts: Iterable[tuple[str, Schema]]) -> Iterator[dict[str, Completion]]:
        """Send the prompts, each with the schema of its reply, and yield the replies by prompt as they arrive.

        After a failure, the replies that were in flight are still yielded before it is raised.
        """
        waiting, failure = iter(prompts), None
        running: dict[Future[Completion], str] = {}
        self._stopped.clear()
        with ThreadPoolExecutor(self._concurrency) as pool:
            try:
                while True:
                    for prompt, schema in islice(waiting, 0 if failure else self._concurrency - len(running)):
                        running[pool.submit(self._ask, prompt, schema)] = prompt
                    if not running:
                        break
                    done = {running.pop(future): future for future in wait(running, None, FIRST_COMPLETED).done}
                    failure = failure or next(filter(None, (future.exception() for future in done.values())), None)
                    if failure:
                        self._stopped.set()
                    yield {prompt: future.result() for prompt, future in done.items() if not future.exception()}
            finally:
                self._stopped.set()
        if isinstance(failure, openai.OpenAIError):
            raise self._as_user_error(failure) from None  # The library's error may quote the key.
        if failure:
            raise failure

    def _ask(self, prompt: str, schema: Schema | None) -> Completion:
        """The reply, which is empty where the server refuses this one prompt: for its content or its length, say."""
        schema = schema if self._takes_schemas else None
        try:
            return self._complete(prompt, schema)
        except openai.APIStatusError as error:
            if error.status_code not in _REFUSALS:
                raise
            if error.code == "content_filter":
                return Completion("", False)
        if not schema:
            self._complete(_HARMLESS_PROMPT, None)  # If this is refused too, the fault is in the settings.
            return Completion("", False)
        if (reply := self._ask(prompt, None)).text:  # So it was the schema that it refused.
            self._takes_schemas = False
        return reply

    def _complete(self, prompt: str, schema: Schema | None) -> Completion:
        form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
        request = ({"response_format": form} if schema else {}) | self._request
        request["messages"] = [{"role": "user", "content": prompt}]
        try:
            answer: Any = self._client.post("/chat/completions", body=request, cast_to=object)
            choice = answer["choices"][0]
            text = (choice.get("message") or {}).get("content") or ""
            # A reply can end in half of a character.
            reply = Completion(text.encode(errors="ignore").decode(), choice.get("finish_reason") == "length")
        except openai.BadRequestError as error:
            if error.param != "temperature" or "temperature" not in request or "unsupported" not in str(error.code):
                raise
            self._request = {name: value for name, value in self._request.items() if name != "temperature"}
            return self._complete(prompt, schema)  # Reasoning models take none.
        except (LookupError, TypeError, AttributeError, ValueError):
            raise openai.OpenAIError("its answer is not a chat completion") from None
        if choice.get("finish_reason") in ("abort", "error"):
            raise openai.OpenAIError("it gave up in the middle of a reply")
        return reply

    def _send_only_own_headers(self, request: Any) -> None:
        """The library adds headers from $OPENAI_CUSTOM_HEADERS and the like, which are meant for another service."""
        own = {"Host": request.url.netloc.decode(), "Accept": "application/json", "Content-Type": "application/json"}
        own["Content-Length"] = str(len(request.read()))
        base = self._client.base_url
        if (request.url.scheme, request.url.netloc) == (base.scheme, base.netloc):  # A redirect may lead elsewhere.
            own["Authorization"] = f"Bearer {self._endpoint.key or 'none'}"
        request.headers.clear()
        request.headers.update(own | {"User-Agent": "altcg"})

    def _wait_for_slot(self, _request: object) -> None:
        with self._rate_lock:
            now = time.monotonic()
            slot = max(now, self._next_slot)
            self._next_slot = slot + 60 / (self._settings.requests_per_minute or float("inf"))
        if self._stopped.wait(slot - now):
            raise openai.OpenAIError("the run is stopping")

    def _as_user_error(self, error: openai.OpenAIError) -> AltcgError:
        settings, key = self._settings, self._endpoint.key
        message = (str(error).replace(key, "[key]") if key else str(error))[:_SHOWN_CHARACTERS]
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            cause = f"refused the key. Put a valid one in ${settings.key_variable}"
        elif isinstance(error, openai.APITimeoutError):
            cause = "did not answer in time. Raise `llm.timeout_seconds`, or lower `llm.concurrency`"
        elif isinstance(error, openai.APIConnectionError):
            cause = "cannot be reached. Check that it is running, and `llm.url`"
        elif getattr(error, "code", None) == "insufficient_quota":
            cause = "says that the account's quota is used up. Add credit, or raise the account's spending limit"
        elif isinstance(error, openai.RateLimitError):
            cause = "kept answering 429, too many requests. Set `llm.requests_per_minute` below its limit"
        else:
            cause = f"failed: {message}. Check `llm.url`, `llm.model` and the server's log"
        return AltcgError(
            f"The LLM server at {self._endpoint.url} {cause}. The replies so far are kept, "
            "and the same command goes on from there."
        )
