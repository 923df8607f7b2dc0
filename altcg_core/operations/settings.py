"""The tables of settings for unattended runs."""

from altcg_core.options import Options

OPERATIONS: list[type[Options]] = []
