"""Finding files, their formats, and the ways that people save them."""

import bz2
import gzip
import io
import json
import subprocess
import sys
import zipfile
from datetime import datetime

import openpyxl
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


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return saved.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes", 0).append(["Exported by", "title"])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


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
    "Spark's escapes": {"listings/part-0-c000.csv": CLEAN.replace('""nice""', r"\"nice\""), "listings/part-1.csv": ""},
    "empty parts": {
        "listings/0.parquet": pa.table({"other": pa.array([], pa.int8())}),
        "listings/1.parquet": pa.table(ROWS),
        "listings/2.parquet": b"",
    },
    "Athena's Parquet": {"listings/20250101_0001_abc": pa.table(ROWS), "listings/abc-manifest.csv": "s3://x"},
    "Athena's JSON": {"listings/20250101_0001_abc.gz": gzip.compress(JSON_LINES.encode())},
    "Hive's CSV": {"listings/000000_0": CLEAN, "listings/000001_0.gz": gzip.compress(b"")},
    "zstd": {"listings.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True)},
    "bzip2": {"listings.jsonl.bz2": bz2.compress(JSON_LINES.encode())},
    "zip": {"listings.zip": zipped({"export/homes.csv": CLEAN, "__MACOSX/._homes.csv": "x"})},
    "zipped CSV": {"listings.csv.zip": zipped({"listings.csv": CLEAN})},
    "workbook": {"listings.xlsx": workbook(["Our homes"], list(ROWS), ["007", ROWS["title"][0], 1.5], [7, "Hut"])},
    "text as bytes": {
        "listings.parquet": pa.table(ROWS).cast(
            pa.schema({"listing_id": pa.binary(), "title": pa.binary(), "bathrooms": pa.float64()})
        )
    },
    "parts that spell headers differently": {
        "listings/a.parquet": pa.table(ROWS)[:1],
        "listings/b.parquet": pa.table({"Title": ["Hut"], "listingId": [7.0]}),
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


@pytest.mark.parametrize(
    ("name", "part"),
    [("0.parquet", pa.table({"listing_id": ["a"]})), ("0.csv", "listing_id\na"), ("0.json", '{"listing_id": "a"}')],
)
def test_only_folders_inside_a_table_give_columns(read, name, part):
    folders = ["snapshot_date=2024-01-01/City=New%20York", "snapshot_date=2024-02-01/City=__HIVE_DEFAULT_PARTITION__"]
    files = {f"region=us-east-1/homes/{folder}/{name}": part for folder in folders}
    result = read(files, listings={"path": "region=us-east-1/homes"})
    assert [day.month for day in result["snapshot_date"]] == [1, 2]
    assert (result["city"], result["region"]) == (["New York", None], [None, None])


def test_a_workbook_keeps_its_numbers_and_times(read, refused):
    header = ["listing_id", "price", "latitude", "longitude", "listed_at", "active"]
    result = read({"listings.xlsx": workbook(header, [12, 1.125, -33.123456789, 151, datetime(2024, 3, 4, 5), True])})
    assert [result[name][0] for name in header] == ["12", 1.125, -33.123456789, 151, datetime(2024, 3, 4, 5), True]
    refused({"listings.xlsx": workbook(["listing_id", "city"], [1234567890123456789, "Oslo"])}, "rounded")


TRACKED = [{"who": "u", "timestamp": "2024-01-01", "properties": {"product": {"id": 7}, "guests": 2}}]


@pytest.mark.parametrize(
    "events",
    [
        {"events.jsonl": json.dumps(TRACKED[0])},
        {"events.parquet": pa.Table.from_pylist(TRACKED)},
        {"events.parquet": pa.Table.from_pylist([TRACKED[0] | {"properties": json.dumps(TRACKED[0]["properties"])}])},
        {"events.tsv": f"who\ttimestamp\tproperties\nu\t2024-01-01\t{json.dumps(TRACKED[0]['properties'])}"},
    ],
)
def test_a_dotted_name_maps_a_nested_field(read, events):
    columns = {"user_id": "who", "listing_id": "Properties.product.id", "guests": "properties.guests"}
    result = read({"listings.csv": CLEAN} | events, events={"columns": columns})
    assert (result["events.listing_id"], result["events.guests"]) == (["7"], [2])


@pytest.mark.parametrize(
    "events", [{"events.jsonl": json.dumps(TRACKED[0])}, {"events.parquet": pa.Table.from_pylist(TRACKED)}]
)
def test_refusals_offer_nested_fields(refused, events):
    files = {"listings.csv": CLEAN} | events
    assert "'properties'" not in refused(files, "'properties.product.id'", events={"columns": {"user_id": "who"}})
    columns = {"user_id": "who", "listing_id": "properties"}
    refused(files, "is nested", "'properties.product.id'", events={"columns": columns})


def test_files_and_columns_that_are_not_read_are_listed(read):
    others = {"listings_20250501.csv": CLEAN, "Events (1).csv": "a", "hosts.parquet": b"", "altcg.toml": ""}
    result = read({"listings.csv": "listing_id,stars\n1,5"} | others)
    assert result.report.unread_files == ["Events (1).csv", "hosts.parquet", "listings_20250501.csv"]
    assert "Events (1).csv, listings_20250501.csv" in result.notices
    printed = result.report.describe()
    assert printed.index("hosts.parquet") < printed.index("Findings") < printed.index("not read: stars")


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        ({"homes.csv": CLEAN}, ["no listings file", "input.listings.path"]),
        ({"listings.csv": CLEAN, "listings.jsonl": JSON_LINES}, ["listings.csv and listings.jsonl"]),
        ({"listings.csv": CLEAN, "events.avro": b"Obj"}, ["events.avro", "CSV"]),
        ({"listings.xlsx": b"PK"}, ["Cannot read", "listings.xlsx"]),
        ({"listings/a.csv": CLEAN, "listings/.hoodie/hoodie.properties": ""}, ["Hudi"]),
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
