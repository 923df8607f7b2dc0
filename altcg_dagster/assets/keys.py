"""The keys of the assets."""

from collections.abc import Sequence

import dagster as dg

TABLES, INPUT_SUMMARY = (dg.AssetKey(["input", name]) for name in ("tables", "summary"))
CATALOG, EVENTS, GRAPH = (dg.AssetKey(["as_of", name]) for name in ("catalog", "events", "interaction_graph"))
TRUTH, FINDINGS, REPORT = (dg.AssetKey(["study", name]) for name in ("truth", "findings", "report"))
LIVE_LISTS = dg.AssetKey(["publishing", "live_lists"])


def system_key(system: str, name: str) -> dg.AssetKey:
    return dg.AssetKey(["systems", system.replace("-", "_"), name])


def sink_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(["sinks", name.replace("-", "_")])


def system_of(key: dg.AssetKey, systems: Sequence[str]) -> str | None:
    """The system that an asset belongs to, if it is not shared."""
    return next((system for system in systems if key == system_key(system, key.path[-1])), None)
