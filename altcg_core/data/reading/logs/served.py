"""Adds the lists that the service logged to the impressions, as further segments."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.logs import LogRows, Segment
from altcg_core.data.reading import limits
from altcg_core.data.reading.database import Connection, parquet_scan
from altcg_core.data.reading.events import traveller
from altcg_core.data.reading.logs.merging import MergedLog
from altcg_core.data.reading.logs.segments import SORT_ORDERS, is_id, ranked, write_segment
from altcg_core.data.reading.writing import batches_of, select_list


def served_segments(db: Connection, files: Sequence[Path], events: MergedLog, own: Sequence[Segment]) -> list[Segment]:
    """Writes the lists in these files of the served log, beside the site's `own` impressions.

    A traveller's lists count from the day of their first event, so one who has left the events is never read again.
    A list that the site logged itself, under the same id, is taken as the site logged it.
    """
    log, folder, names = LogRows(events.folder, "events"), events.folder, SORT_ORDERS["impressions"]
    starts = np.flatnonzero(np.diff(log.users, prepend=np.int32(-1)))
    firsts = {"user_id": events.users.take(log.users[starts]), "time": np.minimum.reduceat(log.times, starts)}
    db.register("firsts", pa.table(firsts))
    columns = {name: name for name in names}
    columns["user_id"] = traveller(columns)
    query = f"""SELECT DISTINCT served.*
        FROM (SELECT {select_list(columns)} FROM {parquet_scan(files)} WHERE listing_id IS NOT NULL) AS served
        SEMI JOIN firsts ON firsts.user_id = served.user_id AND make_timestamp(time)::DATE <= served.timestamp"""
    if own:
        lists = parquet_scan([segment.file(folder, "groups") for segment in own])
        query += f" ANTI JOIN {lists} AS own ON own.list_id = served.list_id"

    (folder / "impressions").mkdir(exist_ok=True)
    segments = list[Segment]()
    with db.cursor() as sorter:
        for batch in filter(len, batches_of(db, query, limits.SEGMENT_ROWS)):
            rows, dictionaries = {name: batch[name] for name in names}, {}
            for name in filter(is_id, names):
                coded = pc.dictionary_encode(batch[name])
                ranks, dictionaries[name] = ranked(sorter, coded.dictionary)
                rows[name] = ranks.take(coded.indices)
            stem = f"impressions/served-{len(segments)}"
            segments.append(write_segment(sorter, "impressions", pa.table(rows), dictionaries, folder, stem))
    return segments
