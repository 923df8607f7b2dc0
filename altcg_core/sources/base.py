"""The contract of a candidate source."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from altcg_core.components import Component
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter


class Source(Component, ABC):
    """The base class of candidate sources. A subclass sets `name` and implements `retrieve`.

    The first line of its docstring describes its assets in Dagster. Several threads call one instance at once.
    """

    on_request: ClassVar[bool] = False
    """Left out of the demo and of Dagster's default graph, until a run names it."""

    @abstractmethod
    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        """Each reference's best `k` candidates that pass the rule filter, best first.

        `references` are catalog rows in rising order. A list must not depend on which other references are asked for.
        """
