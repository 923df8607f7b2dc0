"""Working memory that each thread keeps, since fresh memory as wide as a large catalog is slow to touch."""

import threading

import numpy as np

from altcg_core.lists.selection import Workspace, workspace

_OWN = threading.local()


def zeros(size: int, kind: type = np.float32) -> np.ndarray:
    """For one kernel call at a time, which must leave it all zero."""
    return thread_array(f"zeros of {kind.__name__}", size, kind)


def uninitialized(size: int) -> np.ndarray:
    """Floats that hold whatever the last kernel left."""
    return thread_array("anything", size, np.float32)


def own_workspace(most_candidates: int) -> Workspace:
    if not hasattr(_OWN, "space") or len(_OWN.space.rows) <= most_candidates:
        _OWN.space = workspace(2 * most_candidates)
    return _OWN.space


def thread_array(name: str, size: int, kind: type) -> np.ndarray:
    if len(getattr(_OWN, name, ())) <= size:
        setattr(_OWN, name, np.zeros(2 * size + 1, kind))
    return getattr(_OWN, name)[:size]
