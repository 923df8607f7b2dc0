"""Whether an artifact's files are as they were written. They are read again only if something has touched them."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import xxhash

from altcg_core.store.atomic import digest
from altcg_core.store.disk import files_in

_CHECKED = ".checked"

Stamps = dict[str, tuple[int, ...] | None]


def checksums_of(folder: Path) -> dict[str, str | None]:
    checksums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files_in(folder)}
    (folder / _CHECKED).write_text(digest(stamps_of(folder, checksums)))
    return checksums


def damaged_files(folder: Path, checksums: Mapping[str, str | None]) -> list[str]:
    """Those that are missing or changed."""
    stamps, note = stamps_of(folder, checksums), folder / _CHECKED
    with suppress(FileNotFoundError):
        # A change in the clock's same tick as the last write would leave a file's times as they were.
        is_later = all(stamp and stamp[0] < note.stat().st_mtime_ns for stamp in stamps.values())
        if is_later and note.read_bytes() == digest(stamps).encode():
            return []
    damaged = [name for name, checksum in checksums.items() if _checksum(folder / name) != checksum]
    if not damaged:
        with suppress(OSError):  # A home may be read-only or full, and a torn note only costs another reading.
            note.write_text(digest(stamps))
    return damaged


def stamps_of(folder: Path, names: Iterable[str]) -> Stamps:
    """They change with any write. They also change with a restart, since a power cut loses writes without a trace."""
    stamps: Stamps = dict.fromkeys(names)
    for name in stamps:
        with suppress(FileNotFoundError):
            stat = (folder / name).stat()
            stamps[name] = stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size, stat.st_ino, _boot_time()
    return stamps


def _checksum(file: Path) -> str | None:
    with suppress(FileNotFoundError), file.open("rb") as contents:
        return hashlib.file_digest(contents, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]
    return None


@cache
def _boot_time() -> int:
    return int(psutil.boot_time())
