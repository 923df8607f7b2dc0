"""Writes lists as one object, which a store replaces all at once."""

import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

import pyarrow as pa

from altcg_core.data.reading.connections.failures import explained_failures
from altcg_core.data.reading.connections.object_stores import ObjectAddress
from altcg_core.data.reading.connections.urls import redacted_url
from altcg_core.errors import AltcgError
from altcg_core.publishing.export import SUFFIXES, UNFINISHED, write_stream

_CONTENT_TYPES = {".parquet": "application/vnd.apache.parquet", ".csv": "text/csv"}
_MARK = "creator=altcg"


def write_to_object_store(
    url: str, name: str, tables: Iterable[pa.Table], on_escaped: Callable[[int], None] | None
) -> int:
    """Replaces the object at `url`. A URL that ends with no format's extension is a folder, and gets `NAME.parquet`."""
    from pyarrow.fs import FileSelector

    with explained_failures("write to", url):
        store, path = ObjectAddress.of(url).open()
        target = PurePosixPath(path if path.lower().endswith(SUFFIXES) else f"{path}/{name}.parquet")

        def refuse_foreign() -> None:
            if store.get_file_info(str(target)).is_file:
                with store.open_input_file(str(target)) as present:
                    if _MARK.encode() not in present.metadata().get("Content-Type", b""):
                        raise AltcgError(
                            f"{target.name} at {redacted_url(url)} was not written by altcg, so it is left alone. "
                            "Choose another name, or remove it."
                        )

        refuse_foreign()
        # A stream that fails still stores what it was given, so the lists go to another name and are then copied.
        prefix = f".{target.name}{UNFINISHED}-"
        for entry in store.get_file_info(FileSelector(str(target.parent), allow_not_found=True)):
            if entry.base_name.startswith(prefix):
                store.delete_file(entry.path)
        unfinished = str(target.with_name(prefix + uuid.uuid4().hex))
        metadata = {"Content-Type": f"{_CONTENT_TYPES[target.suffix.lower()]}; {_MARK}"}
        try:
            with store.open_output_stream(unfinished, compression=None, metadata=metadata) as stream:
                rows = write_stream(stream, target, tables, on_escaped)
            refuse_foreign()
            store.copy_file(unfinished, str(target))
        finally:
            with suppress(OSError):
                store.delete_file(unfinished)
        return rows
