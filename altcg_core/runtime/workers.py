"""Mapping a function over shards, on this process's threads or on the workers of a Dask cluster."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from altcg_core.errors import AltcgError
from altcg_core.runtime.mapped_functions import LazyFunction as LazyFunction
from altcg_core.runtime.mapped_functions import MappedFunction, close_mapped_function
from altcg_core.runtime.parallel import Item, Value, in_parallel, progress
from altcg_core.sections import Section

if TYPE_CHECKING:
    from distributed import Client


class ClusterSettings(Section):
    """A Dask cluster whose workers see the home at the same path."""

    section = "cluster"

    scheduler: str | None = Field(None, pattern=r"^(tcp|tls)://[^/\s]+$")
    """Its address, such as `tcp://127.0.0.1:8786`. Unset: this machine's threads do the work."""
    patience_seconds: float = Field(30, gt=0)
    """How long to wait for the scheduler, and for a first worker."""


@dataclass(frozen=True)
class Workers:
    """Where shards are computed: on `threads` local threads, or on the cluster if one is set."""

    threads: int = 1
    cluster: ClusterSettings = ClusterSettings()  # noqa: RUF009

    def map(
        self, function: Callable[[Item], Value], items: Sequence[Item], description: str, scratch: Path
    ) -> Iterator[Value]:
        """Yield `function(item)` for each item, in order.

        On a cluster, the workers map `function` from a file that lies in the folder `scratch` for the while. An item is
        computed again if its worker is lost.
        """
        if self.cluster.scheduler and items:
            return self._on_cluster(function, items, description, scratch)
        return in_parallel(function, items, self.threads, description)

    def fill(self, write: Callable[[Path], Value], folder: Path) -> Value:
        """Call `write` on an empty folder. On a cluster one worker does that, and another if it is lost."""
        if not self.cluster.scheduler:
            return write(folder)
        with self._client(folder.name) as client, _handed_over(partial(_fill_beside, write), folder.parent) as mapped:
            filled, value = client.submit(mapped, folder, key=f"{folder.name}-{uuid.uuid4().hex}").result()
        filled.replace(folder)
        return value

    def _on_cluster(
        self, function: Callable[[Item], Value], items: Sequence[Item], description: str, scratch: Path
    ) -> Iterator[Value]:
        with self._client(description) as client, progress(description, len(items), "shard") as bar:
            # The first item is done here, so that the file holds whatever the function computes on first use.
            yield function(items[0])
            bar.update()
            with _handed_over(function, scratch) as mapped:
                # Each result is let go once it is here, so that losing its worker repeats nothing.
                waiting = deque(client.map(mapped, items[1:], key=f"{description}-{uuid.uuid4().hex}"))
                while waiting:
                    yield waiting.popleft().result()
                    bar.update()

    @contextmanager
    def _client(self, description: str) -> Iterator["Client"]:
        from distributed import Client, KilledWorker
        from distributed.exceptions import WorkerStartTimeoutError

        address, patience = self.cluster.scheduler, self.cluster.patience_seconds
        try:
            client = Client(address, timeout=patience, set_as_default=False, name="altcg")
        except OSError as error:
            raise AltcgError(
                f"No Dask scheduler answers at {address}. Start it, or unset `cluster.scheduler`."
            ) from error
        with client:
            try:
                client.wait_for_workers(1, patience)
                yield client
            except WorkerStartTimeoutError as error:
                raise AltcgError(f"The Dask scheduler at {address} has no workers. Start some.") from error
            except KilledWorker as error:
                raise AltcgError(f"Dask's workers keep dying during `{description}`. Give them more memory.") from error
            except FileNotFoundError as error:
                raise AltcgError(f"A Dask worker cannot see the home ({error}). Mount it at the same path.") from error
            finally:
                with suppress(OSError):  # The scheduler may be gone.
                    client.run(close_mapped_function, on_error="ignore")


@contextmanager
def _handed_over(function: Callable[[Any], Any], scratch: Path) -> Iterator[MappedFunction]:
    file = scratch / f"{uuid.uuid4().hex}.function"
    try:
        yield MappedFunction.write(function, file)
    finally:
        file.unlink(missing_ok=True)


def _fill_beside(write: Callable[[Path], Value], folder: Path) -> tuple[Path, Value]:
    """A worker that was given up for lost may still be writing, so each attempt has a folder of its own."""
    from altcg_core.runtime.memory import unload_all  # It loads Arrow, which reading the settings must not.

    (own := folder.with_name(uuid.uuid4().hex)).mkdir()
    try:
        return own, write(own)
    finally:
        unload_all()
