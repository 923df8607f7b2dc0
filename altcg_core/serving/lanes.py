"""The slow lane: where every call but a plain lookup is answered, so that none can hold up the lookups.

Python's threads take turns, so `altcg serve` gives the lane a process of its own, which runs this module.
"""

import asyncio
import logging
import os
import pickle
import signal
import sys
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from threading import Lock, Thread
from typing import Any

from threadpoolctl import threadpool_limits

from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_core.serving.answers import UnavailableError
from altcg_core.serving.calls import Answer, Call, answer
from altcg_core.serving.service import Service

_LOG = logging.getLogger("altcg.serving")
_NICENESS, _RESTART_SECONDS, _STOP_SECONDS, _LENGTH_BYTES = 5, 1, 5, 8


class ThreadLane:
    """Two threads of this process: one for long calls, and one for the others."""

    problem: str | None = None
    has_lists = True

    def __init__(self, service: Service) -> None:
        self._service, self._short, self._long = service, ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def start(self, call: Call) -> "Future[Answer]":
        return (self._long if call.is_long else self._short).submit(answer, self._service, call)

    async def answer(self, call: Call) -> Answer:
        return await asyncio.wrap_future(self.start(call))

    async def started(self) -> None:
        """It needs no start."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        yield


class ProcessLane:
    """A `ThreadLane` in a child process of lower priority. If that ends, its calls get a 503, and another starts."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._numbers, self._tried = invocation, count(), asyncio.Event()
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        self._calls: asyncio.StreamWriter | None = None
        self.problem: str | None = "Its process is starting."
        self.has_lists = False

    async def answer(self, call: Call) -> Answer:
        await self.started()
        if not self._calls:
            raise UnavailableError("The process that answers such calls is starting again.")
        self._waiting[number := next(self._numbers)] = result = asyncio.get_running_loop().create_future()
        self._calls.write(pickle.dumps((number, call)))
        return await result

    async def started(self) -> None:
        """Waits until the first process is ready, or has failed."""
        await self._tried.wait()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        keeping = asyncio.create_task(self._keep_running())
        try:
            yield
        finally:
            keeping.cancel()
            with suppress(asyncio.CancelledError):
                await keeping

    async def _keep_running(self) -> None:
        while True:
            with suppress(asyncio.IncompleteReadError, OSError):
                await self._run_one()
            _LOG.warning("The slow lane's process has ended. Another is started.")
            self.problem = "Its process has ended, and another is starting."
            self._tried.set()
            while self._waiting:
                _settle(self._waiting.popitem()[1], UnavailableError("The process that had this call has ended."))
            await asyncio.sleep(_RESTART_SECONDS)

    async def _run_one(self) -> None:
        environment, pipe = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, asyncio.subprocess.PIPE
        # It stays in this session, since Linux compares priorities only within one.
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, env=environment
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(self._invocation))
            while True:
                number, outcome = await _read(process.stdout)
                if number is None:  # It says whether it has lists: once it has started, and again when it has.
                    self._calls, self.problem, self.has_lists = process.stdin, None, outcome
                    self._tried.set()
                else:
                    _settle(self._waiting.pop(number), outcome)
        finally:
            self._calls, self.has_lists = None, False
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _STOP_SECONDS)
            except TimeoutError:
                process.kill()


async def _read(replies: asyncio.StreamReader) -> Any:
    return pickle.loads(await replies.readexactly(int.from_bytes(await replies.readexactly(_LENGTH_BYTES))))


def _settle(result: "asyncio.Future[Answer]", outcome: Answer | Exception) -> None:
    if result.cancelled():
        return
    if isinstance(outcome, Exception):
        result.set_exception(outcome)
    else:
        result.set_result(outcome)


def _serve_parent() -> None:
    """Answers the calls on standard input until it is closed, so that it never outlives its worker."""
    replies, turn = os.fdopen(os.dup(sys.stdout.fileno()), "wb"), Lock()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # So that nothing that is printed is taken for a reply.
    for number in (signal.SIGINT, signal.SIGTERM):  # The worker finishes its calls first.
        signal.signal(number, signal.SIG_IGN)
    os.nice(_NICENESS)
    _LOG.setLevel(logging.ERROR)  # The worker's own watcher logs the same problems.

    def send(message: object) -> None:
        with turn:
            pickled = pickle.dumps(message)
            replies.write(len(pickled).to_bytes(_LENGTH_BYTES) + pickled)
            replies.flush()

    def reply(number: int, done: "Future[Answer]") -> None:
        if (error := done.exception()) and not isinstance(error, AltcgError):
            _LOG.error("A call failed.", exc_info=error)
            error = RuntimeError("A call failed in the slow lane.")
        send((number, error or done.result()))

    def announce(service: Service) -> None:
        if not service.watcher.live:
            send((None, False))
        while not service.watcher.live:
            time.sleep(service.watcher.settings.refresh_seconds / 4)
        send((None, True))

    with suppress(EOFError, BrokenPipeError):
        service = Service(pickle.load(sys.stdin.buffer), opens=False, warms_all=True)
        with threadpool_limits(1), service.watcher.watching():  # A request's matrices are too small to share out.
            lane = ThreadLane(service)
            Thread(target=announce, args=[service], daemon=True).start()
            while True:
                number, call = pickle.load(sys.stdin.buffer)
                lane.start(call).add_done_callback(partial(reply, number))


if __name__ == "__main__":
    _serve_parent()
