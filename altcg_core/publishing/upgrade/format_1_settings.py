"""The settings that made a format 1 home's publications.

That format kept only the settings of the last run, which may have been an experiment. The true ones are read from
the publications' manifests, and those that were then the default are left unset.
"""

import json
from itertools import product
from pathlib import Path
from typing import Any

from altcg_core.config.edits import Edits, leaves, nested
from altcg_core.config.settings import SettingsDict, merged
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_core.store.home import Home

_SHARED = ("input", "windows", "serving", "reranker", "systems", "rankers")


def settings_behind(home: Home, pointers: list[dict[str, Any]], last_run: SettingsDict) -> SettingsDict:
    """One set of settings that gives each of these publications."""
    defaults = json.loads(Path(__file__).with_name("format_1_defaults.json").read_text("utf-8"))
    used, chosen = {}, {}
    for pointer in sorted(pointers, key=lambda pointer: pointer["at"]):
        system, publication = pointer["system"], home.store.get(pointer["artifact"])
        preset = defaults["systems"]["*"] | defaults["systems"].get(system, {"sources": [system]})
        usual = leaves(merged(defaults | {"systems": {system: preset}}, preset["set"]))
        used[system] = leaves(_used(publication, pointer["origin"], preset, defaults, last_run["settings"]))
        chosen[system] = {key: value for key, value in used[system].items() if value != usual.get(key)}
    known = {key for own in used.values() for key in own}
    given, config = leaves(last_run["settings"]), leaves(last_run["config"])
    # What the config file pins stays pinned, even at the default.
    settings: Edits = {k: v for k, v in given.items() if k not in known and (k[0], *k[2:3]) != ("systems", "set")}
    settings |= {k: v for k, v in given.items() if k[0] == "systems" and k[1] not in used}
    for system, own in used.items():
        for key, value in own.items():
            if value is not None and (key in chosen[system] or config.get(key) == value):
                is_common = key[0] in _SHARED or all(other.get(key, value) == value for other in used.values())
                is_own = ("systems", system, "set", *key) in config or not is_common
                settings[("systems", system, "set", *key) if is_own else key] = value
    return nested(settings) | {"data": max(pointers, key=lambda pointer: pointer["at"])["origin"]["data"]}


def _used(
    publication: Artifact, origin: dict[str, Any], preset: SettingsDict, defaults: SettingsDict, given: SettingsDict
) -> SettingsDict:
    own, system, lists = publication.settings, publication.settings["system"], publication.input("lists")
    used: SettingsDict = {}
    for artifact in lists.lineage().values():
        used = merged(used, {name: table for name, table in artifact.settings.items() if name in defaults})
    used.get("encoder", {}).pop("files", None)
    used = merged(used, {"rules": own["rules"], "input": own["input"], "serving": {"depth": own["depth"]}})

    pool = lists.input("pool") if "pool" in lists.inputs else lists
    sources = pool.settings.get("order", [pool.kind])
    depth = (pool.input(sources[0]) if pool.kind == "pool" else pool).settings["depth"]
    named = preset | given.get("systems", {}).get(system, {})
    k = lists.settings.get("k", pool.settings.get("size", depth))
    definition = {"sources": sources, "k": k, "tail_share": own["tail_share"]}
    definition["depth"] = named["depth"] if max(named["depth"], k) == depth else depth
    if pool.kind == "pool":
        weights = dict(zip(sources, pool.settings["weights"], strict=True))
        definition["weights"] = {
            name: weight for name, weight in weights.items() if weight != 1 or name in named["weights"]
        }
        is_as_named = pool.settings["size"] == max(named["pool"], k) or pool.settings["depth"] < depth
        definition |= {
            "fusion": pool.settings["fusion"],
            "pool": named["pool"] if is_as_named else pool.settings["size"],
        }
    if "ranker" in lists.inputs:
        recipe = lists.input("ranker").settings["recipe"]
        alike = (name for name, usual in defaults["rankers"].items() if usual["labels"] == recipe["labels"])
        definition["ranker"] = named["ranker"] or next(alike)
        used["rankers"] = {definition["ranker"]: recipe}
    used["windows"] = _windows(used, definition, origin, defaults["windows"], given.get("windows", {}))
    return used | {"systems": {system: definition}}


def _windows(
    used: SettingsDict, system: SettingsDict, origin: dict[str, Any], usual: SettingsDict, given: SettingsDict
) -> SettingsDict:
    """Only a digest of these was kept, so the likely values are tried against it."""
    rules = {name: value for name, value in used["rules"].items() if name != "max_per_host"} | {"blocked": ()}
    limits = [system["k"], system["tail_share"], used["rules"]["max_per_host"], used["references"]["sample"]]
    last = usual | given | {"train_days": origin["train_days"]}
    label_days = [last["label_days"] and float(last["label_days"]), None, *map(float, range(1, 61))]
    tried = (
        base | {"train_days": origin["train_days"], "test_days": test, "label_days": label}
        for label, base, test in product(label_days, (last, usual), [last["test_days"], None, *range(1, 367)])
    )
    return next((windows for windows in tried if digest([windows, rules, limits]) == origin["scope"]), last)
