"""Reads the pieces that no earlier reading has, and again any piece that the others show to have been misread."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from altcg_core.data.reading.columns import LOGS, REQUIRED, name_key
from altcg_core.data.reading.conventions import Conventions, Findings
from altcg_core.data.reading.database import Connection, connect, explained_errors, first_row, identifier
from altcg_core.data.reading.headers import HeaderMatcher
from altcg_core.data.reading.ids import catalog_spelling
from altcg_core.data.reading.listings import read_listings
from altcg_core.data.reading.locations.base import Location
from altcg_core.data.reading.logs.rows import write_segments
from altcg_core.data.reading.optional_tables import READERS
from altcg_core.data.reading.pieces import Piece, SourceFile, Versions, overlapping, packed
from altcg_core.data.reading.placeholders import added_placeholders, find_placeholders
from altcg_core.data.reading.raw import RawTable, load_raw, refuse_mixed_formats
from altcg_core.data.reading.settings import InputSettings, Layout
from altcg_core.data.reading.values import create_cells, typed_columns
from altcg_core.data.schema import kind_of
from altcg_core.errors import AltcgError
from altcg_core.runtime.parallel import in_parallel

# Much of a piece's reading and writing keeps just one core busy.
_PIECES_AT_ONCE = 2


def are_reviews(layout: Layout, headers: Mapping[str, str]) -> bool:
    """Whether events with these headers are guests' reviews."""
    return layout == "inside_airbnb" and name_key(headers.get("user_id", "")) == "reviewerid"


class PieceReader:
    """Completes the pieces of every table in the folder `out`."""

    def __init__(
        self,
        locations: Mapping[str, Location],
        settings: InputSettings,
        layout: Layout,
        out: Path,
        scratch: Path,
        threads: int,
    ) -> None:
        self._locations, self._settings, self._layout = locations, settings, layout
        self._out, self._scratch, self._threads = out, scratch, threads
        self._pieces: list[Piece] = []
        self._failures: dict[str, AltcgError] = {}
        self._has_spelling, self._has_failed = threading.Event(), False
        self.empty_parts: dict[str, dict[str, list[str]]] = {table: {} for table in locations}
        """The names of the parts, by table and file, that belong to no piece because they hold no rows."""

    def complete(self, kept: list[Piece], versions: Mapping[str, Versions]) -> list[Piece]:
        """All pieces, by table and first file."""
        self._pieces, waiting = list(kept), []
        for table, location in self._locations.items():
            with explained_errors(location.label):
                waiting += self._plan(table, versions[table])
        while waiting or (waiting := self._misread()):
            if all(piece.table != "listings" for piece in waiting):
                self._has_spelling.set()
            list(in_parallel(self._read, waiting, min(self._threads, _PIECES_AT_ONCE), "input"))
            waiting = []
        order = list(self._locations)
        pieces = sorted(self._pieces, key=lambda piece: (order.index(piece.table), min(piece.sources)))
        for piece in pieces:
            if failure := self._failures.get(piece.stem):
                raise failure
        return pieces

    def _plan(self, table: str, versions: Versions) -> list[Piece]:
        """Adds pieces for the table's files that none has, and returns them."""
        location, kept = self._locations[table], [piece for piece in self._pieces if piece.table == table]
        is_divisible = table in ("listings", *LOGS) and self._layout == "altcg"
        if not is_divisible and kept and kept[0].sources != versions:
            self._discard(kept.pop())
        known = {name for piece in kept for name in piece.sources}
        new = [name for name in versions if name not in known]
        files = [SourceFile.of(n, parts, self._settings.encoding) for n, parts in location.parts_of(new).items()]
        refuse_mixed_formats(location, set().union(*(p.formats for p in kept), *(f.formats for f in files)))

        with_rows = [file for file in files if file.has_rows]
        if not is_divisible or not (kept or with_rows):
            groups = [files] if files else []
        else:
            self.empty_parts[table] = {f.name: [part.name for part in f.parts] for f in files if not f.has_rows}
            column = self._settings.listings.columns.get("snapshot_date", "snapshot_date")
            is_catalog = table == "listings" and len(with_rows) > 1
            groups = packed(overlapping(with_rows, lambda f: f.snapshots(column)) if is_catalog else zip(with_rows))
        return [self._add(table, {file.name: versions[file.name] for file in group}) for group in groups]

    def _misread(self) -> list[Piece]:
        """Replaces the catalog's pieces that share a snapshot, or else those whose conventions no longer hold."""
        catalogs = [piece for piece in self._pieces if piece.catalog]
        # An undated piece belongs with all the others, so that a partly dated catalog is refused.
        is_undated = any(piece.catalog and None in piece.catalog.days for piece in catalogs)
        alike = overlapping(catalogs, lambda piece: {None} if is_undated or not piece.catalog else piece.catalog.days)
        findings = self._findings()
        groups = [group for group in alike if len(group) > 1] or [
            [piece] for piece in self._pieces if not piece.findings.hold_among(findings)
        ]
        replacements = []
        for group in groups:
            for piece in group:
                self._discard(piece)
            replacements.append(self._add(group[0].table, dict(sorted(s for p in group for s in p.sources.items()))))
            replacements[-1].findings = group[0].findings  # Others go by its evidence until it has been read again.
        return replacements

    def _add(self, table: str, sources: dict[str, str]) -> Piece:
        self._pieces.append(piece := Piece(table=table, sources=sources))
        return piece

    def _discard(self, piece: Piece) -> None:
        self._pieces = [other for other in self._pieces if other is not piece]
        self._failures.pop(piece.stem, None)
        for file in self._out.glob(f"{piece.stem}*"):
            file.unlink()

    def _findings(self) -> list[Findings]:
        return [piece.findings for piece in self._pieces]

    def _read(self, piece: Piece) -> None:
        conventions = Conventions(piece.findings, self._findings)
        (self._out / piece.table).mkdir(exist_ok=True)
        try:
            if not self._has_failed:
                with self._connection(piece) as db:
                    self._store(db, piece, conventions)
        except AltcgError as failure:
            # Another piece may yet settle what was unclear in this one.
            if not (piece.findings.depends_on_others and sum(p.table == piece.table for p in self._pieces) > 1):
                self._has_failed = True
                raise
            self._failures[piece.stem] = failure
        finally:
            if piece.table == "listings":
                self._has_spelling.set()
        piece.files = sorted(file.relative_to(self._out).as_posix() for file in self._out.glob(f"{piece.stem}*"))

    @contextmanager
    def _connection(self, piece: Piece) -> Iterator[Connection]:
        """One for each piece, so that its memory is given back."""
        (scratch := self._scratch / piece.stem).mkdir(parents=True, exist_ok=True)
        memory_gb = self._settings.memory_gb / min(self._threads, _PIECES_AT_ONCE)
        with explained_errors(self._locations[piece.table].label), connect(scratch, self._threads, memory_gb) as db:
            yield db

    def _store(self, db: Connection, piece: Piece, conventions: Conventions) -> None:
        table, settings, location = piece.table, self._settings, self._locations[piece.table]
        files = [SourceFile.of(n, parts, settings.encoding) for n, parts in location.parts_of(piece.sources).items()]
        piece.size, piece.formats = sum(file.size for file in files), {kind for f in files for kind in f.formats}
        piece.parts = {file.name: [part.name for part in file.parts] for file in files}
        parts, scratch = [part for file in files for part in file.parts], self._scratch / piece.stem
        matcher = HeaderMatcher(table, self._layout, settings)
        raw = load_raw(db, location, matcher, settings.encoding, scratch, parts, conventions)
        piece.headers, piece.unused, piece.rows_read = dict(matcher.found), raw.unused, raw.rows

        piece.placeholders = {} if table in LOGS else find_placeholders(db, raw)
        create_cells(db, raw, piece.placeholders, tidy_ids=table not in LOGS)
        if table != "listings":
            self._has_spelling.wait()  # The catalog is begun first, and tells the others.
        spelling = catalog_spelling(db, raw)
        self._has_spelling.set()
        typed, target = typed_columns(db, raw, settings, spelling), self._out / f"{piece.stem}.parquet"
        asked = {*REQUIRED[kind_of(table)], "event_type", "session_id"} & raw.columns.keys()
        if table in LOGS:
            self._store_log(db, piece, raw, typed)
            asked -= {name for name, column in raw.columns.items() if column.kind == "id"}
        else:
            if table == "listings":
                piece.catalog = read_listings(db, raw, typed, self._layout, settings, target)
            else:
                READERS[kind_of(table)](db, raw, typed, target)
            piece.rows_kept, piece.stored = _contents(target)
        piece.given |= {name for name in asked if _has_a_value(db, name)}

    def _store_log(self, db: Connection, piece: Piece, raw: RawTable, typed: dict[str, str]) -> None:
        reviews, threads = are_reviews(self._layout, piece.headers), -(-self._threads // _PIECES_AT_ONCE)
        piece.log = write_segments(db, raw, typed, reviews, self._settings, self._out, piece.stem, threads)
        piece.rows_kept = sum(segment.rows for facts in piece.log for segment in facts.segments)
        piece.placeholders = added_placeholders(facts.placeholders for facts in piece.log)
        piece.given = {name for facts in piece.log for name in facts.given}
        piece.stored = {name for facts in piece.log for name in facts.stored}


def _contents(file: Path) -> tuple[int, set[str]]:
    """A stored table's number of rows, and its columns that have any value."""
    with pq.ParquetFile(file) as stored:
        batches = {name: stored.iter_batches(columns=[name], use_threads=False) for name in stored.schema_arrow.names}
        filled = {name for name, own in batches.items() if any(batch[0].null_count < len(batch) for batch in own)}
        return stored.metadata.num_rows, filled


def _has_a_value(db: Connection, column: str) -> bool:
    return bool(first_row(db, f"SELECT 1 FROM cells WHERE {identifier(column)} IS NOT NULL LIMIT 1"))
