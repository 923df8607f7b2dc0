"""Locks that the kernel releases when their process dies, and the scratch folders that they guard."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from altcg_core.store.atomic import ANY_UNFINISHED, UNFINISHED

_OWNER, _GUARD = "owner.lock", ".rename.lock"


@contextmanager
def locked(file: Path, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Holds a lock on a file. Unless it may wait, it raises `BlockingIOError` where another holds the lock."""
    descriptor = os.open(file, os.O_CREAT | (os.O_RDONLY if shared else os.O_RDWR), 0o666)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def renaming_in(folder: Path) -> Iterator[None]:
    """Held for a moment by whoever adds, replaces or claims an entry of the folder."""
    with locked(folder / _GUARD):
        yield


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A folder that lasts for the block. If the process is killed, `reclaim_scratch` removes it."""
    scratch = folder / (UNFINISHED + uuid.uuid4().hex)
    with ExitStack() as stack:
        with renaming_in(folder):
            scratch.mkdir()
            stack.enter_context(locked(scratch / _OWNER))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        yield scratch


def abandoned_scratch(folder: Path) -> list[Path]:
    """The scratch folders of processes that have died."""
    abandoned = []
    for scratch in folder.glob(f"{ANY_UNFINISHED}/"):
        in_use_or_gone = suppress(BlockingIOError, FileNotFoundError)
        with in_use_or_gone, renaming_in(folder), locked(scratch / _OWNER, wait=False):
            abandoned.append(scratch)
    return abandoned


def reclaim_scratch(folder: Path) -> None:
    """Removes the scratch folders of processes that have died."""
    for scratch in abandoned_scratch(folder):
        shutil.rmtree(scratch, ignore_errors=True)
