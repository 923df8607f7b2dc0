"""Seeded properties: what is written is read back, and sessions match a plain loop."""

import csv
import io
import json
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime
from unittest.mock import patch

import pyarrow as pa
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from altcg_core.data.reading import writing

quick = settings(max_examples=6, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
names = st.text("ab0 ,;|\t\n\"'\\é海%{[", max_size=8).map(lambda middle: f"x{middle}x")


@quick
@given(st.dictionaries(names, st.tuples(st.lists(names, unique=True), st.integers(0, 10**7)), min_size=8),
       st.sampled_from(",;\t"), st.sampled_from([",.", ".,", " ,"]))  # fmt: skip
def test_a_catalog_survives_any_dialect(read, rows, delimiter, marks):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["listing_id", "amenities", "price"])
    for listing, (amenities, quarters) in rows.items():
        writer.writerow([listing, json.dumps(amenities), f"€{quarters / 4:,.2f}".translate(str.maketrans(",.", marks))])
    result = read({"listings.csv": text.getvalue()})
    assert result["listing_id"] == list(rows)
    assert list(zip(result["amenities"], (price * 4 for price in result["price"]), strict=True)) == list(rows.values())


@quick
@given(st.lists(st.tuples(st.sampled_from("uvé"), st.sampled_from("st~"), st.integers(0, 9), st.sampled_from("ab")),
                min_size=40))  # fmt: skip
def test_sessions_match_a_plain_loop_across_batches(read, rows):
    """The session "~" stands for none, and sorts last as a null does."""
    rows = [(user, session, datetime(2024, 1, 1) + timedelta(minutes=10 * step), listing)
            for user, session, step, listing in rows]  # fmt: skip
    expected, number, last = [], -1, None
    for row in sorted(set(rows)):
        number += not last or row[:2] != last[:2] or (row[1] == "~" and row[2] - last[2] > timedelta(minutes=20))
        expected.append({"user_id": row[0], "session": number, "timestamp": row[2], "listing_id": row[3]})
        last = row
    users, sessions, times, listings = zip(*rows, strict=True)
    sessions = pa.array([None if session == "~" else session for session in sessions], pa.string())
    events = pa.table({"user_id": users, "session_id": sessions, "timestamp": times, "listing_id": listings})
    with patch.object(writing, "BATCH_ROWS", 7):
        result = read({"listings.csv": "listing_id\na\nb", "events.parquet": events}, session_idle_minutes=20)
    assert result.tables["events"].select(list(expected[0])).to_pylist() == expected
    assert result.report.duplicate_events == len(rows) - len(expected)


@quick
@given(st.lists(st.tuples(st.integers(10**9, 1_750_000_000), st.integers(-48, 56), st.integers(0, 4)), min_size=20))
def test_a_moment_survives_any_spelling(read, rows):
    def spelled(second, quarter_hours, form):
        local = datetime.fromtimestamp(second, timezone(timedelta(minutes=15 * quarter_hours)))
        return [local.isoformat(), second, second * 1000, f"{local:%d/%m/%Y %I:%M:%S %p %z}", format_datetime(local)][
            form
        ]

    lines = [f'u{number:03},a,"{spelled(*row)}"' for number, row in enumerate(rows)]
    files = {"listings.csv": "listing_id\na", "events.csv": "\n".join(["user_id,listing_id,timestamp", *lines])}
    expected = [datetime(1970, 1, 1) + timedelta(seconds=second) for second, _, _ in rows]
    assert read(files, date_order="day_first")["events.timestamp"] == expected
