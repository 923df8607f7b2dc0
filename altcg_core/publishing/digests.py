"""A digest of each day of a stored table, which the order of its rows does not change."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.config.project import Project
from altcg_core.data.logs import HOURS, LogRows, read_columns
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.database import Connection, connect, identifier, parquet_scan
from altcg_core.store.artifacts import Artifact, BuildResult, open_artifact

UNDATED = "undated"

Days = dict[str, list[int]]
"""The number of rows and the sum of their hashes, by day."""


def day_digests(project: Project, file: Path, snapshot: date | None = None) -> Days:
    """The digest of each day of a table. `file` lies in an artifact, and is read only once for its contents.

    `snapshot` narrows it to one snapshot of a catalog, which may be undated.
    """

    def query(_db: Connection) -> str:
        names, rows = pq.read_schema(file).names, parquet_scan([file])
        if snapshot:
            rows = f"(FROM {rows} WHERE snapshot_date = '{snapshot}' UNION ALL FROM {rows} WHERE snapshot_date IS NULL)"
        day, hashed = "snapshot_date" if "snapshot_date" in names else "NULL::DATE", ", ".join(map(identifier, names))
        return f"SELECT {day} AS day, 1 AS rows, hash(hash({hashed})) AS hashed FROM {rows}"

    checksum = open_artifact(file.parent).checksums[file.name]
    return _summed(project, {"file": file.name, "checksum": checksum, "snapshot": snapshot}, query)


def log_digests(project: Project, tables: Artifact, table: str) -> Days:
    """The digest of each day of an input's events or impressions, from the totals that were kept as it was read."""

    def query(db: Connection) -> str:
        db.register("hours", read_columns(tables.path / table / HOURS))
        rows = "SELECT make_timestamp(first)::DATE AS day, rows, hashed FROM hours"
        if table != "events":
            return rows
        log = LogRows(tables.path, table)  # One more session renumbers all later ones, so each counts by when it began.
        db.register("sessions", pa.table({"start": log.times[np.diff(log.sessions, prepend=np.int32(-1)) > 0]}))
        return f"{rows} UNION ALL SELECT make_timestamp(start)::DATE, 0, hash(start) FROM sessions"

    return _summed(project, {"input": tables.name, "table": table}, query)


def only(days: Days, keep: Callable[[str], bool]) -> Days:
    """The digests of the days that `keep` accepts."""
    return {day: found for day, found in days.items() if keep(day)}


def _summed(project: Project, subject: dict, query: Callable[[Connection], str]) -> Days:
    """The sums, by `day`, of a query's `rows` and `hashed`. They are stored under the `subject`."""

    def write(folder: Path) -> BuildResult:
        with connect(folder, project.settings.threads, project.settings.of(InputSettings).memory_gb) as db:
            days = db.execute(f"SELECT day, sum(rows), sum(hashed) FROM ({query(db)}) GROUP BY day").fetchall()
        return BuildResult({str(day or UNDATED): [int(count), total % 2**53] for day, count, total in days})

    return project.home.store.build("digests", subject, {}, write).result.summary
