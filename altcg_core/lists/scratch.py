"""Scratch arrays that each thread reuses, since fresh memory as wide as a large catalog is slow to touch."""

import threading

import numpy as np

from altcg_core.lists.selection import Workspace, workspace

_THREAD_LOCAL = threading.local()


def zeros(size: int, kind: type = np.float32) -> np.ndarray:
    """This thread's scratch array of zeros. It serves one kernel call at a time, which must leave it all zero."""
    return thread_array(f"zeros of {kind.__name__}", size, kind)


def uninitialized(size: int) -> np.ndarray:
    """This thread's scratch array of floats, which holds whatever the last kernel left in it."""
    return thread_array("anything", size, np.float32)


def own_workspace(most_candidates: int) -> Workspace:
    """This thread's `Workspace`, grown if it cannot hold so many candidates."""
    if not hasattr(_THREAD_LOCAL, "space") or len(_THREAD_LOCAL.space.rows) <= most_candidates:
        _THREAD_LOCAL.space = workspace(2 * most_candidates)
    return _THREAD_LOCAL.space


def thread_array(name: str, size: int, kind: type) -> np.ndarray:
    """This thread's scratch array of that name. It keeps its contents, but is all zeros after it grows."""
    if len(getattr(_THREAD_LOCAL, name, ())) <= size:
        setattr(_THREAD_LOCAL, name, np.zeros(2 * size + 1, kind))
    return getattr(_THREAD_LOCAL, name)[:size]
