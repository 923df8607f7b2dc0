"""The tables that live lists follow between refreshes: the catalog and the calendar."""

import tempfile
from pathlib import Path

from altcg_core.data.reading import InputSettings, TableSettings, read_input
from altcg_core.data.reading.columns import COLUMNS
from altcg_core.data.reading.files import explained_os_errors, find_files
from altcg_core.store.atomic import digest

WATCHED = ("listings", "calendar")


def watched_stamp(data_dir: Path, settings: InputSettings) -> str:
    """A short text that changes whenever one of the watched tables may have. It is cheap enough to ask each second."""
    with explained_os_errors():
        sources = find_files(data_dir, settings).sources
        stats = {part: part.stat() for name in WATCHED if name in sources for part in sources[name].parts}
    files = [(part, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for part, stat in stats.items()]
    return digest([settings.model_dump(mode="json"), files])


def read_watched(data_dir: Path, settings: InputSettings, out: Path) -> None:
    """As `read_input`, but the other tables are written empty."""
    files = find_files(data_dir, settings)
    paths = {
        name: settings.table(name).model_copy(update={"path": str(files.sources[name].path)})
        for name in WATCHED
        if name in files.sources
    }
    others = {"layout": files.layout} | {name: TableSettings() for name in COLUMNS if name not in WATCHED}
    with tempfile.TemporaryDirectory() as empty:
        read_input(Path(empty), settings.model_copy(update=paths | others), out, threads=1)
