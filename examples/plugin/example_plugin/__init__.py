"""A team's own parts for altcg. Each has a module of its own, so that editing one rebuilds only what uses it."""

from example_plugin.features import Value
from example_plugin.fusion import Borda
from example_plugin.metric import PriceGap
from example_plugin.source import BookedInstead

__all__ = ["BookedInstead", "Borda", "PriceGap", "Value"]
