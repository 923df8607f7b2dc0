"""A table that is a file or a folder of files, on this machine or in an object store."""

import hashlib
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from altcg_core.data.reading.connections.failures import explained_failures
from altcg_core.data.reading.connections.urls import redacted_url
from altcg_core.data.reading.locations.base import Location, Request
from altcg_core.data.reading.locations.pushdown import time_field
from altcg_core.data.reading.parts import Part, data_names, partition_of, suffix_of, unpacked
from altcg_core.errors import AltcgError
from altcg_core.store.atomic import digest

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_SETTLING_SECONDS = 3
_REQUESTS_AT_ONCE = 16


class FileHashes:
    """Hashes of files' contents, remembered by the files' times so that an untouched file is not read again."""

    def __init__(self, remembered: dict[str, str]) -> None:
        self._remembered = remembered
        self.to_remember: dict[str, str] = {}

    def of(self, path: Path) -> str:
        stamp = file_stamp(path)
        # A file's times are coarse, so one that was written a moment ago could change again without a trace.
        is_settled = time.time() - path.stat().st_ctime > _SETTLING_SECONDS
        if not (found := self._remembered.get(stamp)):
            with path.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
        if is_settled:
            self.to_remember[stamp] = found
        return found


def file_stamp(path: Path) -> str:
    """A text that changes when the file is written or replaced."""
    stat = path.stat()
    return f"{path.absolute()} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


class LocalFiles(Location):
    """A file or folder on this machine. `names` are those of a folder's files, and None for a single file."""

    def __init__(self, path: Path, names: list[str] | None, request: Request, hashes: FileHashes) -> None:
        self.label, self.name, self._request, self._hashes = str(path), path.name, request, hashes
        files = [Part(path, str(path), path.name)]
        if names is not None:
            files = [
                Part(path / name, str(path / name), f"{path.name}/{name}", partition_of(name))
                for name in data_names(self.label, names)
            ]
        self._files, self._unpacked = {part.name: part for part in files}, cache(self._unpack)

    def names(self) -> list[str]:
        return list(self._files)

    def versions(self) -> dict[str, Any]:
        return self._versions

    def parts_of(self, names: Iterable[str]) -> dict[str, list[Part]]:
        return {name: self._unpacked(name) for name in names}

    def local_files(self) -> list[Path]:
        return [part.path for part in self._files.values()]

    @cached_property
    def _versions(self) -> dict[str, Any]:
        return {name: self._hashes.of(part.path) for name, part in self._files.items()}

    def _unpack(self, name: str) -> list[Part]:
        return unpacked([self._files[name]], self._request.scratch / digest(name), self._request.is_wanted)


class StoredObjects(Location):
    """An object or a folder of objects. `names` are those of a folder's objects, and None for a single object."""

    def __init__(self, url: str, store: "FileSystem", path: str, names: list[str] | None, request: Request) -> None:
        self._url, self._store, self._request = url, store, request
        self.label = self.name = redacted_url(url).partition("?")[0].rstrip("/")
        self._is_folder = names is not None
        self._paths = {PurePosixPath(path).name: path}
        if names is not None:
            self._paths = {name: f"{path}/{name}" for name in data_names(self.label, names)}
        self._copied = cache(self._copy)

    def names(self) -> list[str]:
        return list(self._tags)

    def versions(self) -> dict[str, Any]:
        return self._tags

    def parts_of(self, names: Iterable[str]) -> dict[str, list[Part]]:
        names = list(names)
        with explained_failures("read", self._url), ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return dict(zip(names, pool.map(self._copied, names), strict=True))

    @cached_property
    def _tags(self) -> dict[str, str]:
        """What tells the version of each object that is wanted."""
        with explained_failures("read", self._url), ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            names = list(self._paths)
            if self._request.since:
                recent = [name for name, is_old in zip(names, pool.map(self._is_old, names), strict=True) if not is_old]
                self.left_out_rows, names = 0 < len(recent) < len(names), recent or names
            return dict(zip(names, pool.map(self._tag, names), strict=True))

    def _tag(self, name: str) -> str:
        with self._store.open_input_file(self._paths[name]) as file:
            return f"{file.size()} {file.metadata().get('ETag') or self._store.get_file_info(self._paths[name]).mtime}"

    def _is_old(self, name: str) -> bool:
        """Whether the object is Parquet whose own statistics show that it ends before the first day that is wanted."""
        import pyarrow.dataset as ds

        if suffix_of(name) != ".parquet":
            return False
        fragment = ds.ParquetFileFormat().make_fragment(self._paths[name], self._store)
        column = time_field(fragment.physical_schema, self._request)
        return column is not None and not fragment.subset(column.arrow_filter()).num_row_groups

    def _copy(self, name: str) -> list[Part]:
        from pyarrow.fs import LocalFileSystem, copy_files

        (folder := self._request.scratch / digest(name)).mkdir(parents=True, exist_ok=True)
        copy = folder / PurePosixPath(name).name[-100:]
        label = f"{self.label}/{name}" if self._is_folder else self.label
        copy_files(self._paths[name], str(copy), self._store, LocalFileSystem(), chunk_size=2**24)
        if self._tag(name) != self._tags[name]:
            raise AltcgError(f"{label} changed while it was read. Run again once its export has finished.")
        return unpacked([Part(copy, label, label, partition_of(name))], folder, self._request.is_wanted)
