"""How each candidate compares with its reference. Every result is NaN where either value is missing."""

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.data.amenities import pair_jaccard
from altcg_core.data.catalog import Catalog
from altcg_core.geo import distances_km
from altcg_core.jit import kernel

POLICY_FLAGS = ("pets_allowed", "children_allowed", "free_cancellation")


def distance_km(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    return distances_km(catalog.points, pairs.owners, pairs.rows)


def difference(values: np.ndarray, pairs: Candidates) -> np.ndarray:
    """The candidate's value minus the reference's."""
    return values.take(pairs.rows) - pairs.each(values[pairs.references])


def ratio(values: np.ndarray, pairs: Candidates) -> np.ndarray:
    """The candidate's value over the reference's."""
    own = values[pairs.references]
    return values.take(pairs.rows) / pairs.each(np.where(own > 0, own, np.float32(np.nan)))


def same(codes: np.ndarray, pairs: Candidates) -> np.ndarray:
    """1 or 0."""
    return _same(codes, pairs.owners, pairs.rows)


def amenity_overlap(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    sets = catalog.amenities
    overlap = pair_jaccard(sets, pairs.references, pairs.offsets, pairs.rows)
    overlap[(sets.sizes.take(pairs.rows) == 0) | pairs.each(sets.sizes[pairs.references] == 0)] = np.nan
    return overlap


def states_policies(catalog: Catalog) -> bool:
    return any(catalog.table[name].null_count < len(catalog) for name in (*POLICY_FLAGS, "cancellation_policy"))


def policy_agreement(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    """The share of the policies that both state on which they agree."""
    matches = [1 - np.abs(difference(catalog.number(flag), pairs)) for flag in POLICY_FLAGS]
    stacked = np.array([*matches, same(catalog.codes("cancellation_policy"), pairs)])
    with np.errstate(invalid="ignore"):
        return (stacked == 1).sum(axis=0, dtype=np.float32) / (stacked >= 0).sum(axis=0, dtype=np.float32)


@kernel
def _same(codes: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    equal = np.empty(len(a), np.float32)
    for i in range(len(a)):
        first, second = codes[a[i]], codes[b[i]]
        equal[i] = np.nan if min(first, second) < 0 else first == second
    return equal
