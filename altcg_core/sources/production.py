"""The user's own lists, from the `production` table, to be judged beside altcg's or fused with them."""

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import admitted
from altcg_core.sources.base import Source


class Production(Source):
    """The lists that the site shows today, under the same rules as every other source."""

    name = "production"
    on_request = True

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        lists = self.view.production
        return admitted(lists.take(references), rule_filter).head(k) if lists else Candidates.empty(references)
