"""A digest of each day of a stored table, which the order of its rows does not change."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq

from altcg_core.config.project import Project
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.database import connect, identifier, path_literal
from altcg_core.store.artifacts import BuildResult

UNDATED = "undated"

Days = dict[str, list[int]]
"""The number of rows and the sum of their hashes, by day."""


def day_digests(project: Project, file: Path, snapshot: date | None = None) -> Days:
    """The digest of each day of a table. `file` lies in an artifact, so it is read only once.

    `snapshot` narrows it to one snapshot of a catalog, which may be undated.
    """

    def write(folder: Path) -> BuildResult:
        with connect(folder, project.settings.threads, project.settings.of(InputSettings).memory_gb) as db:
            scan = f"read_parquet({path_literal(file)}, hive_partitioning = false)"
            chosen = (
                f"(FROM {scan} WHERE snapshot_date = '{snapshot}' UNION ALL FROM {scan} WHERE snapshot_date IS NULL)"
            )
            rows = db.execute(_query(pq.read_schema(file).names, chosen if snapshot else scan))
            return BuildResult(
                {str(day or UNDATED): [int(count), total % 2**53] for day, count, total in rows.fetchall()}
            )

    return project.home.store.build(
        "digests", {"file": file.parts[-2:], "snapshot": snapshot}, {}, write
    ).result.summary


def only(days: Days, keep: Callable[[str], bool]) -> Days:
    """The digests of the days that `keep` accepts."""
    return {day: found for day, found in days.items() if keep(day)}


def _query(names: list[str], scan: str) -> str:
    day = next((f"{name}::DATE" for name in ("timestamp", "snapshot_date") if name in names), "NULL::DATE")
    hashed = ", ".join(identifier(name) for name in names if name != "session")
    rows = f"SELECT {day} AS day, 1 AS counted, hash(hash({hashed})) AS hashed FROM {scan}"
    if "session" in names:  # One more session renumbers all later ones, so each counts by when it began.
        rows += f" UNION ALL SELECT min(timestamp)::DATE, 0, hash(min(timestamp)) FROM {scan} GROUP BY session"
    return f"SELECT day, sum(counted), sum(hashed) FROM ({rows}) GROUP BY day"
