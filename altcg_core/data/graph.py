"""Who looked at what: listings linked to the users, or the sessions, that touched them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from altcg_core.lists.sparse import Adjacency, group_by, offsets_of
from altcg_core.runtime.jit import kernel
from altcg_core.store.arrays import load_arrays, save_arrays


@dataclass(frozen=True)
class Graph:
    """One edge for each distinct pair of a group (a user or a session) and a listing, sorted by group."""

    listings: int
    groups: np.ndarray
    rows: np.ndarray
    edge_of_event: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, rows: np.ndarray, listings: int) -> Self:
        """Build the graph from events that are sorted by group."""
        edge_of_event, first_events = _distinct(groups, rows, listings)
        return cls(listings, groups[first_events], rows[first_events], edge_of_event)

    def save(self, folder: Path, name: str) -> None:
        save_arrays(folder / f"{name}.parquet", {"groups": self.groups, "rows": self.rows})
        save_arrays(folder / f"{name}_events.parquet", {"edge_of_event": self.edge_of_event})

    @classmethod
    def load(cls, folder: Path, name: str, listings: int) -> Self:
        return cls(
            listings, **load_arrays(folder / f"{name}.parquet"), **load_arrays(folder / f"{name}_events.parquet")
        )

    @cached_property
    def members(self) -> Adjacency:
        """From each group to its listings."""
        return Adjacency(offsets_of(np.bincount(self.groups)), self.rows)

    @cached_property
    def edges(self) -> Adjacency:
        """From each listing to its edges."""
        return group_by(self.rows, self.listings)

    @cached_property
    def audiences(self) -> Adjacency:
        """From each listing to its groups, in the order of `edges`."""
        return Adjacency(self.edges.offsets, self.groups[self.edges.targets])

    @cached_property
    def co_visits(self) -> np.ndarray:
        """For each listing, the other listings of its groups, counted once a group."""
        return np.bincount(self.rows, self.members.degrees()[self.groups] - 1, self.listings).astype(np.int64)

    def per_edge(self, operation: np.ufunc, per_event: np.ndarray, initial: float) -> np.ndarray:
        """Combine a value over the events behind each edge."""
        values = np.full(len(self.rows), initial, per_event.dtype)
        operation.at(values, self.edge_of_event, per_event)
        return values


@kernel
def _distinct(groups: np.ndarray, rows: np.ndarray, listings: int) -> tuple[np.ndarray, np.ndarray]:
    edge_of_event, first_events = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    latest_edge = np.full(listings, -1, np.int32)
    edges = group_start = 0
    for event, row in enumerate(rows):
        if event and groups[event] != groups[event - 1]:
            group_start = edges
        if latest_edge[row] < group_start:
            latest_edge[row], first_events[edges] = edges, event
            edges += 1
        edge_of_event[event] = latest_edge[row]
    return edge_of_event, first_events[:edges]
