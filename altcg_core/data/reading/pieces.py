"""Pieces: the sets of a table's files that are read together, and that a later reading can take over unchanged.

A log's files can be divided in any way, a catalog's only between snapshots, and any other table is one piece. What is
finally read from the stored tables never depends on the division.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, Field, ValidationError

from altcg_core.data.reading import limits
from altcg_core.data.reading.columns import name_key
from altcg_core.data.reading.conventions import Findings
from altcg_core.data.reading.listings import CatalogFacts
from altcg_core.data.reading.logs.rows import LogFacts
from altcg_core.data.reading.parts import Format, Part, format_of
from altcg_core.data.reading.placeholders import Placeholders
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.atomic import digest
from altcg_core.store.disk import share

RECORD = "pieces.json"
_MOST_SMALL_PIECES, _SMALL_SHARE = 16, 0.25

Item = TypeVar("Item")
Versions = Mapping[str, str]
"""A hash of each of a table's files, by name."""


class Piece(BaseModel):
    """Some of a table's files, what was stored of them, and all that the report and the checks need to know."""

    table: str
    sources: dict[str, str]
    """A hash of each file, by name."""
    size: int = 0
    """Their bytes."""
    formats: set[Format] = Field(default_factory=set)
    parts: dict[str, list[str]] = {}
    """The names of the parts in each file. Only an archive has several."""
    files: list[str] = []
    """What was written, within the input's folder."""
    findings: Findings = Findings()
    headers: dict[str, str] = {}
    unused: list[str] = []
    rows_read: int = 0
    rows_kept: int = 0
    given: set[str] = Field(default_factory=set)
    """Those of the required columns, and of a log's `event_type` and `session_id`, that have any value."""
    stored: set[str] = Field(default_factory=set)
    """The columns that have a value in a stored row."""
    placeholders: Placeholders = {}
    log: list[LogFacts] = []
    catalog: CatalogFacts | None = None

    @property
    def stem(self) -> str:
        """How the paths of its files start while it is written."""
        return f"{self.table}/{digest(self.sources)}"


class Record(BaseModel):
    """What a later reading needs to know of an input's folder."""

    recipe: str
    """A hash of the code and the settings that read it."""
    pieces: list[Piece] = []
    checks: dict[str, list[str]] = {}
    """The notices on each table's unknown listings, by a hash of its piece and the catalog's."""


def take_over(earlier: Iterable[Artifact], recipe: str, versions: Mapping[str, Versions], out: Path) -> Record:
    """Links into `out` the pieces whose files are unchanged, from the earlier input that has the most of them."""
    offers = []
    for artifact in earlier:
        with suppress(OSError, ValidationError):
            if (record := Record.model_validate_json((artifact.folder / RECORD).read_bytes())).recipe == recipe:
                record.pieces = _worth_keeping(record.pieces, versions)
                offers.append((record, artifact))
    for record, artifact in sorted(offers, key=lambda offer: -sum(piece.size for piece in offer[0].pieces)):
        try:
            folder = artifact.path if record.pieces else artifact.folder
        except UnreadableError:
            continue
        for piece in record.pieces:
            (out / piece.table).mkdir(exist_ok=True)
            names = piece.files if piece.log else [f"{piece.stem}.parquet"]
            for old, new in zip(piece.files, names, strict=True):
                share(folder / old, out / new)
            piece.files = names
        return record
    return Record(recipe=recipe)


def _worth_keeping(pieces: list[Piece], versions: Mapping[str, Versions]) -> list[Piece]:
    """The unchanged pieces. Where a log has gathered many small ones, those are read again as larger ones."""
    unchanged = [piece for piece in pieces if piece.sources.items() <= versions.get(piece.table, {}).items()]
    small = [piece for piece in unchanged if piece.log and piece.size < _SMALL_SHARE * limits.PIECE_BYTES]
    crowded = {piece.table for piece in small if sum(p.table == piece.table for p in small) > _MOST_SMALL_PIECES}
    return [piece for piece in unchanged if not (piece.table in crowded and any(piece is p for p in small))]


@dataclass(frozen=True)
class SourceFile:
    """One of a table's files, as far as it can be told without reading its rows."""

    name: str
    parts: list[Part]
    formats: frozenset[Format]
    size: int
    has_rows: bool
    shape: Hashable
    """Files of one shape give the same values whether they are read together or apart."""

    @classmethod
    def of(cls, name: str, parts: list[Part], encoding: str) -> "SourceFile":
        formats = [format_of(part, encoding) for part in parts]
        footers = [pq.read_metadata(part.path) for part, kind in zip(parts, formats, strict=True) if kind == "parquet"]
        has_rows = any(kind not in (None, "parquet") for kind in formats) or any(footer.num_rows for footer in footers)
        schemas = frozenset(str(footer.schema).partition("\n")[2] for footer in footers)
        shape = (schemas, frozenset(key for part in parts for key in part.partition))
        size = sum(part.path.stat().st_size for part in parts)
        return cls(name, parts, frozenset(filter(None, formats)), size, has_rows, shape)

    def snapshots(self, column: str) -> set[object]:
        """Its values in a catalog's column of dates, as they were saved. None stands for any that are not known."""
        found: set[object] = set()
        for part in self.parts:
            names = pq.read_schema(part.path).names if self.formats == {"parquet"} and self.has_rows else []
            if own := [name for name in names if name_key(name) == name_key(column)]:
                with pq.ParquetFile(part.path) as file:
                    days = file.read(own[:1])[0]
                found |= {None} if days.type.num_fields else set(pc.unique(days).to_pylist())
            else:
                found.add(next((day for key, day in part.partition.items() if name_key(key) == name_key(column)), None))
        return found


def packed(units: Iterable[Sequence[SourceFile]]) -> list[list[SourceFile]]:
    """Joins units, which are files that must be read together, into pieces of one shape and a bounded size."""
    pieces, filling = list[list[SourceFile]](), dict[Hashable, tuple[list[SourceFile], int]]()
    for unit in units:
        shapes, size = frozenset(file.shape for file in unit), sum(file.size for file in unit)
        piece, filled = filling.get(shapes, ([], 0))
        if not piece or len(shapes) > 1 or filled + size > limits.PIECE_BYTES:
            pieces.append(piece := [])
            filled = 0
        piece.extend(unit)
        filling[shapes] = piece, filled + size
    return pieces


def overlapping(items: Sequence[Item], keys: Callable[[Item], set]) -> list[list[Item]]:
    """Groups the items that share a key, directly or through others. Both keep the items' order."""
    groups: list[tuple[set, list[int]]] = []
    for number, item in enumerate(items):
        own, members = set(keys(item)), [number]
        for group in [group for group in groups if not own.isdisjoint(group[0])]:
            groups.remove(group)
            own, members = own | group[0], members + group[1]
        groups.append((own, members))
    return [[items[number] for number in members] for members in sorted(sorted(members) for _, members in groups)]
