"""Finds the tables that a team brings by name: `candidates/NAME` and `embeddings/NAME` in the data folder."""

import re
from pathlib import Path

from altcg_core.data.reading.columns import NAMED_COLUMNS
from altcg_core.data.reading.parts import is_readable
from altcg_core.data.reading.settings import InputSettings
from altcg_core.errors import AltcgError


def named_tables(data_dir: Path | None, settings: InputSettings) -> dict[str, list[Path]]:
    """Each table, as `candidates.NAME` or `embeddings.NAME`, and the data folder's entries that have its name."""
    found: dict[str, list[Path]] = {table: [] for table in settings.named_tables}
    for folder in data_dir.glob("*/") if data_dir else ():
        for entry in sorted(folder.glob("[!._]*")) if folder.name.lower() in NAMED_COLUMNS else ():
            if entry.is_dir() or is_readable(entry.name):
                found.setdefault(f"{folder.name.lower()}.{entry.name.split('.')[0]}", []).append(entry)
    for table, entries in found.items():
        if not re.fullmatch(r"\w+\.[A-Za-z0-9][A-Za-z0-9_-]*", table):
            raise AltcgError(
                f"{entries[0] if entries else f'input.{table}'} would be a source, whose name may hold only letters, "
                "digits, `-` and `_`. Rename it."
            )
    return dict(sorted(found.items()))
