"""What each traveller of an A/B test was served, and did afterwards: the served log joined to the events."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import pandas as pd

from altcg_core.ab_tests.design import AbTest
from altcg_core.data.logs import read_log
from altcg_core.data.reading.database import Connection, parquet_scan
from altcg_core.data.schema import EventType
from altcg_core.data.served_log import TRAVELLER
from altcg_core.data.windows import midnight

MOST_LISTS = 200
"""Only so many of a traveller's first lists count, so that a crawler cannot set an arm's click rate."""
NO_OUTCOMES = pd.DataFrame(columns=["arm", "arms", "first", "lists", "clicked", "booked", "traveller"])


def outcomes_of(
    db: Connection, name: str, test: AbTest, served: Sequence[Path], tables: Path, until: datetime
) -> pd.DataFrame:
    """A row for each `traveller` who was served a list of the test by the time `until`, when the events end.

    Its columns are their first `arm`, how many `arms` they met, the time of their `first` list, their `lists`, how
    many of those they `clicked`, and whether they `booked` any home. A look is a click on the last list to show it.
    """
    columns = ["user_id", "listing_id", "event_type", "timestamp"]
    db.register("events", read_log(tables, "events", columns, midnight(test.start)))
    query = f"""
        WITH shown AS (
            SELECT {TRAVELLER} AS traveller, list_id, arm, timestamp, listing_id FROM {parquet_scan(served)}
            WHERE test = $test AND timestamp <= $until),
        lists AS (SELECT DISTINCT traveller, list_id, arm, timestamp FROM shown),
        travellers AS (
            SELECT traveller, arg_min(arm, (timestamp, list_id)) AS arm, count(DISTINCT arm) AS arms,
                min(timestamp) AS first
            FROM lists GROUP BY ALL),
        later AS (
            SELECT traveller, listing_id, event_type, timestamp, first FROM events
            JOIN travellers ON traveller = events.user_id AND timestamp >= date_trunc('second', first)),
        clicked AS (
            -- Many logs drop the fractions of a second.
            SELECT DISTINCT list_id FROM (FROM later WHERE event_type <= {EventType.CLICK:d}) AS look
            ASOF JOIN (SELECT * REPLACE (date_trunc('second', timestamp) AS timestamp) FROM shown) AS list
                ON look.traveller = list.traveller AND look.listing_id = list.listing_id
                AND look.timestamp >= list.timestamp
            WHERE epoch(look.timestamp - list.timestamp) <= $minutes * 60),
        counts AS (
            SELECT traveller, count(*) AS lists, count(clicked.list_id) AS clicked
            FROM (FROM lists QUALIFY row_number() OVER (PARTITION BY traveller ORDER BY timestamp, list_id) <= $most)
            LEFT JOIN clicked USING (list_id) GROUP BY ALL),
        bookers AS (
            SELECT DISTINCT traveller FROM later
            WHERE event_type = {EventType.BOOKING:d} AND epoch(timestamp - first) <= $days * 86400)
        SELECT arm, arms, first, lists, clicked, bookers.traveller IS NOT NULL AS booked, travellers.traveller
        FROM travellers JOIN counts USING (traveller) LEFT JOIN bookers ON bookers.traveller = travellers.traveller
        ORDER BY ALL"""
    given = {"test": name, "until": until, "minutes": test.click_minutes, "days": test.booking_days, "most": MOST_LISTS}
    return db.execute(query, given).df()
