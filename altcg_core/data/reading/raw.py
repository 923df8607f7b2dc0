"""Loads some of a table's files into DuckDB as `raw`: altcg's column names over the values as they were saved."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from altcg_core.data.reading import limits
from altcg_core.data.reading.columns import PRIVATE, Kind, name_key
from altcg_core.data.reading.conventions import Conventions
from altcg_core.data.reading.database import (
    Connection,
    failure,
    first_row,
    identifier,
    is_numeric,
    literal,
    parquet_scan,
    path_literal,
)
from altcg_core.data.reading.headers import HeaderMatcher
from altcg_core.data.reading.locations.base import Location
from altcg_core.data.reading.parts import SUPPORTED, Part, format_of
from altcg_core.data.reading.text_files import Header, find_header, write_plain_copy
from altcg_core.data.reading.writing import select_list
from altcg_core.errors import AltcgError

_ROWS_THAT_SHOW_FIELDS = 2_000


@dataclass(frozen=True)
class Column:
    """One column of `raw`."""

    name: str
    header: str
    """The user's name for it."""
    kind: Kind
    type: str
    """DuckDB's type, as it was saved."""
    table_label: str
    is_own: bool = False
    """Whether it is one of the team's own listing columns."""

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def label(self) -> str:
        renamed = "" if name_key(self.header) == name_key(self.name) else f" (read as {self.name})"
        return f"{self.table_label}: column {self.header!r}{renamed}"

    def reject(self, problem: str, example: str | None = None) -> str:
        """SQL that stops the read. `problem` continues 'column x has the value "v", which …'."""
        if self.name in PRIVATE:
            return failure(f"{self.label} has a value like ", "'1.23E+17'", f", which {problem}")
        return failure(f"{self.label} has the value ", example or self.sql, f", which {problem}")


@dataclass(frozen=True)
class RawTable:
    """What `raw` holds, and where it came from."""

    name: str
    location: Location
    columns: dict[str, Column]
    unused: list[str]
    """The user's columns that are not read."""
    rows: int
    conventions: Conventions
    decimal_marks: dict[str, str] = field(default_factory=dict)
    """Those that each column of numbers is seen to use, once that has been asked."""


class _Value(NamedTuple):
    """SQL for a column or a nested field of a file, and its type."""

    sql: str
    type: str


@dataclass
class _Offered:
    """The columns of one or more alike parts, by their headers."""

    values: dict[str, _Value]
    nested: set[str] = field(default_factory=set)

    def add_json_fields(self, db: Connection, header: str, rows: str, matcher: HeaderMatcher) -> None:
        """Adds a dotted header for each field that the first JSON objects of a column have, or the settings name."""
        whole = f"try_cast({self.values[header].sql} AS JSON)"
        sample = f"SELECT {whole} AS tree FROM {rows} WHERE {whole} ^@ '{{' LIMIT {_ROWS_THAT_SHOW_FIELDS}"
        found = db.execute(
            f"""SELECT fullkey, bool_or(type = 'OBJECT') FROM ({sample}), json_tree(tree)
            WHERE NOT contains(fullkey, '[') GROUP BY ALL ORDER BY ALL"""
        ).fetchall()
        paths = {header + path[1:].replace('"', ""): path for path, _ in found}
        self.nested |= {header + path[1:].replace('"', "") for path, is_object in found if is_object}
        for name in matcher.expected:
            root, *steps = name.split(".")
            if steps and name_key(root) == name_key(header) and name_key(name) not in map(name_key, paths):
                paths[name] = ".".join(["$", *map(json.dumps, steps)])
        for name, path in paths.items():
            self.values.setdefault(name, _Value(f"nullif(({whole} -> {literal(path)})::VARCHAR, 'null')::JSON", "JSON"))

    def add_partition(self, values: dict[str, str]) -> None:
        """Adds the columns that folders give, unless the files have them too."""
        own = set(map(name_key, self.values))
        self.values |= {key: _Value(sql, "VARCHAR") for key, sql in values.items() if name_key(key) not in own}

    def matched(self, label: str, matcher: HeaderMatcher) -> dict[str, _Value]:
        """The value of each of altcg's columns that is there."""
        values, kinds, chosen = list(self.values.values()), matcher.kinds, {}
        for ours, position in matcher.match(label, list(self.values), self.nested).items():
            sql, type_ = values[position]
            if type_ == "JSON" and kinds.get(ours) != "id":  # For an id, JSON tells the text "1e5" from the number.
                sql, type_ = f"({sql} ->> '$')", "VARCHAR"
            elif type_ == "BLOB":  # Some writers store text as bytes, and others a UUID as its 16 bytes.
                as_uuid = f"CASE WHEN octet_length({sql}) = 16 THEN {sql}::UUID::VARCHAR ELSE lower(hex({sql})) END"
                is_text = f"NOT regexp_matches(try(decode({sql})), '[\\x00-\\x08]')"
                sql, type_ = f"CASE WHEN {is_text} THEN try(decode({sql})) ELSE {as_uuid} END", "VARCHAR"
            elif type_ == "BLOB[]":
                sql, type_ = f"list_transform({sql}, lambda item: decode(item))", "VARCHAR[]"
            elif type_ == '"NULL"' or type_.startswith("ENUM"):
                sql, type_ = f"{sql}::VARCHAR", "VARCHAR"
            chosen[ours] = _Value(sql, type_)
        return chosen


def refuse_mixed_formats(location: Location, formats: Collection[object]) -> None:
    if len(formats) > 1:
        raise AltcgError(f"The folder {location.label} mixes file formats. It needs parts in one of: {SUPPORTED}.")


def refuse_too_many(location: Location, rows: int) -> None:
    if rows > limits.MAX_ROWS:
        raise AltcgError(f"{location.label} has {rows:,} rows, and the limit is {limits.MAX_ROWS:,}. Export fewer.")


def load_raw(
    db: Connection,
    location: Location,
    matcher: HeaderMatcher,
    encoding: str,
    scratch: Path,
    parts: list[Part] | None = None,
    conventions: Conventions | None = None,
) -> RawTable:
    """Creates `raw`, by default from all parts. Text is loaded into a table, and Parquet stays where it is."""
    parts = parts or [part for own in location.parts_of(location.names()).values() for part in own]
    by_format = defaultdict(list)
    for part in parts:
        by_format[format_of(part, encoding)].append(part)
    by_format.pop(None, None)
    if not by_format:
        raise AltcgError(f"{location.label} is empty. It needs at least a header row: export it again, or remove it.")
    refuse_mixed_formats(location, by_format)
    ((format_, parts),) = by_format.items()
    if format_ == "parquet":
        db.execute(f"CREATE VIEW raw AS {_parquet_query(db, location, parts, matcher)}")
    else:
        for part in parts:
            (_load_csv if format_ == "csv" else _load_json)(db, part, matcher, encoding, scratch / "plain")
            (scratch / "plain").unlink()
    (rows,) = first_row(db, "SELECT count(*) FROM raw")
    refuse_too_many(location, rows)
    types, kinds = _types(db, "raw"), matcher.kinds
    columns = {
        name: Column(name, header, kinds.get(name, "text"), types[name], location.label, name in matcher.own)
        for name, header in matcher.found.items()
    }
    return RawTable(matcher.table, location, columns, list(matcher.unused), rows, conventions or Conventions.alone())


def _types(db: Connection, relation: str) -> dict[str, str]:
    return {row[0]: row[1] for row in db.execute(f"DESCRIBE FROM {relation}").fetchall()}


def _text_or_null(value: str | None) -> str:
    return "NULL::VARCHAR" if value is None else literal(value)


def _parquet_query(db: Connection, location: Location, parts: list[Part], matcher: HeaderMatcher) -> str:
    """Parts with one schema are scanned together. Where schemas disagree on a column's type, it is read as text."""
    alike = defaultdict(list)
    for part in parts:
        footer = pq.read_metadata(part.path)
        alike[str(footer.schema).partition("\n")[2], *part.partition, footer.num_rows > 0].append(part)
    # Writers give an empty part any schema, or none.
    groups = [group for key, group in alike.items() if key[-1]] or list(alike.values())[:1]
    is_whole = len(groups) == 1 and len(parts) >= len(location.names())
    scans = [_parquet_scan(db, location.label if is_whole else group[0].label, group, matcher) for group in groups]
    types = {name: {values[name].type for values, _ in scans if name in values} for name in matcher.found}

    def agreed(name: str, value: _Value) -> str:
        if len(types[name]) == 1:
            return value.sql
        if all(map(is_numeric, types[name])) and matcher.kinds.get(name) != "id":
            return f"{value.sql}::DOUBLE"
        return f"to_json({value.sql}) ->> '$'" if value.type.endswith(("[]", "JSON")) else f"{value.sql}::VARCHAR"

    selects = [
        f"SELECT {select_list({name: agreed(name, value) for name, value in values.items()})} FROM {scan}"
        for values, scan in scans
    ]
    return " UNION ALL BY NAME ".join(selects)


def _parquet_scan(
    db: Connection, label: str, parts: list[Part], matcher: HeaderMatcher
) -> tuple[dict[str, _Value], str]:
    scan = parquet_scan(part.path for part in parts)
    offered = _Offered({header: _Value(identifier(header), type_) for header, type_ in _types(db, scan).items()})
    parents = {name_key(name.split(".")[0]) for name in matcher.expected if "." in name}
    waiting = list(offered.values)
    for header in waiting:
        sql, type_ = offered.values[header]
        if type_.startswith("STRUCT") and not type_.endswith("]"):
            offered.nested.add(header)
            for name, inner in _types(db, f"(SELECT unnest({sql}) FROM {scan})").items():
                offered.values[f"{header}.{name}"] = _Value(f"struct_extract({sql}, {literal(name)})", inner)
                waiting.append(f"{header}.{name}")
        elif name_key(header) in parents:
            offered.add_json_fields(db, header, scan, matcher)
    offered.add_partition(
        {
            key: f"[{', '.join(_text_or_null(part.partition[key]) for part in parts)}][file_index::BIGINT + 1]"
            for key in parts[0].partition
        }
    )
    return offered.matched(label, matcher), scan


def _append(db: Connection, columns: dict[str, _Value], rest_of_query: str) -> None:
    """Adds one part's rows to `raw`. The parts may differ in their columns."""
    declared = [f"{identifier(name)} {value.type}" for name, value in columns.items()]
    db.execute(f"CREATE TABLE IF NOT EXISTS raw ({', '.join(declared)})")
    for column in declared:
        db.execute(f"ALTER TABLE raw ADD COLUMN IF NOT EXISTS {column}")
    selected = ", ".join(f"{value.sql} AS {identifier(name)}" for name, value in columns.items())
    db.execute(f"INSERT INTO raw BY NAME SELECT {selected} {rest_of_query}")


def _load_json(db: Connection, part: Part, matcher: HeaderMatcher, encoding: str, copy: Path) -> None:
    write_plain_copy(part, encoding, 0, copy)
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
            f"{part.label}: row {number} is not a JSON object. Write one object on each line, and no array around them."
        )
    # SQL ignores the case of names, so of keys such as `Title` and `title` only the last in order is offered.
    keys = list({key.lower(): key for key in keys if key}.values())
    declared = ", ".join(f"{literal(key)}: 'JSON'" for key in keys)
    scan = f"read_json({options}, columns = {{{declared}}})"
    offered = _Offered({key: _Value(identifier(key), "JSON") for key in keys})
    sample = f"(FROM {scan} LIMIT {_ROWS_THAT_SHOW_FIELDS})"
    are_objects = first_row(db, f"SELECT bool_or(COLUMNS(*) ^@ '{{') FROM {sample}")
    parents = {name_key(name.split(".")[0]) for name in matcher.expected if "." in name}
    for key, holds_objects in zip(keys, are_objects, strict=True):
        if holds_objects or name_key(key) in parents:
            offered.add_json_fields(db, key, sample, matcher)
    offered.add_partition({key: _text_or_null(value) for key, value in part.partition.items()})
    _append(db, offered.matched(part.label, matcher), f"FROM {scan}")


def _load_csv(db: Connection, part: Part, matcher: HeaderMatcher, encoding: str, copy: Path) -> None:
    parents = {name_key(name.split(".")[0]) for name in matcher.expected if "." in name}
    header = find_header(part, encoding, [*matcher.expected, *parents])
    write_plain_copy(part, encoding, header.line, copy)
    problems = []
    # The standard writes a quote inside a value as "", and Spark as \".
    for escape in ('"', "\\"):
        db.begin()
        if not (problem := _append_csv(db, part, header, matcher, copy, escape)):
            db.commit()
            return
        db.rollback()
        problems.append(problem)
    line, fault = max(problems, key=lambda found: found[0])  # Of the escape that got further.
    raise AltcgError(f"{part.label}: row {line + header.line} {fault}.")


def _append_csv(
    db: Connection, part: Part, header: Header, matcher: HeaderMatcher, copy: Path, escape: str
) -> tuple[int, str] | None:
    """Returns the first line that cannot be parsed, and what is wrong with it."""
    cells = [f"c{position}" for position in range(len(header.names))]
    scan = f"""read_csv(
        {path_literal(copy)}, auto_detect = false, header = false, hive_partitioning = false,
        delim = {literal(header.delimiter)}, quote = '"', escape = '{escape}', new_line = '\\n',
        columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}},
        max_line_size = {limits.MAX_ROW_BYTES}, store_rejects = true, rejects_limit = {limits.MAX_ODD_LINES})"""
    offered = _Offered({name: _Value(cell, "VARCHAR") for name, cell in zip(header.names, cells, strict=True)})
    for name in header.names:
        if header.names.count(name) > 1 and name_key(name) in map(name_key, matcher.expected):
            raise AltcgError(f"{part.label} has more than one column named {name!r}. Remove or rename the others.")
        if any(name_key(name) == name_key(other.split(".")[0]) for other in matcher.expected if "." in other):
            offered.add_json_fields(db, name, scan, matcher)
    offered.add_partition({key: _text_or_null(value) for key, value in part.partition.items()})
    columns = offered.matched(part.label, matcher)
    key = next((cells.index(value.sql) for value in columns.values() if value.sql in cells), 0)
    # Left out: rows of empty cells, and the header again where files were joined end to end.
    _append(
        db,
        columns,
        f"""FROM {scan}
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
    if not bad:
        return None
    return bad[0], {
        "MISSING COLUMNS": f"has fewer cells than the header's {len(cells)}. Complete the row, or remove it",
        "TOO MANY COLUMNS": f"has more cells than the header's {len(cells)}. "
        f"Put double quotes around values that contain {header.delimiter!r}",
        "LINE SIZE OVER MAXIMUM": f"is over {limits.MAX_ROW_BYTES:,} bytes, the limit for a row. "
        "Shorten it, or close its open double quote",
    }.get(bad[1], 'has a stray or unclosed double quote. Inside a quoted value, write " as ""')
