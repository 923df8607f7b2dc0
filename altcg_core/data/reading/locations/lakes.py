"""Delta and Iceberg tables, whose own libraries tell which rows are current."""

import re
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from altcg_core.data.reading.connections.failures import explained_failures, needs_extra
from altcg_core.data.reading.connections.object_stores import ObjectAddress
from altcg_core.data.reading.connections.urls import is_url, redacted_url
from altcg_core.data.reading.locations.base import Request, SingleCopy
from altcg_core.data.reading.locations.copies import wanted_columns, write_copy
from altcg_core.data.reading.locations.pushdown import TimeColumn, time_field


class LakeTable(SingleCopy):
    """A table as it stands when it is first asked about. Later commits are not seen."""

    def __init__(self, url: str, request: Request, log_files: list[Path] | None = None) -> None:
        self._url, self._request, self._log_files = url, request, log_files
        self.label = redacted_url(url).partition("?")[0]
        self.name = self.label if is_url(url) else Path(url).name

    def _find_version(self) -> Any:
        with explained_failures("read", self._url):
            self.left_out_rows = bool(time_field(self._schema(), self._request))
            return self._commit(), self.left_out_rows and self._request.since

    def local_files(self) -> list[Path] | None:
        return self._log_files

    def _write_copy(self) -> Path:
        with explained_failures("read", self._url):
            schema = self._schema()
            rows = self._scan(wanted_columns(schema, self._request), time_field(schema, self._request))
            return write_copy(rows, rows.schema, schema.names, self._request)

    @abstractmethod
    def _commit(self) -> Any: ...

    @abstractmethod
    def _schema(self) -> pa.Schema: ...

    @abstractmethod
    def _scan(self, columns: list[str], times: TimeColumn | None) -> pa.RecordBatchReader: ...


class DeltaTable(LakeTable):
    """A folder with a `_delta_log`."""

    @cached_property
    def _table(self) -> Any:
        with needs_extra("delta", f"The Delta table {self.label}"):
            import deltalake

        address = ObjectAddress.of(self._url)
        return deltalake.DeltaTable(address.uri, storage_options=address.delta_options)

    def _commit(self) -> Any:
        files = sorted(uri.rpartition("/")[2] for uri in self._table.file_uris())
        return self._table.metadata().id, self._table.version(), files

    def _schema(self) -> pa.Schema:
        return pa.schema(self._table.schema().to_arrow())

    def _scan(self, columns: list[str], times: TimeColumn | None) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_stream(self._table.scan(columns, times and times.sql_filter()))


class IcebergTable(LakeTable):
    """A table by its metadata file, or as `iceberg://CATALOG/NAMESPACE.TABLE`."""

    def __init__(self, url: str, request: Request, log_files: list[Path] | None = None, metadata: str = "") -> None:
        """`metadata` is the path of the metadata file inside the table's folder, where `url` is that folder."""
        super().__init__(url, request, log_files)
        self._metadata = metadata

    @cached_property
    def _table(self) -> Any:
        with needs_extra("iceberg", f"The Iceberg table {self.label}"):
            from pyiceberg.catalog import load_catalog
            from pyiceberg.table import StaticTable

        address = ObjectAddress.of(self._url)
        if named := re.fullmatch("iceberg://([^/]+)/(.+)", address.uri):
            return load_catalog(named[1]).load_table(named[2])
        return StaticTable.from_metadata(f"{address.uri}/{self._metadata}".rstrip("/"), address.iceberg_options)

    def _commit(self) -> Any:
        metadata = self._table.metadata
        return str(metadata.table_uuid), metadata.current_snapshot_id, metadata.current_schema_id

    def _schema(self) -> pa.Schema:
        return self._table.schema().as_arrow()

    def _scan(self, columns: list[str], times: TimeColumn | None) -> pa.RecordBatchReader:
        scan = self._table.scan(selected_fields=tuple(columns))
        return (scan.filter(times.iceberg_filter()) if times else scan).to_arrow_batch_reader()
