"""Opens CSV and JSON Lines files, finds a CSV file's header, and makes the plain copy that DuckDB reads."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from altcg_core.data.reading import limits
from altcg_core.data.reading.columns import name_key
from altcg_core.errors import AltcgError

if TYPE_CHECKING:
    from altcg_core.data.reading.parts import Part

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}
"""Arrow's name for the codec of each extension."""
DELIMITERS = ",;\t|"
HEADER_CHARACTERS = 100_000
CHUNK_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Header:
    """The row of a CSV file that names its columns."""

    names: list[str]
    delimiter: str
    line: int


@contextmanager
def open_text(part: "Part", encoding: str) -> Iterator[IO[str]]:
    """The part's text, unpacked, with `\\n` for every line end."""
    import pyarrow as pa

    encoding, compression = part.encoding or encoding, COMPRESSIONS.get(part.path.suffix.lower())
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(pa.input_stream(part.path, compression), encoding=codec) as text:
            yield text
    except UnicodeError as error:
        example = (
            f" (it has the byte 0x{error.object[error.start]:02X})" if isinstance(error, UnicodeDecodeError) else ""
        )
        raise AltcgError(
            f"{part.label} is not {encoding.upper()} text{example}. Save it as UTF-8, or name its encoding in "
            'input.encoding, such as "cp1252" or "utf-16".'
        ) from None
    except OSError as error:
        if error.errno or not compression:
            raise
        raise AltcgError(
            f"{part.label} is cut short or is not a {compression} file. Export or download it again."
        ) from None


def first_lines(part: "Part", encoding: str, most: int | None = limits.HEADER_LINES) -> list[str]:
    """The lines at the top of a text file."""
    with open_text(part, encoding) as text:
        return text.read(HEADER_CHARACTERS).split("\n")[:most]


def find_header(part: "Part", encoding: str, expected: Collection[str]) -> Header:
    """The line and delimiter that give the most expected names, which passes over any title above the header."""
    keys = {name_key(name) for name in expected}
    candidates = [
        Header([name.strip() for name in next(csv.reader([line], delimiter=mark, skipinitialspace=True))], mark, number)
        for number, line in enumerate(first_lines(part, encoding), start=1)
        for mark in DELIMITERS
        if re.search(r"\w", line)
    ]
    if not candidates:
        raise AltcgError(f"{part.label} has no header row in its first {limits.HEADER_LINES} lines. Export it again.")

    def matches(header: Header) -> int:
        return len(keys.intersection(map(name_key, header.names)))

    best = max(candidates, key=matches)
    return best if matches(best) else max(candidates, key=lambda header: len(header.names))


def write_plain_copy(part: "Part", encoding: str, skip_lines: int, copy: Path) -> None:
    """Writes unpacked UTF-8 with one kind of line end, which DuckDB can parse strictly and on every core."""
    too_large = AltcgError(
        f"{part.label} holds over {limits.MAX_TEXT_BYTES / 1e9:g} GB of text, the limit for one file. "
        "Export a shorter period, or use Parquet."
    )
    if part.path.stat().st_size > limits.MAX_TEXT_BYTES:
        raise too_large
    with open_text(part, encoding) as text, copy.open("wb") as plain:
        for _ in range(skip_lines):
            text.readline()
        while chunk := text.read(CHUNK_CHARACTERS):
            plain.write(chunk.encode())
            if plain.tell() > limits.MAX_TEXT_BYTES:
                raise too_large
