"""Whether one home could stand in for another at all. A candidate is a misfit if any of these holds:

    room   it is another kind of space: a whole home, a private room or a shared room
    size   it sleeps under 0.6 times as many, or over 2 times as many plus 2
    stay   one of the two takes short stays, and the other asks for 28 nights or more

A missing value never makes a misfit. Nor does the price: travellers often compare homes far apart in it.
"""

import numpy as np
from numba import uint32

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

LONG_STAY_NIGHTS = 28
FIT_COLUMNS = ("room_type", "sleeps", "minimum_nights")
NO_TRAITS = np.empty((0, 3), np.float32)


def fit_traits(catalog: Catalog) -> np.ndarray:
    """Each listing's room type, capacity and whether it is for long stays. Empty where the catalog states none."""
    return catalog.remembered("fit traits", _traits)


def misfits(catalog: Catalog, pairs: Candidates) -> np.ndarray:
    """Whether each pair's candidate is a misfit for its reference."""
    traits = fit_traits(catalog)
    return _misfits(traits, pairs.owners, pairs.rows) if len(traits) else np.zeros(len(pairs.rows), bool)


@kernel(inline="always")
def is_misfit(traits: np.ndarray, reference: int, candidate: int) -> bool:
    """The definition, for kernels. Comparisons with NaN are false."""
    own, theirs = traits[reference, 1], traits[candidate, 1]
    room, stay = traits[reference, 0] - traits[candidate, 0], traits[reference, 2] - traits[candidate, 2]
    return (abs(room) > 0) | (5 * theirs < 3 * own) | (theirs > 2 * own + 2) | (abs(stay) > 0)


@kernel
def _misfits(traits: np.ndarray, references: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    found = np.empty(len(candidates), np.bool_)
    for pair in range(len(found)):
        found[pair] = is_misfit(traits, uint32(references[pair]), uint32(candidates[pair]))
    return found


def _traits(catalog: Catalog) -> np.ndarray:
    room, nights = catalog.codes("room_type"), catalog.number("minimum_nights")
    long_stay = np.where(np.isnan(nights), np.nan, nights >= LONG_STAY_NIGHTS)
    traits = np.column_stack([np.where(room < 0, np.nan, room), catalog.number("sleeps"), long_stay])
    return NO_TRAITS if np.isnan(traits).all() else traits.astype(np.float32)
