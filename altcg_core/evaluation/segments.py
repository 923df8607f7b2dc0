"""Ways of splitting the listings, all by what was known at the cutoff."""

import numpy as np
import pandas as pd

from altcg_core.data.view import AsOfView

_VOLUMES = {"0": 0, "1-5": 5, "6-20": 20, "21-100": 100, "101+": np.inf}
_AGES = {"under 30 days": 30, "30-90 days": 90, "90-365 days": 365, "over a year": np.inf}
_MOST_MARKETS = 8


def segments(view: AsOfView) -> dict[str, pd.Categorical]:
    """Each listing's segment, under each kind of split that the data allows."""
    catalog = view.catalog
    found = {"volume": pd.cut(view.event_counts, [-1, *_VOLUMES.values()], labels=list(_VOLUMES))}
    if not np.isnan(age := catalog.number("age_days")).all():
        found["age"] = pd.cut(age, [0, *_AGES.values()], labels=list(_AGES), right=False)
    for column in ("market", "country", "city", "neighborhood"):
        if catalog.codes(column).max() > 0:
            names = catalog.table[column].to_pandas()
            largest = list(dict.fromkeys([*names.value_counts().index[:_MOST_MARKETS], "all others"]))
            found["market"] = pd.Categorical(
                names.where(names.isin(largest), "all others"), largest
            ).remove_unused_categories()
            break
    return found
