"""Who is who: placeholders, logged-out visitors, and ids that parts and tables spell differently."""

import hashlib
import json
import uuid

import pyarrow as pa
import pytest

LISTINGS = {"listings.csv": "listing_id\n1\n2\n"}
PLACEHOLDERS = [
    "undefined", "Anonymous", "00000000-0000-0000-0000-000000000000", "NA", "-1", "-1.0", "0", "(not set)", "None",
    "[object Object]", "GUEST", "logged_out", "anonymous_user", " unknown ", "-", hashlib.md5(b"").hexdigest(),
]  # fmt: skip


def log(*rows, header="user_id,session_id,listing_id,timestamp"):
    return LISTINGS | {"events.csv": "\n".join([header, *rows])}


def travellers(result):
    """Each traveller's sessions, as the days of their events."""
    found = {}
    for row in result.tables["events"].to_pylist():
        found.setdefault(row["user_id"], {}).setdefault(row["session"], []).append(row["timestamp"].day)
    return sorted(sorted(sessions.values()) for sessions in found.values())


def test_each_session_of_a_placeholder_or_of_no_user_is_a_traveller(read):
    users = [*PLACEHOLDERS, ""]
    rows = [f"{user},s{at}-{day},1,2024-01-0{day}" for at, user in enumerate(users) for day in (1, 2)]
    result = read(
        log(*rows, "s0-1,s0-1,1,2024-01-03", "anna,s,1,2024-01-04", "anna,t,1,2024-01-05", "NA,,1,2024-01-06")
    )
    assert travellers(result) == [[[1]]] * len(users) + [[[2]]] * len(users) + [[[3]], [[4], [5]]]
    assert f"user_id of events.csv count as missing: {2 * len(PLACEHOLDERS) + 1} rows with 'NA'" in result.notices
    assert f"logged-out traveller: {2 * len(users)} events" in result.notices and "1 event with no" in result.notices


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("placeholder", [-1, 0])
def test_a_placeholder_session_is_split_by_idle_time_and_a_real_one_stands(read, form, placeholder):
    rows = [
        {"user_id": user, "session_id": session, "listing_id": 1, "timestamp": f"2024-01-0{day}"}
        for user, session in (("u", placeholder), ("v", 4711))
        for day in (1, 2)
    ]
    saved = {
        "csv": log(*(",".join(map(str, row.values())) for row in rows))["events.csv"],
        "jsonl": "\n".join(map(json.dumps, rows)),
        "parquet": pa.Table.from_pylist(rows),
    }
    result = read(LISTINGS | {f"events.{form}": saved[form]})
    assert travellers(result) == [[[1], [2]], [[1, 2]]] and "Placeholders in session_id" in result.notices


def test_ids_that_count_from_zero_are_real(read):
    result = read(log(*(f"{user},{session},1,2024-01-0{session + 1}" for user in range(3) for session in range(2))))
    assert travellers(result) == [[[1], [2]]] * 3 and "Placeholders" not in result.notices


def test_a_log_of_sessions_alone(read, refused):
    files = log("s,1,2024-01-01", "s,2,2024-01-02", "t,1,2024-01-03", header="session_id,listing_id,timestamp")
    refused(files, "'user_id'", 'Give ""')
    assert travellers(read(files, events={"columns": {"user_id": ""}})) == [[[1, 2]], [[3]]]


def test_a_logged_out_visitors_impressions_are_theirs(read):
    shown = "list_id,user_id,session_id,timestamp,listing_id,position\nl,undefined,s,2024-01-01,2,1"
    result = read(log(",s,1,2024-01-01") | {"impressions.csv": shown})
    assert result["impressions.user_id"] == result["events.user_id"] != []


def test_placeholders_in_the_catalog_join_no_listings(read):
    rows = ["1,unknown,-1,(not set),NA,1970-01-01", "2,h,b,Nan,N/A,0000-00-00", "3,0,0,Unknown,FR,2020-01-01"]
    result = read({"listings.csv": "\n".join(["listing_id,host_id,building_id,city,country,listed_at", *rows])})
    assert (result["host_id"], result["building_id"]) == ([None, "h", None], [None, "b", None])
    assert (result["city"], result["country"]) == ([None, "Nan", None], ["NA", None, "FR"])
    assert [moment and moment.year for moment in result["listed_at"]] == [None, None, 2020]


def events(users, listings, day):
    return pa.table({"user_id": users, "listing_id": listings, "timestamp": [f"2024-01-0{day}"]})


@pytest.mark.parametrize(
    "files",
    [
        {
            "events/a.csv": "user_id,listing_id,timestamp\n12,1,2024-01-01",
            "events/b.csv": "user_id,listing_id,timestamp\n12.0,2.0,2024-01-02",
        },
        {"events/a.parquet": events(["12"], ["1"], 1), "events/b.parquet": events([12.0], [2.0], 2)},
        {"events/a.parquet": events([12], [1], 1), "events/b.parquet": events([b"12"], pa.array([2], pa.float32()), 2)},
        {
            "events.csv": "user_id,listing_id,timestamp\n12,1,2024-01-01\n12,2,2024-01-02",
            "listings.csv": "listing_id\n1.0\n2.0",
        },
    ],
)
def test_an_id_saved_as_a_float_is_the_same_id(read, files):
    result = read(LISTINGS | files)
    assert (result["events.user_id"], result["events.listing_id"]) == (["12", "12"], ["1", "2"])
    assert result.report.unknown_listing_events == 0


def test_long_ids_stay_exact_beside_a_part_of_floats(read):
    parts = {"events/a.parquet": events([2**53 + 1], [1], 1), "events/b.parquet": events([12.0], [2.0], 2)}
    assert read(LISTINGS | parts)["events.user_id"] == ["12", str(2**53 + 1)]


@pytest.mark.parametrize("other", ["12", "12.1"])
def test_a_catalog_may_give_decimals_a_meaning(read, other):
    result = read(log("u,s,12.0,2024-01-01") | {"listings.csv": f"listing_id\n12.0\n{other}"})
    assert (result["listing_id"], result["events.listing_id"]) == (["12.0", other], ["12.0"])


def test_uuids_match_in_any_case_and_as_bytes(read):
    home = uuid.UUID("8f14e45f-ceea-467f-a0e6-1b3c5d7e9f01")
    parts = {
        "events/a.parquet": events(["u"], [str(home).upper()], 1),
        "events/b.parquet": events(["u"], [home.bytes], 2),
    }
    assert read({"listings.csv": f"listing_id\n{home}"} | parts)["events.listing_id"] == [str(home)] * 2
