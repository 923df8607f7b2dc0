"""Loads a table's files into DuckDB as `raw`: altcg's column names over the values as they were saved."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from altcg_core.data.reading import airbnb, limits
from altcg_core.data.reading.columns import COLUMNS, PRIVATE, REQUIRED, Kind, name_key, suggestion
from altcg_core.data.reading.database import Connection, failure, first_row, identifier, literal
from altcg_core.data.reading.files import Source
from altcg_core.data.reading.settings import InputSettings, Layout
from altcg_core.data.reading.text_files import find_header, write_plain_copy
from altcg_core.errors import AltcgError


@dataclass(frozen=True)
class Column:
    name: str
    header: str
    kind: Kind
    type: str
    path: Path

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def label(self) -> str:
        renamed = "" if name_key(self.header) == name_key(self.name) else f" (read as {self.name})"
        return f"{self.path}: column {self.header!r}{renamed}"

    def reject(self, problem: str, example: str | None = None) -> str:
        """SQL that stops the read. `problem` continues 'column x has the value "v", which …'."""
        if self.name in PRIVATE:
            return failure(f"{self.label} has a value like ", "'1.23E+17'", f", which {problem}")
        return failure(f"{self.label} has the value ", example or self.sql, f", which {problem}")


@dataclass(frozen=True)
class RawTable:
    name: str
    path: Path
    columns: dict[str, Column]
    unused: list[str]
    rows: int


class Matcher:
    """Matches a file's headers to one table's columns."""

    def __init__(self, table: str, layout: Layout, settings: InputSettings) -> None:
        self.table = table
        self.mapped = settings.table(table).columns
        self.names: dict[str, tuple[str, ...]] = {name: (name,) for name in COLUMNS[table]}
        if layout == "inside_airbnb":
            self.names |= airbnb.NAMES.get(table, {})
        self.names |= {ours: (theirs,) if theirs else () for ours, theirs in self.mapped.items()}
        self.found: dict[str, str] = {}
        self.unused: dict[str, None] = {}

    @property
    def expected(self) -> list[str]:
        return [name for names in self.names.values() for name in names]

    def match(self, path: Path, headers: list[str]) -> dict[str, int]:
        """The position in `headers` of each column that the file has."""
        keys = [name_key(header) for header in headers]
        positions = {}
        for ours, names in self.names.items():
            name = next((name for name in names if name_key(name) in keys), None)
            if name is None:
                if ours in REQUIRED[self.table] or self.mapped.get(ours):
                    raise self._missing(path, ours, headers)
                continue
            alike = [position for position, key in enumerate(keys) if key == name_key(name)]
            exact = [position for position in alike if headers[position] == name]
            if len(exact or alike) > 1:
                raise AltcgError(f"{path} has more than one column named {name!r}. Remove or rename the others.")
            positions[ours] = (exact or alike)[0]
        self.found |= {ours: headers[position] for ours, position in positions.items()}
        self.unused |= dict.fromkeys(header for header in headers if header and header not in self.found.values())
        return positions

    def _missing(self, path: Path, ours: str, headers: list[str]) -> AltcgError:
        name = self.mapped.get(ours) or ours
        # Without a header the first row is data, and may hold a user's id.
        is_header = {*map(name_key, headers)} & {*map(name_key, self.expected)} or not any(
            re.match(r"\d|.*@", header) for header in headers
        )
        seen = (
            f"Its columns are {', '.join(repr(header[:40]) for header in headers[:40])}.{suggestion(name, headers)}"
            if is_header
            else "It seems to have no header row."
        )
        return AltcgError(
            f"{path} has no {name!r} column. {seen} Add the column, or give its name in "
            f"input.{self.table}.columns.{ours}."
        )


def load_raw(db: Connection, source: Source, matcher: Matcher, encoding: str, scratch: Path) -> RawTable:
    if source.format == "parquet":
        db.execute(f"CREATE VIEW raw AS {_parquet_query(db, source, matcher)}")
    else:
        load = _load_csv if source.format == "csv" else _load_json
        copy = scratch / "plain"
        for part in source.parts:
            load(db, part, matcher, encoding, copy)
            copy.unlink()
    (rows,) = first_row(db, "SELECT count(*) FROM raw")
    if rows > limits.MAX_ROWS:
        raise AltcgError(f"{source.path} has {rows:,} rows, and the limit is {limits.MAX_ROWS:,}. Export fewer.")
    types, kinds = _types(db, "raw"), COLUMNS[matcher.table]
    columns = {
        name: Column(name, header, kinds.get(name, "text"), types[name], source.path)
        for name, header in matcher.found.items()
    }
    return RawTable(matcher.table, source.path, columns, list(matcher.unused), rows)


def path_literal(path: Path) -> str:
    """DuckDB takes every path that it reads as a glob."""
    return literal(glob.escape(str(path.absolute())))


def _types(db: Connection, relation: str) -> dict[str, str]:
    return {row[0]: row[1] for row in db.execute(f"DESCRIBE FROM {relation}").fetchall()}


def _parquet_query(db: Connection, source: Source, matcher: Matcher) -> str:
    partitioned = any("=" in str(part.parent.relative_to(source.path)) for part in source.parts if part != source.path)
    scan = f"""read_parquet([{", ".join(map(path_literal, source.parts))}], union_by_name = true,
        hive_partitioning = {partitioned}, hive_types_autocast = false)"""
    headers = list(_types(db, scan))
    positions = matcher.match(source.path, headers)
    selected = [f"{identifier(headers[position])} AS {identifier(ours)}" for ours, position in positions.items()]
    return f"SELECT {', '.join(selected)} FROM {scan}"


def _append(db: Connection, columns: dict[str, tuple[str, str]], rest_of_query: str) -> None:
    """Adds one part's rows to `raw`. `columns` holds each one's SQL and type; the parts may differ in them."""
    declared = [f"{identifier(name)} {type_}" for name, (_, type_) in columns.items()]
    db.execute(f"CREATE TABLE IF NOT EXISTS raw ({', '.join(declared)})")
    for column in declared:
        db.execute(f"ALTER TABLE raw ADD COLUMN IF NOT EXISTS {column}")
    selected = ", ".join(f"{sql} AS {identifier(name)}" for name, (sql, _) in columns.items())
    db.execute(f"INSERT INTO raw BY NAME SELECT {selected} {rest_of_query}")


def _load_json(db: Connection, path: Path, matcher: Matcher, encoding: str, copy: Path) -> None:
    write_plain_copy(path, encoding, 0, copy)
    options = f"{path_literal(copy)}, format = 'newline_delimited', hive_partitioning = false"
    # A line that is not JSON comes back as null.
    lines = f"read_json_objects({options}, ignore_errors = true)"
    is_object = "coalesce(starts_with(json, '{'), false)"
    query = (
        f"SELECT DISTINCT unnest(CASE WHEN {is_object} THEN json_keys(json) ELSE [NULL] END) FROM {lines} ORDER BY 1"
    )
    keys = [key for (key,) in db.execute(query).fetchall()]
    if not keys or None in keys:
        numbered = f"SELECT json, row_number() OVER () AS number FROM {lines}"
        (number,) = first_row(db, f"SELECT coalesce(min(number), 1) FROM ({numbered}) WHERE NOT {is_object}")
        raise AltcgError(
            f"{path}: row {number} is not a JSON object. Write one object on each line, with no array around them."
        )
    positions = matcher.match(path, keys)
    # An id stays JSON for now, which tells the string "7.0" from the number 7.0.
    types = {
        keys[at]: "JSON" if COLUMNS[matcher.table].get(ours) == "id" else "VARCHAR" for ours, at in positions.items()
    }
    declared = ", ".join(f"{literal(key)}: '{type_}'" for key, type_ in types.items())
    columns = {ours: (identifier(keys[at]), types[keys[at]]) for ours, at in positions.items()}
    _append(db, columns, f"FROM read_json({options}, columns = {{{declared}}})")


def _load_csv(db: Connection, path: Path, matcher: Matcher, encoding: str, copy: Path) -> None:
    header = find_header(path, encoding, matcher.expected)
    positions = matcher.match(path, header.names)
    write_plain_copy(path, encoding, header.line, copy)
    cells = [f"c{position}" for position in range(len(header.names))]
    key = positions["listing_id" if "listing_id" in positions else "reference_id"]
    # Left out: rows of empty cells, and the header again where files were joined end to end.
    _append(
        db,
        {ours: (cells[position], "VARCHAR") for ours, position in positions.items()},
        f"""FROM read_csv(
            {path_literal(copy)}, auto_detect = false, header = false, hive_partitioning = false,
            delim = {literal(header.delimiter)}, quote = '"', escape = '"', new_line = '\\n',
            columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}},
            max_line_size = {limits.MAX_ROW_BYTES}, store_rejects = true, rejects_limit = {limits.MAX_ODD_LINES})
        WHERE CASE WHEN {cells[key]} >= '!' THEN ltrim({cells[key]}, chr(65279)) <> {literal(header.names[key])}
            ELSE trim(concat({", ".join(cells)})) <> '' END""",
    )
    # A blank line has too few cells, and is the only kind of rejected line that is harmless.
    bad = first_row(
        db,
        rf"""SELECT line, error_type FROM reject_errors
        WHERE regexp_matches(csv_line, '[^\s,;|]') OR (SELECT count(*) FROM reject_errors) >= {limits.MAX_ODD_LINES}
        ORDER BY line LIMIT 1""",
    )
    if bad:
        problem = {
            "MISSING COLUMNS": f"has fewer cells than the header's {len(cells)}. Complete the row, or remove it",
            "TOO MANY COLUMNS": f"has more cells than the header's {len(cells)}. "
            f"Put double quotes around values that contain {header.delimiter!r}",
            "LINE SIZE OVER MAXIMUM": f"is over {limits.MAX_ROW_BYTES:,} bytes, the limit for a row. "
            "Shorten it, or close its open double quote",
        }.get(bad[1], 'has a stray or unclosed double quote. Inside a quoted value, write " as ""')
        raise AltcgError(f"{path}: row {bad[0] + header.line} {problem}.")
