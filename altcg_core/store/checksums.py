"""Whether an artifact's files are as they were written. They are read again only if something has touched them."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

from altcg_core.store.atomic import digest
from altcg_core.store.disk import files_in

_CHECKED = ".checked"
_CLOCK_TICK_SECONDS = 0.02
"""A file that is written twice within this time may keep its times."""
_FLUSH_SECONDS = 60
"""A power cut loses younger writes without a trace, so only older files are marked on disk as checked."""
_checked_here: set[str] = set()

Stamps = dict[str, tuple[int, ...] | None]


def checksums_of(folder: Path) -> dict[str, str | None]:
    """Each file's hash, by its path within the folder."""
    return {file.relative_to(folder).as_posix(): _checksum(file) for file in files_in(folder)}


def damaged_files(folder: Path, checksums: Mapping[str, str | None]) -> list[str]:
    """The files that are missing or changed."""
    stamps, note = stamps_of(folder, checksums), folder / _CHECKED
    state = digest([stamps, checksums])
    age = time.time() - max((stamp[0] for stamp in stamps.values() if stamp), default=0) / 1e9
    if state in _checked_here or (note.exists() and note.read_bytes() == state.encode()):
        return []
    damaged = [name for name, checksum in checksums.items() if _checksum(folder / name) != checksum]
    if not damaged and age > _CLOCK_TICK_SECONDS:
        _checked_here.add(state)
    if not damaged and age > _FLUSH_SECONDS:
        with suppress(OSError):  # A home may be read-only or full, and a torn note only costs another reading.
            note.write_text(state)
    return damaged


def stamps_of(folder: Path, names: Iterable[str]) -> Stamps:
    """Each file's times, size and inode, which change with any write."""
    stamps: Stamps = dict.fromkeys(names)
    for name in stamps:
        with suppress(FileNotFoundError):
            stat = (folder / name).stat()
            stamps[name] = stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size, stat.st_ino
    return stamps


def _checksum(file: Path) -> str | None:
    with suppress(FileNotFoundError), file.open("rb") as contents:
        return hashlib.file_digest(contents, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]
    return None
