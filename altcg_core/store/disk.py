"""Sizes on disk, and the message for a disk that is full."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from altcg_core.errors import AltcgError

# Most libraries pass on the system's words but not its error number. NumPy and SQLite have their own.
_FULL = re.compile(r"No space left|Disk quota exceeded|File too large|disk is full|\d+ requested and \d+ written")
_AS_GOOD_AS_FULL = 1 << 18


class DiskFullError(AltcgError):
    """A write failed for lack of room."""


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    """Turns a failed write on a full disk into a clear error.

    Enter it inside any block that cleans up, so that the disk is still full when it looks.
    """
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:
        if _says_full(error) or (not isinstance(error, AltcgError) and free_bytes(folder) < _AS_GOOD_AS_FULL):
            raise DiskFullError(
                f"The disk of {folder} is full. What is published and what was finished are unharmed. "
                "Make room, as `altcg prune` does, and give the same command again."
            ) from error
        raise


def require_room(folder: Path, size: int) -> None:
    """Refuses to start work that is sure to need more than the disk has free."""
    if (free := free_bytes(folder)) < size:
        raise AltcgError(
            f"This run will write at least {in_words(size)}, and the disk of {folder} has {in_words(free)} free. "
            "Make room with `altcg prune`, name another --home, or go ahead with --set home.check_disk=false."
        )


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(place for place in (folder, *folder.absolute().parents) if place.exists())).free


def files_in(path: Path) -> list[Path]:
    """Every file under a folder, in order. Any other path is taken for a file."""
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def size_of(path: Path) -> int:
    return sum(file.lstat().st_size for file in files_in(path))


def share(source: Path, target: Path) -> None:
    """Gives a file that never changes a second name, which takes no room."""
    try:
        target.hardlink_to(source)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)


def sizes_freed_by(paths: Iterable[Path]) -> Iterator[int]:
    """The bytes that removing each in turn would free. A shared file counts for the last of its names."""
    removed = Counter[int]()
    for path in paths:
        stats = [file.lstat() for file in files_in(path)]
        removed.update(stat.st_ino for stat in stats)
        yield sum(stat.st_size for stat in stats if stat.st_nlink == removed[stat.st_ino])


def in_words(size: float) -> str:
    """A number of bytes in kB, MB or GB."""
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / scale:,.1f} {unit}"


def _says_full(error: BaseException | None) -> bool:
    return error is not None and (bool(_FULL.search(str(error))) or _says_full(error.__cause__))
