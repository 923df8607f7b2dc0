"""The difference between two sets of settings, and applying one."""

import json
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

from altcg_core.config.likes import ancestry
from altcg_core.config.settings import SettingsDict, merged

Key = tuple[str, ...]
Edits = dict[Key, Any]
"""The new value of each setting that changed, or None where it was removed."""

_BLOCKED = ("rules", "blocked")


def leaves(table: Mapping[str, Any], path: Key = ()) -> Edits:
    """Each single setting by its path. A path is a tuple, because users' names may hold dots."""
    found: Edits = {}
    for name, value in table.items():
        found |= leaves(value, (*path, name)) if isinstance(value, Mapping) else {(*path, name): value}
    return found


def nested(values: Edits) -> SettingsDict:
    """The inverse of `leaves`."""
    tables = (reduce(lambda inner, name: {name: inner}, reversed(key), value) for key, value in values.items())
    return reduce(merged, tables, {})


def edits_between(before: SettingsDict, after: SettingsDict) -> Edits:
    """The edits that turn `before` into `after`."""
    old, new = leaves(before), leaves(after)
    return {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}


def with_edits(settings: SettingsDict, edits: Edits) -> SettingsDict:
    return nested({key: value for key, value in (leaves(settings) | edits).items() if value is not None})


def with_sections_of(source: SettingsDict, settings: SettingsDict, names: Collection[str]) -> SettingsDict:
    """The settings, with these whole sections as `source` has them."""
    own = {name: value for name, value in settings.items() if name not in names}
    return own | {name: value for name, value in source.items() if name in names}


def is_block_list(key: Key) -> bool:
    return key[-2:] == _BLOCKED


def with_blocks(settings: SettingsDict, added: SettingsDict, lifted: SettingsDict | None = None) -> SettingsDict:
    """Block lists change id by id, so that one block never replaces another: `lifted` go, and then `added` come."""
    own, more, gone = (_block_lists(table) for table in (settings, added, lifted or {}))
    lists = {key: own.get(key, set()) - gone.get(key, set()) | more.get(key, set()) for key in own | more}
    return with_edits(settings, {key: sorted(ids) or None for key, ids in lists.items()})


def blocked_ids(settings: SettingsDict, system: str) -> frozenset[str]:
    """The listings that are blocked for every system, or for this one or one that it is like."""
    lists, line = _block_lists(settings), ancestry(settings.get("systems", {}), system, "systems")
    keys = [_BLOCKED, *(("systems", name, "set", *_BLOCKED) for name in line)]
    return frozenset().union(*(lists.get(key, ()) for key in keys))


def in_words(edits: Edits) -> list[str]:
    """Each as `--set` takes it."""
    return [
        f"{'.'.join(key)}={json.dumps(value, ensure_ascii=False) if value is not None else '(default)'}"
        for key, value in edits.items()
    ]


def _block_lists(settings: SettingsDict) -> dict[Key, set[str]]:
    """An id may be written as a number, and a single one without brackets."""
    lists = {key: ids for key, ids in leaves(settings).items() if is_block_list(key)}
    return {key: set(map(str, ids if isinstance(ids, list) else [ids])) for key, ids in lists.items()}
