from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from altcg_core.data.reading import InputReport, InputSettings, read_input
from altcg_core.data.schema import TABLES
from altcg_core.errors import AltcgError
from altcg_core.store.disk import files_in
from tests.data.reading.stored import stored_tables
from tests.servers import postgres, s3  # noqa: F401

Files = dict[str, str | bytes | pa.Table]


@dataclass
class Result:
    report: InputReport
    tables: dict[str, pa.Table]

    def __getitem__(self, column: str) -> list:
        """The values of `table.column`, or of a catalog column."""
        table, _, name = column.rpartition(".")
        return self.tables[table or "listings"][name].to_pylist()

    @property
    def notices(self) -> str:
        return "\n".join(self.report.notices)


@pytest.fixture(scope="session")
def folder(tmp_path_factory) -> Callable[[Files], Path]:
    def write(files: Files) -> Path:
        root = tmp_path_factory.mktemp("data")
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pa.Table):
                pq.write_table(content, path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write


@pytest.fixture(scope="session")
def read(folder, tmp_path_factory) -> Callable[..., Result]:
    """Reads the files, and holds every read to the output contract."""

    def run(files: Files | Path, **settings) -> Result:
        data = files if isinstance(files, Path) else folder(files)
        before, out = sorted(data.rglob("*")), tmp_path_factory.mktemp("it's [out]")
        report = read_input(data, InputSettings(**settings), out, threads=2)
        assert sorted(data.rglob("*")) == before
        tables = stored_tables(out)
        assert all(path.suffix in (".parquet", ".json") for path in files_in(out))
        assert {name: table.schema for name, table in tables.items()} == TABLES
        assert InputReport.model_validate_json(report.model_dump_json()) == report
        return Result(report, tables)

    return run


@pytest.fixture(scope="session")
def refused(read) -> Callable[..., str]:
    """Asserts that the files are refused with a message that holds every phrase."""

    def run(files: Files | Path, *phrases: str, **settings) -> str:
        with pytest.raises(AltcgError) as caught:
            read(files, **settings)
        message = str(caught.value)
        assert [phrase for phrase in phrases if phrase not in message] == [], message
        return message

    return run
