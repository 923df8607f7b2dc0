"""Systems and rankers that start from another: `like = "best"`."""

from collections.abc import Collection, Mapping
from typing import Any

from altcg_core.errors import AltcgError
from altcg_core.sections import known_name


def ancestry(entries: Mapping[str, Any], name: str, table: str, names: Collection[str] = ()) -> list[str]:
    """The entry that this one starts from in the end, then each that starts from the one before, and last itself.

    With `names`, any other name is refused.
    """
    line = [name]
    while isinstance(entry := entries.get(line[0]), dict) and isinstance(other := entry.get("like"), str):
        if other in line:
            raise AltcgError(f"`{table}.{name}` starts from itself: {' is like '.join([*line[::-1], other])}.")
        line.insert(0, known_name(other, names, table.removesuffix("s")) if names else other)
    return line
