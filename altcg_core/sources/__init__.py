"""Candidate sources. To add one, write its module and name its class here."""

from altcg_core.sources.base import Source
from altcg_core.sources.ibknn import Ibknn
from altcg_core.sources.nearest import Nearest
from altcg_core.sources.popular import Popular

SOURCES: dict[str, type[Source]] = {source.name: source for source in (Ibknn, Nearest, Popular)}
