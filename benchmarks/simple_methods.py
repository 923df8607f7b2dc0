"""What a team would try before altcg: two kinds of co-view count, and ways to fill their lists up.

Nothing here imports the product. A listing is its position in the catalog file.
"""

from collections.abc import Callable

import duckdb
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial.distance import cdist

EARTH_KM, REACH_KM = 6371.0088, 40
_CELLS_AT_ONCE, _POPULARITY_PENALTY = 4_000_000, 0.3

Method = Callable[[np.ndarray], np.ndarray]
"""Gives each of some references a row with a score for every listing. Only a positive score makes a candidate."""


def positions(listings: pd.DataFrame) -> np.ndarray | None:
    """Each listing as a point in space, in km from the earth's centre. None in a catalog without coordinates."""
    if "latitude" not in listings:
        return None
    north, east = np.radians(listings[["latitude", "longitude"]].to_numpy().T)
    return EARTH_KM * np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


class SimpleMethods:
    """The methods for one catalog and its training events."""

    def __init__(self, listings: pd.DataFrame, train: pd.DataFrame) -> None:
        self._listings, self._points = listings, positions(listings)
        visits = train.assign(user=pd.factorize(train.user_id)[0]).drop_duplicates(["row", "user"])
        shape = len(listings), visits.user.max() + 1
        self.audiences = sp.csr_array((np.ones(len(visits), np.float32), (visits.row, visits.user)), shape)
        self._sizes, self._histories = self.audiences.sum(axis=1), self.audiences.T.tocsr()
        self._popularity = (self._sizes + 1) / (self._sizes.max() + 1)
        self.behavioural: dict[str, Method] = {"jaccard": self._jaccard, "rp3beta": self._rp3beta}
        self.fillers: dict[str, Method] = {"popular": lambda rows: self._popularity[None].repeat(len(rows), axis=0)}
        if self._points is None:
            self.fillers["nearby and popular"] = self._same_place
        else:
            self.fillers["nearby and popular"] = lambda rows: np.sqrt(self._popularity) / (1 + 10 * self._km(rows))
            self.fillers["nearest"] = lambda rows: 1 / (1 + self._km(rows))

    def lists(self, method: Method, references: np.ndarray, depth: int) -> pd.DataFrame:
        """`reference candidate rank`: a method's best within reach. Of equal scores, the earlier listing wins."""
        parts = []
        for rows in np.array_split(references, 1 + len(references) * len(self._listings) // _CELLS_AT_ONCE):
            scores = method(rows) * (1.0 if self._points is None else self._km(rows) <= REACH_KM)
            scores[range(len(rows)), rows] = 0
            floors = np.sort(scores, axis=1)[:, -depth:][:, :1]
            at, found = np.nonzero((scores >= floors) & (scores > 0))
            pairs = pd.DataFrame({"reference": rows[at], "candidate": found, "score": scores[at, found]})
            parts.append(_numbered(pairs, "score DESC, candidate", depth))
        return pd.concat(parts, ignore_index=True)

    def _jaccard(self, rows: np.ndarray) -> np.ndarray:
        both = (self.audiences[rows] @ self._histories).toarray()
        return both / (self._sizes + self._sizes[rows, None] - both).clip(1)

    def _rp3beta(self, rows: np.ndarray) -> np.ndarray:
        steps = self.audiences[rows].multiply(1 / self._histories.sum(axis=1)).tocsr() @ self._histories
        return steps.toarray() / self._sizes.clip(1) ** _POPULARITY_PENALTY

    def _same_place(self, rows: np.ndarray) -> np.ndarray:
        """The same city first, then the same country, and each by popularity."""
        scores = self.fillers["popular"](rows)
        for worth, level in enumerate(("country", "city"), 1):
            codes = pd.factorize(self._listings.reindex(columns=[level])[level])[0]
            scores += np.float32(worth) * ((codes == codes[rows, None]) & (codes >= 0))
        return scores

    def _km(self, rows: np.ndarray) -> np.ndarray:
        """Straight through the earth, which within reach is under a metre short."""
        return cdist(self._points[rows], self._points).astype(np.float32)


def filled_up(first: pd.DataFrame, filler: pd.DataFrame, depth: int) -> pd.DataFrame:
    """Each list of `first`, followed by what the filler's list adds to it."""
    both = pd.concat([first, filler.assign(rank=filler["rank"] + depth)])
    return _numbered(both.drop_duplicates(["reference", "candidate"]), "rank", depth)


def _numbered(pairs: pd.DataFrame, order: str, depth: int) -> pd.DataFrame:
    place = f"row_number() OVER (PARTITION BY reference ORDER BY {order})"
    return duckdb.from_df(pairs).project(f"reference, candidate, {place} AS rank").filter(f"rank <= {depth}").df()
