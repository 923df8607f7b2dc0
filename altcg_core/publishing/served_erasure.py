"""What `altcg prune` removes from the served log: old days, and travellers whom the events no longer have."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.data.logs import read_log
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.database import Connection, connect, explained_errors, parquet_scan
from altcg_core.data.served_log import ERASED, TRAVELLER, ServedLog, files_with
from altcg_core.stages.input import report_of
from altcg_core.store.artifacts import MANIFEST, Artifact

_TEST_GRACE_DAYS = 30  # An A/B test must know a traveller again who has done nothing so far.


def expired_days(project: Project) -> list[Path]:
    """The folders of the days that `serving.log_days` does not keep."""
    first = datetime.now(UTC).date() - timedelta(project.settings.of(ServingSettings).log_days)
    return [folder for day, folder in ServedLog(project.home).days().items() if day < first]


def _last_seen(inputs: Sequence[Artifact]) -> pa.Table:
    """Each input's `user_id`s, with the time of their last event as `timestamp_max`."""
    logs = (read_log(own.path, "events", ["user_id", "timestamp"]) for own in inputs)
    found = [log.group_by("user_id").aggregate([("timestamp", "max")]) for log in logs]
    return pa.concat_tables(found) if found else pa.table({"user_id": pa.array([], pa.string())})


def _is_earlier(one: Artifact, other: Artifact) -> bool:
    """Whether an input was read before another, or reaches no further."""
    read, other_read = ((own.folder / MANIFEST).stat().st_mtime for own in (one, other))
    end, other_end = (report_of(own).last_event or datetime.min for own in (one, other))
    return read < other_read or end <= other_end


class ServedErasure:
    """The served log's travellers who have no event in an input.

    Somebody new has none either until the events catch up. So unless `all_of_them`, rows go only if the events reach
    past them, or if an earlier input had events of their traveller.
    """

    def __init__(self, project: Project, tables: Artifact, inputs: Sequence[Artifact], all_of_them: bool) -> None:
        self._project, self._log, self.files = project, ServedLog(project.home), []
        with self._log.reading() as files:
            if not files:
                return
            earlier = [own for own in inputs if own.name != tables.name and _is_earlier(own, tables)]
            now, before = _last_seen([tables]), _last_seen(earlier)
            end = "(SELECT max(timestamp_max) FROM present)"
            is_due = f"first + to_days(CASE WHEN is_in_test THEN {_TEST_GRACE_DAYS} ELSE 1 END) < {end}"
            is_due += " OR traveller IN (SELECT user_id FROM earlier)" if earlier else ""
            query = f"""SELECT traveller FROM (
                    SELECT {TRAVELLER} AS traveller, min(timestamp) AS first, count(test) > 0 AS is_in_test
                    FROM {parquet_scan(files)} GROUP BY ALL)
                ANTI JOIN present ON present.user_id = traveller
                WHERE NOT starts_with(traveller, '{ERASED}') AND ({all_of_them} OR {is_due})"""
            with self._database() as db:
                db.register("present", now)
                db.register("earlier", before)
                self._gone: pa.Table = db.sql(query).to_arrow_table()
                self.files = files_with(db, files, self._is_gone(db))

    def carry_out(self) -> None:
        with self._database() as db:
            self._log.erase(db, self._is_gone(db))

    def _is_gone(self, db: Connection) -> str:
        db.register("gone", self._gone)
        return f"{TRAVELLER} IN (FROM gone)"

    @contextmanager
    def _database(self) -> Iterator[Connection]:
        settings = self._project.settings
        with (
            tempfile.TemporaryDirectory() as scratch,
            explained_errors(str(self._log.folder)),
            connect(Path(scratch), settings.threads, settings.of(InputSettings).memory_gb) as db,
        ):
            yield db
