"""Decides what kind of place a path or a URL names."""

import re
from collections.abc import Callable
from pathlib import Path

from altcg_core.data.reading.connections.databases import scheme_of
from altcg_core.data.reading.connections.failures import explained_failures
from altcg_core.data.reading.connections.object_stores import OBJECT_STORES, ObjectAddress
from altcg_core.data.reading.connections.urls import is_url, redacted_url, resolved_url
from altcg_core.data.reading.locations.base import Location, Request
from altcg_core.data.reading.locations.files import FileHashes, LocalFiles, StoredObjects
from altcg_core.data.reading.settings import TableSettings
from altcg_core.errors import AltcgError

_DELTA_LOG, _ICEBERG_LOG = "_delta_log", "metadata"
_ICEBERG_METADATA, _ICEBERG_HINT = ".metadata.json", "metadata/version-hint.text"


def configured_location(
    table: str, settings: TableSettings, folder: Path | None, request: Request, hashes: FileHashes
) -> Location:
    """The place that a table's `path` or `url` names. A relative path starts at `folder`."""
    url = settings.url or settings.path or ""
    scheme = scheme_of(url) if is_url(url) else ""
    if scheme in ("", "file", "iceberg", *OBJECT_STORES) and settings.query:
        raise AltcgError(f"input.{table}.query needs the URL of a database, and {redacted_url(url)} is not one.")
    if scheme in OBJECT_STORES:
        return _in_object_store(table, url, request)
    if scheme == "iceberg":
        from altcg_core.data.reading.locations.lakes import IcebergTable

        return IcebergTable(url, request)
    if scheme in ("http", "https"):
        raise AltcgError(f"input.{table} is a web address. Download the file, or name an object store or a database.")
    if scheme not in ("", "file"):
        from altcg_core.data.reading.locations.queries import QueryResult

        return QueryResult(table, url, settings.query or f'SELECT * FROM "{table}"', folder, request)
    path = (folder or Path()) / Path(resolved_url(url).removeprefix("file://") if is_url(url) else url).expanduser()
    if not path.exists():
        raise AltcgError(f"{path} does not exist. Correct input.{table}.path, which is relative to the data folder.")
    return local_location(path, request, hashes)


def local_location(path: Path, request: Request, hashes: FileHashes) -> Location:
    """A file, a folder of parts, or a Delta or Iceberg table on this machine."""
    for parent in path.absolute().parents:
        if (parent / _DELTA_LOG).is_dir():
            raise AltcgError(f"{path} is part of the Delta table {parent}, and may hold deleted rows. Name the table.")

    def names_in(folder: str) -> list[str]:
        return [str(file.relative_to(path)) for file in (path / folder).rglob("*") if not file.is_dir()]

    def log_files(names: list[str]) -> list[Path]:
        return [path / name for name in sorted(names)] or [path]

    lake = _lake_table(str(path.absolute()), request, names_in, log_files)
    return lake or LocalFiles(path, names_in("") if path.is_dir() else None, request, hashes)


def _in_object_store(table: str, url: str, request: Request) -> Location:
    from pyarrow.fs import FileSelector, FileType

    with explained_failures(f"read {table} from", url):
        store, path = ObjectAddress.of(url).open()
        found = store.get_file_info(path).type
        if found == FileType.NotFound:
            raise AltcgError(f"{redacted_url(url)} does not exist. Correct it in input.{table}.")

        def names_in(folder: str) -> list[str]:
            selector = FileSelector(f"{path}/{folder}".rstrip("/"), allow_not_found=True, recursive=True)
            listed = store.get_file_info(selector) if found == FileType.Directory else []
            return [entry.path.removeprefix(f"{path}/") for entry in listed if entry.is_file]

        lake = _lake_table(url, request, names_in, lambda _names: None)
        return lake or StoredObjects(url, store, path, names_in("") if found == FileType.Directory else None, request)


def _lake_table(
    url: str,
    request: Request,
    names_in: Callable[[str], list[str]],
    log_files: Callable[[list[str]], list[Path] | None],
) -> Location | None:
    """The Delta or Iceberg table at a place, or None. `names_in` lists the files under one of its folders."""
    delta_log = names_in(_DELTA_LOG)
    iceberg_log = [name for name in names_in(_ICEBERG_LOG) if name.endswith(_ICEBERG_METADATA) or name == _ICEBERG_HINT]
    if not (delta_log or iceberg_log or url.partition("?")[0].endswith(_ICEBERG_METADATA)):
        return None
    from altcg_core.data.reading.locations.lakes import DeltaTable, IcebergTable

    if delta_log:
        return DeltaTable(url, request, log_files(delta_log))
    return IcebergTable(url, request, log_files(iceberg_log), _newest_metadata(url, iceberg_log))


def _newest_metadata(url: str, names: list[str]) -> str:
    """The Iceberg metadata file with the highest number, or nothing where the library finds it by itself."""
    if not names or _ICEBERG_HINT in names:
        return ""
    numbers = {name: int(re.findall(r"\d+", name + "0")[0]) for name in names}
    newest = [name for name in names if numbers[name] == max(numbers.values())]
    if len(newest) > 1:
        raise AltcgError(
            f"Only its catalog knows the current version of the Iceberg table {redacted_url(url)}. Name the table as "
            "iceberg://CATALOG/NAMESPACE.TABLE, or name its current metadata file."
        )
    return newest[0]
