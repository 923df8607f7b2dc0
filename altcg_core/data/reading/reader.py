"""Reads each table in turn, checks them against each other, and fills in the report."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from altcg_core.data.reading.columns import COLUMNS, REQUIRED, name_key
from altcg_core.data.reading.database import Connection, connect, explained_errors, first_row, identifier
from altcg_core.data.reading.events import read_events
from altcg_core.data.reading.files import Source, explained_os_errors, find_files
from altcg_core.data.reading.listings import read_listings
from altcg_core.data.reading.optional_tables import READERS
from altcg_core.data.reading.raw import Matcher, RawTable, load_raw, path_literal
from altcg_core.data.reading.references import read_references
from altcg_core.data.reading.report import InputReport, TableReport, counted, switched_off
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.values import create_cells
from altcg_core.data.reading.writing import write_table
from altcg_core.data.schema import TABLES
from altcg_core.errors import AltcgError
from altcg_core.runtime.parallel import in_parallel

# Much of a table's reading and writing keeps just one core busy.
_TABLES_AT_ONCE = 2


def read_folder(data_dir: Path, settings: InputSettings, out: Path, threads: int) -> InputReport:
    with explained_os_errors(), tempfile.TemporaryDirectory(dir=out.absolute()) as scratch:
        files = find_files(data_dir, settings)
        report = InputReport(
            layout=files.layout, simulated=files.simulated, tables={table: TableReport() for table in TABLES}
        )
        reader = _Reader(settings, out, Path(scratch), report, threads)
        for table in TABLES.keys() - files.sources.keys():
            write_table(table, [], reader.target(table))
        read = list(in_parallel(reader.read, list(files.sources.items()), min(threads, _TABLES_AT_ONCE), "input"))
        reader.check_against_catalog(*read)
    report.notices += [*files.notices, *chain(*reader.notices.values()), *switched_off(report.tables)]
    return report


class _Reader:
    def __init__(self, settings: InputSettings, out: Path, scratch: Path, report: InputReport, threads: int) -> None:
        self.settings, self.out, self.scratch, self.report, self.threads = settings, out, scratch, report, threads
        self.notices: dict[str, list[str]] = {table: [] for table in TABLES}

    def target(self, table: str) -> Path:
        return self.out / f"{table}.parquet"

    def read(self, named: tuple[str, Source]) -> RawTable:
        (table, source), settings, report = named, self.settings, self.report
        target, notices = self.target(table), self.notices[table]
        with self._connection(table, source.path) as db:
            raw = load_raw(db, source, Matcher(table, report.layout, settings), settings.encoding, self.scratch / table)
            create_cells(db, raw)
            if table == "listings":
                notices += read_listings(db, raw, report.layout, settings, target)
            elif table == "events":
                self._read_events(db, raw)
            elif table == "references":
                read_references(db, raw, settings, target)
            else:
                READERS[table](db, raw, settings, target)
            report.tables[table] = self._summary(db, raw, source)
            if table != "listings":
                self._check_skipped(db, raw)
        if raw.unused and report.layout == "altcg":
            names = ", ".join(raw.unused[:20]) + (", …" if len(raw.unused) > 20 else "")
            notices.append(f"Columns of {raw.path.name} that are not read (see input.{table}.columns): {names}.")
        return raw

    @contextmanager
    def _connection(self, table: str, path: Path) -> Iterator[Connection]:
        """One for each table, so that its memory is given back."""
        (self.scratch / table).mkdir(exist_ok=True)
        memory_gb = self.settings.memory_gb / min(self.threads, _TABLES_AT_ONCE)
        with explained_errors(path), connect(self.scratch / table, self.threads, memory_gb) as db:
            yield db

    def _scan(self, table: str) -> str:
        return f"read_parquet({path_literal(self.target(table))}, hive_partitioning = false)"

    def _are_reviews(self, raw: RawTable) -> bool:
        return (
            raw.name == "events"
            and name_key(raw.columns["user_id"].header) == "reviewerid"
            and (self.report.layout == "inside_airbnb")
        )

    def _read_events(self, db: Connection, raw: RawTable) -> None:
        report, notices, are_reviews = self.report, self.notices["events"], self._are_reviews(raw)
        skipped = read_events(db, raw, are_reviews, self.settings, self.target("events"))
        report.duplicate_events, report.events_are_reviews = skipped.duplicates, are_reviews
        report.first_event, report.last_event = first_row(
            db, f"SELECT min(timestamp), max(timestamp) FROM {self._scan('events')}"
        )
        reasons = {
            "of an ignored type": skipped.ignored,
            "with no user_id or no listing_id": skipped.incomplete,
            "that exactly repeated another": skipped.duplicates,
        }
        if counts := [f"{counted(count, 'event')} {reason}" for reason, count in reasons.items() if count]:
            notices.append(f"Skipped {', and '.join(counts)}.")
        if are_reviews:
            notices.append("Each review counts as a booking, and a guest's stays as one session.")
        elif raw.rows and "session_id" not in raw.columns:
            minutes = self.settings.session_idle_minutes
            notices.append(f"Events have no session_id, so sessions are split at {minutes:g} idle minutes.")

    def _summary(self, db: Connection, raw: RawTable, source: Source) -> TableReport:
        scan = self._scan(raw.name)
        (kept,) = first_row(db, f"SELECT count(*) FROM {scan}")
        found = {
            name
            for name in TABLES[raw.name].names
            if first_row(db, f"SELECT 1 FROM {scan} WHERE {identifier(name)} IS NOT NULL LIMIT 1")
        }
        if raw.name == "events":
            # Stored events always have a session and a type, so only the file can tell whether it gave them.
            found -= set() if self._are_reviews(raw) else {"event_type"}
            for name in {"event_type", "session_id"} & raw.columns.keys():
                found |= {name} if first_row(db, f"SELECT 1 FROM cells WHERE {name} IS NOT NULL LIMIT 1") else set()
        return TableReport(
            files=[str(part.relative_to(source.path.parent)) for part in source.parts],
            rows_read=raw.rows,
            rows_kept=kept,
            columns=[name for name in COLUMNS[raw.name] if name in found],
        )

    def _check_skipped(self, db: Connection, raw: RawTable) -> None:
        notices, kept = self.notices[raw.name], self.report.tables[raw.name].rows_kept
        for name in REQUIRED[raw.name] if raw.rows and not kept else ():
            if not first_row(db, f"SELECT 1 FROM cells WHERE {identifier(name)} IS NOT NULL LIMIT 1"):
                raise AltcgError(
                    f"{raw.columns[name].label} is empty in every row. Fill it in, or name another column in "
                    f"input.{raw.name}.columns.{name}."
                )
        if raw.name != "events" and kept < raw.rows:
            skipped = counted(raw.rows - kept, "row")
            notices.append(f"Skipped {skipped} of {raw.path.name}: duplicates, or lacking a required value.")

    def check_against_catalog(self, listings: RawTable, *others: RawTable) -> None:
        if not others:
            return
        with self._connection("listings", listings.path) as db:
            db.execute(f"CREATE TABLE known AS SELECT DISTINCT listing_id AS id FROM {self._scan('listings')}")
            for raw in others:
                for named in ("reference_id", "candidate_id") if raw.name == "production" else ("listing_id",):
                    self._check_ids(db, raw, named)

    def _check_ids(self, db: Connection, raw: RawTable, named: str) -> None:
        report, notices, kept = self.report, self.notices[raw.name], self.report.tables[raw.name].rows_kept
        unknown, example, known = first_row(
            db,
            f"""SELECT coalesce(sum(size), 0), arg_max(id, (size, id)), (SELECT min(id) FROM known) FROM (
                SELECT id, count(*) AS size FROM (SELECT {named} AS id FROM {self._scan(raw.name)})
                ANTI JOIN known USING (id) GROUP BY ALL)""",
        )
        if raw.name == "events":
            report.unknown_listing_events = unknown
        if unknown > kept * self.settings.max_unknown_share:
            raise AltcgError(
                f"{raw.columns[named].label} matches no listing in {unknown:,} of "
                f"{counted(kept, 'row')}. It has ids such as {example[:60]!r}, and the catalog has ids such "
                f"as {known[:60]!r}. Export both with the same ids, or raise input.max_unknown_share if the catalog "
                "is meant to be a subset."
            )
        if unknown:
            listing = "candidate" if named == "candidate_id" else "listing"
            notices.append(
                f"Not used, because the catalog lacks their {listing}: {counted(unknown, 'row')} of {raw.path.name} "
                f"({unknown / kept:.1%})."
            )
