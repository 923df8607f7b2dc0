"""A seeded, invented rental marketplace, written in the layout that users bring their own data in.

It may use the schema, and knows nothing of the models that are judged on it.
"""

from altcg_core.data.simulator.output import MARKER, simulate

__all__ = ["MARKER", "simulate"]
