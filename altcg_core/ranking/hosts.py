"""The cap on one host's units in a top 10."""

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

HOST_CAP_PLACES = 10


def cap_hosts(lists: Candidates, catalog: Catalog, most: int) -> Candidates:
    """Fill the top 10 with at most `most` units a host. A list too short for that ends where the cap would break."""
    order, keep = _cap_hosts(lists.offsets, catalog.codes("host_id")[lists.rows], most)
    # Scores stay with their places, so that they still fall down the list.
    return lists.reorder(order).with_scores(lists.scores).where(keep)


@kernel
def _cap_hosts(offsets: np.ndarray, hosts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    order, keep = np.arange(len(hosts)), np.ones(len(hosts), np.bool_)
    for index in range(len(offsets) - 1):
        start, stop = offsets[index], offsets[index + 1]
        filled = start
        for pair in range(start, stop):
            if filled - start == HOST_CAP_PLACES:
                break
            same = 0
            for placed in order[start:filled]:
                same += hosts[placed] == hosts[pair]
            if hosts[pair] < 0 or same < most:
                for moved in range(pair, filled, -1):
                    order[moved] = order[moved - 1]
                order[filled] = pair
                filled += 1
        if filled - start < HOST_CAP_PLACES:
            keep[filled:stop] = False
    return order, keep
