import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.data.as_of import stored_snapshots
from altcg_core.data.logs import GROUP_KEYS, read_log
from altcg_core.data.schema import TABLES


def stored_tables(folder):
    """Every table of an input's folder, whole."""
    catalogs = dict.fromkeys(file for _, file in stored_snapshots(folder))
    files = {name: catalogs if name == "listings" else [folder / f"{name}.parquet"] for name in TABLES}
    return {
        name: read_log(folder, name) if name in GROUP_KEYS else pa.concat_tables(pq.ParquetFile(f).read() for f in own)
        for name, own in files.items()
    }
