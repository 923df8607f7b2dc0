"""Finding files, their formats, and the ways that people save them."""

import gzip
import subprocess
import sys

import pyarrow as pa
import pytest
from pydantic import ValidationError

from altcg_core.data.reading import InputSettings, input_fingerprint, limits
from altcg_core.data.reading.columns import COLUMNS
from altcg_core.data.schema import TABLES
from altcg_core.errors import AltcgError

CLEAN = 'listing_id,title,bathrooms\n007,"Café, ""nice""\nview",1.5\n7,Hut,\n'
ROWS = {"listing_id": ["007", "7"], "title": ['Café, "nice"\nview', "Hut"], "bathrooms": [1.5, None]}
JSON_LINES = (
    '{"listing_id": "007", "title": "Café, \\"nice\\"\\nview", "bathrooms": 1.5}\n\n{"listing_id": 7, "title": "Hut"}'
)
HEADER, BODY = CLEAN.split("\n", 1)
SAME = {
    "byte-order mark, CRLF": {"listings.csv": "\ufeff" + CLEAN.replace("\n", "\r\n")},
    "mixed line ends": {"listings.csv": CLEAN.replace("\n", "\r\n", 2)},
    "semicolons, decimal commas": {
        "listings.csv": 'listing_id;title;bathrooms\n007;"Café, ""nice""\nview";1,5\n7;Hut;'
    },
    "header spelling": {"Listings.CSV": " Listing ID ,TITLE,Bath-rooms\n" + BODY},
    "empty rows": {"listings.csv": f"\n{HEADER}\n\n,,\n  \n,\n{BODY},,\n\n"},
    "title rows": {"listings.csv": 'Our 12" export, by title\n,,\n' + CLEAN},
    "joined exports": {"listings.csv": CLEAN.replace("7,Hut", f"{HEADER}\n7,Hut")},
    "gzipped TSV": {"listings.tsv.gz": gzip.compress(CLEAN.replace(",", "\t").replace("\t ", ", ").encode())},
    "JSON Lines": {"listings.jsonl": "\ufeff" + JSON_LINES},
    "Parquet": {"listings.parquet": pa.table(ROWS), "listings.xlsx": b"PK"},
    "Parquet folder": {
        "listings/a[1]*'.parquet": pa.table(ROWS)[:1],
        "listings/b.parquet": pa.table({"title": ["Hut"], "listing_id": [7]}),
        "listings/_SUCCESS": "",
    },
    "CSV folder": {"listings/a.csv": CLEAN.replace("7,Hut,\n", ""), "listings/b.csv": "title;listing_id\nHut;7\n"},
}


@pytest.mark.parametrize("form", SAME)
def test_saved_forms_read_alike(read, form):
    result = read(SAME[form])
    assert {name: result[name] for name in ROWS} == ROWS
    assert result.report.tables["listings"].rows_read == 2


def test_other_encodings_must_be_named(read, refused):
    for encoding in ("cp1252", "utf-16"):
        files = {"listings.csv": CLEAN.encode(encoding)}
        refused(files, "listings.csv", "UTF-8", "input.encoding")
        assert read(files, encoding=encoding)["title"] == ROWS["title"]


def test_paths_and_headers_stay_text(read):
    header = "x\"; DROP TABLE raw; --'"
    result = read(
        {"o'[x]/price=3/a*.parquet": pa.table({header: ["a"], "lat": [1.0], "title": ["?"]})},
        listings={"path": "o'[x]/price=3/a*.parquet", "columns": {"listing_id": header, "title": ""}},
    )
    assert (result["listing_id"], result["price"], result["title"]) == (["a"], [None], [None])
    assert "lat, title" in result.notices


def test_partition_folders_give_columns(read):
    table = pa.table({"listing_id": ["a"]})
    result = read({f"listings/snapshot_date=2024-0{month}-01/0.parquet": table for month in (1, 2)})
    assert [day.month for day in result["snapshot_date"]] == [1, 2]


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        ({"homes.csv": CLEAN}, ["no listings file", "input.listings.path"]),
        ({"listings.csv": CLEAN, "listings.jsonl": JSON_LINES}, ["listings.csv and listings.jsonl"]),
        ({"listings.csv": CLEAN, "events.xlsx": b"PK"}, ["events.xlsx", "CSV"]),
        ({"listings.csv": "\n"}, ["is empty"]),
        ({"listings.csv": HEADER}, ["has no listings"]),
        ({"listings.csv": "listing,name\n1,a\n"}, ["'listing_id'", "'listing'", "input.listings.columns.listing_id"]),
        ({"listings.csv": "listing_id,price,price\n1,2,3\n"}, ["more than one", "'price'"]),
        ({"listings.csv": "Title\n\nlisting_id,title\n1,a\n2,b,c\n"}, ["row 5", "more cells"]),
        ({"listings.csv": "listing_id,title\n1,a\n2\n"}, ["row 3", "fewer cells"]),
        ({"listings.csv": 'listing_id,title\n1,"a\n2,b\n'}, ["row 2", "quote"]),
        ({"listings.csv": "listing_id,title\n1," + "a" * 2_100_000 + "\n"}, ["limit"]),
        ({"listings.csv.gz": gzip.compress(CLEAN.encode())[:-12]}, ["cut short"]),
        ({"listings.parquet": b"PAR1 no"}, ["listings.parquet", "damaged"]),
        ({"listings.jsonl": '{"listing_id": 1}\n{"listing_id": 2\n'}, ["listings.jsonl", "row 2"]),
        ({"listings.json": '[{"listing_id": 1}]'}, ["one object on each line"]),
        ({"listings.json": '[\n {\n  "listing_id": 1\n }\n]'}, ["one object on each line"]),
        ({"listings.parquet": pa.table({"listing_id": ["a"], "city": [{"name": "x"}]})}, ["'city'", "nested"]),
    ],
)
def test_bad_files_are_explained(refused, files, phrases):
    refused(files, *phrases)


def test_size_limits(refused, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    refused({"listings.parquet": pa.table(ROWS)}, "2 rows", "limit")
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 500)
    refused({"listings.csv.gz": gzip.compress(CLEAN.encode() * 100)}, "limit")


def test_fingerprint_follows_contents_and_settings(folder, tmp_path):
    def fingerprint(files, **settings):
        return input_fingerprint(folder({"listings.csv": CLEAN} | files), InputSettings(**settings))

    assert fingerprint({}) == fingerprint({"notes.txt": "", "reviews.csv": ""}, memory_gb=9)
    changes = [
        {},
        {"listings.csv": CLEAN + "8,,\n"},
        {"events.csv": "a"},
        {"calendar.csv": "a"},
        {"simulated.json": ""},
    ]
    assert len({*map(fingerprint, changes), fingerprint({}, session_idle_minutes=5)}) == len(changes) + 1
    for data, phrase in [(tmp_path / "absent", "does not exist"), (tmp_path, "no listings file")]:
        with pytest.raises(AltcgError, match=phrase):
            input_fingerprint(data, InputSettings())


def test_settings_are_checked():
    with pytest.raises(ValidationError, match="Did you mean 'latitude'"):
        InputSettings(listings={"columns": {"lattitude": "lat"}})
    with pytest.raises(ValidationError, match="not an encoding"):
        InputSettings(encoding="base64")


def test_settings_import_nothing_heavy():
    code = "import sys, altcg_core.data.reading; assert not {'duckdb', 'pyarrow', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_stored_column_can_be_read():
    for table, schema in TABLES.items():
        assert set(COLUMNS[table]) == {"session_id" if name == "session" else name for name in schema.names}
