"""The table of settings for the home."""

from altcg_core.options import Options

HOUSEKEEPING: list[type[Options]] = []
