"""Starting child processes and local servers so that they are always stopped again."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from altcg_core.errors import AltcgError

Result = TypeVar("Result")
LOOPBACK = "127.0.0.1"
TORCH_NEEDS_OWN_PROCESS = sys.platform == "darwin"
_STOP_SECONDS = 20
_PR_SET_PDEATHSIG = 1


@contextmanager
def local_server(
    name: str, command: Sequence[str], port: int, log: Path, environment: Mapping[str, str], patience: float = 180
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of a `with` block, which starts once its loopback port answers.

    `patience` is the most seconds to wait for that. On leaving, the server and all that it started are stopped.
    """
    if _is_listening(port):
        raise AltcgError(f"Port {port} is in use, so {name} cannot start. Choose another port.")
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("wb") as output,
        child_process(command, stdout=output, stderr=subprocess.STDOUT, env=environment) as process,
    ):
        deadline = time.monotonic() + patience
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise AltcgError(f"{name} did not start. Its log is {log}.")
            time.sleep(0.2)
        yield process


@contextmanager
def child_process(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command for the length of a `with` block. On leaving, interrupt it, and then kill its process group."""
    options = {"stdin": subprocess.DEVNULL} | options
    process = subprocess.Popen(command, start_new_session=True, preexec_fn=_restore_sigint, **options)
    try:
        yield process
    finally:
        try:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
        finally:  # A second Ctrl-C cuts the wait short.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def with_torch_apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that uses torch: on macOS in a process of its own, and elsewhere in this one.

    There, torch, LightGBM and FAISS each bring their own OpenMP, and two of those in one process crash it.
    """
    if not TORCH_NEEDS_OWN_PROCESS:
        return function(*arguments)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def free_port() -> int:
    """A loopback port that nothing listens on just now."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def exit_on_terminate() -> None:
    """Turn SIGTERM and SIGHUP into a normal exit, so that `finally` blocks run."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, it is not.
            signal.signal(number, lambda received, _frame: sys.exit(128 + received))


def _restore_sigint() -> None:
    """Restore SIGINT in a child. These servers stop on it, and a shell makes background jobs ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":  # The kernel sends it if altcg itself is killed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGINT)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
