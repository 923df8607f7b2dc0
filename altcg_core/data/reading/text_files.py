"""Opens CSV and JSON Lines files, finds a CSV file's header, and makes the plain copy that DuckDB reads."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from altcg_core.data.reading import limits
from altcg_core.data.reading.columns import name_key
from altcg_core.errors import AltcgError

DELIMITERS = ",;\t|"
HEADER_CHARACTERS = 100_000
CHUNK_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    line: int


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=codec) as text:
            yield text
    except UnicodeError as error:
        example = (
            f" (it has the byte 0x{error.object[error.start]:02X})" if isinstance(error, UnicodeDecodeError) else ""
        )
        raise AltcgError(
            f"{path} is not {encoding.upper()} text{example}. Save it as UTF-8, or name its encoding in "
            'input.encoding, such as "cp1252" or "utf-16".'
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise AltcgError(f"{path} is cut short or is not a gzip file. Export or download it again.") from None


def first_lines(path: Path, encoding: str) -> list[str]:
    with open_text(path, encoding) as text:
        return text.read(HEADER_CHARACTERS).split("\n")[: limits.HEADER_LINES]


def find_header(path: Path, encoding: str, expected: Collection[str]) -> Header:
    """The line and delimiter that give the most expected names, which passes over any title above the header."""
    keys = {name_key(name) for name in expected}
    candidates = [
        Header([name.strip() for name in next(csv.reader([line], delimiter=mark, skipinitialspace=True))], mark, number)
        for number, line in enumerate(first_lines(path, encoding), start=1)
        for mark in DELIMITERS
        if re.search(r"\w", line)
    ]
    if not candidates:
        raise AltcgError(f"{path} is empty. It needs at least a header row: export it again, or remove it.")

    def matches(header: Header) -> int:
        return len(keys.intersection(map(name_key, header.names)))

    best = max(candidates, key=matches)
    return best if matches(best) else max(candidates, key=lambda header: len(header.names))


def write_plain_copy(path: Path, encoding: str, skip_lines: int, copy: Path) -> None:
    """Unpacked UTF-8 with one kind of line end, which DuckDB can parse strictly and on every core."""
    too_large = AltcgError(
        f"{path} holds over {limits.MAX_TEXT_BYTES / 1e9:g} GB of text, the limit for one file. "
        "Export a shorter period, or use Parquet."
    )
    if path.stat().st_size > limits.MAX_TEXT_BYTES:
        raise too_large
    with open_text(path, encoding) as text, copy.open("wb") as plain:
        for _ in range(skip_lines):
            text.readline()
        while chunk := text.read(CHUNK_CHARACTERS):
            plain.write(chunk.encode())
            if plain.tell() > limits.MAX_TEXT_BYTES:
                raise too_large
