"""How each candidate compares with its reference. Every result is NaN where either value is missing."""

import numpy as np
from numba import uint32

from altcg_core.data.amenities import pair_jaccard
from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import km_between
from altcg_core.lists.sparse import longest_of
from altcg_core.runtime.jit import kernel

POLICY_FLAGS = ("pets_allowed", "children_allowed", "free_cancellation")


def distance_km(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    """The great-circle distance between the two listings."""
    return km_between(catalog.points, pairs.owners, pairs.rows)


def difference(values: np.ndarray, pairs: Candidates) -> np.ndarray:
    """The candidate's value minus the reference's."""
    return pairs.at(values) - pairs.each(values[pairs.references])


def ratio(values: np.ndarray, pairs: Candidates) -> np.ndarray:
    """The candidate's value over the reference's."""
    own = values[pairs.references]
    return pairs.at(values) / pairs.each(np.where(own > 0, own, np.float32(np.nan)))


def same(codes: np.ndarray, pairs: Candidates) -> np.ndarray:
    """1 where the two listings have the same code, and 0 where they differ."""
    return _agreement(codes.reshape(1, -1), pairs.references, pairs.offsets, pairs.rows)


def amenity_overlap(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    """The Jaccard similarity of the two listings' amenities."""
    sets = catalog.amenities
    overlap = pair_jaccard(sets, pairs.references, pairs.offsets, pairs.rows)
    overlap[(pairs.at(sets.sizes) == 0) | pairs.each(sets.sizes[pairs.references] == 0)] = np.nan
    return overlap


def states_policies(catalog: Catalog) -> bool:
    """Whether any listing states a policy on pets, children or cancellation."""
    return any(catalog.table[name].null_count < len(catalog) for name in (*POLICY_FLAGS, "cancellation_policy"))


def policy_agreement(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    """The share of the policies that both state on which they agree."""
    policies = catalog.remembered("policies", _policies)
    return _agreement(policies, pairs.references, pairs.offsets, pairs.rows)


def _policies(catalog: Catalog) -> np.ndarray:
    flags = [np.nan_to_num(catalog.number(flag), nan=-1).astype(np.int32) for flag in POLICY_FLAGS]
    return np.stack([*flags, catalog.codes("cancellation_policy")])


@kernel
def _agreement(codes: np.ndarray, references: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The share of equal codes, among the kinds (the rows of `codes`) in which both listings have one."""
    shares, longest = np.zeros(len(rows), np.float32), longest_of(offsets)
    stated, theirs = np.empty(longest, np.float32), np.empty(longest, codes.dtype)
    for index, reference in enumerate(references):
        others, agreed = rows[offsets[index] : offsets[index + 1]], shares[offsets[index] : offsets[index + 1]]
        stated[: len(others)] = 0
        for kind in range(len(codes)):
            own = codes[kind, reference]
            for i in range(len(others) if own >= 0 else 0):
                theirs[i] = codes[kind, uint32(others[i])]
            for i in range(len(others) if own >= 0 else 0):  # Apart from the gathering, so that it is vectorized.
                agreed[i] += np.float32(theirs[i] == own)
                stated[i] += np.float32(theirs[i] >= 0)
        for i in range(len(others)):
            agreed[i] /= stated[i]
    return shares
