"""A team's own lists as sources, to be judged beside altcg's or fused with them."""

from functools import cache
from typing import ClassVar

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import admitted
from altcg_core.sources.base import Source


class Production(Source):
    """The lists that the site shows today, under the same rules as every other source."""

    name = "production"
    on_request = True
    table: ClassVar[str] = "production"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        tables = self.view.own_tables
        self._lists = tables.lists(self.table, len(self.view.catalog)) if tables else None

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        if self._lists is None:
            return Candidates.empty(references)
        return admitted(self._lists.take(references), rule_filter).head(k)


@cache
def lists_source(name: str) -> type[Source]:
    """The source of the table `candidates/NAME`."""
    about = f"Your own lists, from the table candidates/{name}, under the same rules as every other source."
    return type(
        name, (Production,), {"name": name, "table": f"candidates.{name}", "__doc__": about, "__module__": __name__}
    )
