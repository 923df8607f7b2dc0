"""A seeded, invented rental marketplace, written in the layout that users bring their own data in."""

from altcg_core.data.simulator.output import MARKER, simulate

__all__ = ["MARKER", "simulate"]
