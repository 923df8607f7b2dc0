"""How each candidate compares with its reference. Every result is NaN where either value is missing."""

import numpy as np
from numba import uint32, uint64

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
    return pairs.at(values) - pairs.each(values[pairs.references])


def ratio(values: np.ndarray, pairs: Candidates) -> np.ndarray:
    """The candidate's value over the reference's."""
    own = values[pairs.references]
    return pairs.at(values) / pairs.each(np.where(own > 0, own, np.float32(np.nan)))


def same(codes: np.ndarray, pairs: Candidates) -> np.ndarray:
    """1 or 0."""
    return _agreement(codes.reshape(-1, 1), pairs.references, pairs.offsets, pairs.rows)


def amenity_overlap(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    sets = catalog.amenities
    overlap = pair_jaccard(sets, pairs.references, pairs.offsets, pairs.rows)
    overlap[(pairs.at(sets.sizes) == 0) | pairs.each(sets.sizes[pairs.references] == 0)] = np.nan
    return overlap


def states_policies(catalog: Catalog) -> bool:
    return any(catalog.table[name].null_count < len(catalog) for name in (*POLICY_FLAGS, "cancellation_policy"))


def policy_agreement(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    """The share of the policies that both state on which they agree."""
    policies = catalog.remembered("policies", _policies)
    return _agreement(policies, pairs.references, pairs.offsets, pairs.rows)


def _policies(catalog: Catalog) -> np.ndarray:
    flags = [np.nan_to_num(catalog.number(flag), nan=-1).astype(np.int32) for flag in POLICY_FLAGS]
    return np.column_stack([*flags, catalog.codes("cancellation_policy")])


@kernel
def _agreement(codes: np.ndarray, references: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The share of equal codes, among the columns in which both listings have one."""
    agreed, stated = np.zeros(len(rows), np.float32), np.zeros(len(rows), np.float32)
    for index, reference in enumerate(references):
        for column in range(codes.shape[1]):
            own = codes[reference, column]
            for pair in range(uint64(offsets[index]), uint64(offsets[index + 1] if own >= 0 else 0)):
                theirs = codes[uint32(rows[pair]), column]
                agreed[pair] += np.float32(theirs == own)
                stated[pair] += np.float32(theirs >= 0)
    return agreed / stated
