"""Mapping a function over shards, on this process's threads or on the workers of a Dask cluster."""

import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic

from pydantic import Field

from altcg_core.errors import AltcgError
from altcg_core.runtime.code import installed_version
from altcg_core.runtime.parallel import Item, Value, in_parallel, progress
from altcg_core.sections import Section

_PREPARING = threading.RLock()


class ClusterSettings(Section):
    """A Dask cluster whose workers see the home at the same path."""

    section = "cluster"

    scheduler: str | None = Field(None, pattern=r"^(tcp|tls)://[^/\s]+$")
    """Its address, such as `tcp://127.0.0.1:8786`. Unset: this machine's threads do the work."""
    patience_seconds: float = Field(30, gt=0)
    """How long to wait for the scheduler, and for a first worker."""


class LazyFunction(Generic[Item, Value]):
    """A function that `prepare(*arguments)` builds at its first call, once in each process.

    Only `prepare` and the arguments are pickled, so a Dask worker loads large data itself instead of being sent it.
    """

    def __init__(self, prepare: Callable[..., Callable[[Item], Value]], *arguments: Any) -> None:
        self._recipe, self._token = (prepare, arguments), uuid.uuid4().hex
        self._function: Callable[[Item], Value] | None = None

    def __call__(self, item: Item) -> Value:
        with _PREPARING:
            self._function = self._function or self._recipe[0](*self._recipe[1])
        return self._function(item)

    def __reduce__(self) -> tuple[Any, ...]:
        return _PickledFunction, (self._token, installed_version(), pickle.dumps(self._recipe))


@dataclass(frozen=True)
class _PickledFunction:
    """What a `LazyFunction` becomes on a Dask worker."""

    token: str
    code: str
    recipe: bytes

    def __call__(self, item: Any) -> Any:
        with _PREPARING:
            function = _unpickled(self)
        return function(item)


@lru_cache(maxsize=1)
def _unpickled(pickled: _PickledFunction) -> Callable[[Any], Any]:
    if pickled.code != installed_version():
        raise AltcgError("A Dask worker has another version of altcg. Install the same one, and restart the workers.")
    prepare, arguments = pickle.loads(pickled.recipe)
    return prepare(*arguments)


@dataclass(frozen=True)
class Workers:
    """Where shards are computed: on `threads` local threads, or on the cluster if one is set."""

    threads: int = 1
    cluster: ClusterSettings = ClusterSettings()  # noqa: RUF009

    def map(self, function: Callable[[Item], Value], items: Sequence[Item], description: str) -> Iterator[Value]:
        """Yield `function(item)` for each item, in order.

        On a cluster, `function` is pickled, and an item is computed again if its worker is lost.
        """
        if self.cluster.scheduler and items:
            return self._on_cluster(function, items, description)
        return in_parallel(function, items, self.threads, description)

    def _on_cluster(
        self, function: Callable[[Item], Value], items: Sequence[Item], description: str
    ) -> Iterator[Value]:
        from distributed import Client, KilledWorker
        from distributed.exceptions import WorkerStartTimeoutError

        address, patience = self.cluster.scheduler, self.cluster.patience_seconds
        try:
            client = Client(address, timeout=patience, set_as_default=False, name="altcg")
        except OSError as error:
            raise AltcgError(
                f"No Dask scheduler answers at {address}. Start it, or unset `cluster.scheduler`."
            ) from error
        with client, progress(description, len(items), "shard") as bar:
            try:
                client.wait_for_workers(1, patience)
                # Each result is let go once it is here, so that losing its worker repeats nothing.
                waiting = deque(client.map(function, items, key=f"{description}-{uuid.uuid4().hex}"))
                while waiting:
                    yield waiting.popleft().result()
                    bar.update()
            except WorkerStartTimeoutError as error:
                raise AltcgError(f"The Dask scheduler at {address} has no workers. Start some.") from error
            except KilledWorker as error:
                raise AltcgError(f"Dask's workers keep dying during `{description}`. Give them more memory.") from error
            except FileNotFoundError as error:
                raise AltcgError(f"A Dask worker cannot see the home ({error}). Mount it at the same path.") from error
