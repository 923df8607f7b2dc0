"""Reads the ids of the listings that need lists."""

from pathlib import Path

from altcg_core.data.reading.database import Connection
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.values import typed_columns
from altcg_core.data.reading.writing import batches_of, write_table
from altcg_core.errors import AltcgError


def read_references(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    ids = typed_columns(db, raw, settings)["listing_id"]
    query = f"FROM (SELECT DISTINCT {ids} AS listing_id FROM cells) WHERE listing_id IS NOT NULL ORDER BY ALL"
    if not write_table("references", batches_of(db, query), target):
        raise AltcgError(f"{raw.path} names no listing. List those that need lists, or remove it to get lists for all.")
