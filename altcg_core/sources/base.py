"""The contract of a candidate source."""

from abc import ABC, abstractmethod

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.components import Component
from altcg_core.gate import Gate


class Source(Component, ABC):
    """The first line of a source's docstring describes its assets. Several threads call one instance at once."""

    @abstractmethod
    def retrieve(self, references: np.ndarray, gate: Gate, k: int) -> Candidates:
        """The best `k` candidates that pass the gate, in order, for rows given in rising order.

        A list must not depend on which other references are asked for.
        """
