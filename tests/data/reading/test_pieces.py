"""A reading that takes pieces over from an earlier one gives what a reading of everything gives."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.events import Events
from altcg_core.data.impressions import impressions_between
from altcg_core.data.logs import LOGGED_IDS, read_columns, read_log
from altcg_core.data.reading import limits, piece_reader, pieces
from altcg_core.errors import AltcgError
from altcg_core.publishing.versions import version_of
from altcg_core.stages.input import read_tables, report_of
from altcg_core.store.disk import files_in
from altcg_core.store.home import Home
from tests.data.reading.stored import stored_tables

START = datetime(2024, 3, 1)
CATALOG = "listing_id\na\nb\n"


class Site:
    def __init__(self, folder, monkeypatch):
        self.data, self.folder, self.loaded = folder / "data", folder, []
        load = piece_reader.load_raw

        def recorded(*arguments):
            self.loaded += [part.name for part in arguments[-2]]
            return load(*arguments)

        monkeypatch.setattr(piece_reader, "load_raw", recorded)
        monkeypatch.setattr(limits, "PIECE_BYTES", 1)

    def write(self, files):
        for name, rows in files.items():
            (file := self.data / name).parent.mkdir(parents=True, exist_ok=True)
            if rows is None:
                file.unlink()
            elif isinstance(rows, str):
                file.write_text(rows)
            else:
                rows.to_parquet(file, index=False) if name.endswith("parquet") else rows.to_csv(file, index=False)

    def project(self, home="home", **settings):
        return Project(Home(self.folder / home), Settings({"data": str(self.data), "input": settings}))

    def read(self, files=None, **settings):
        self.write(files or {})
        self.loaded.clear()
        return read_tables(self.project(**settings))


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


def random_part(table, rng, day):
    """So few distinct values that parts share users, sessions, lists and whole rows."""

    def drawn(*values, size=40):
        return [values[i] for i in rng.integers(len(values), size=size)]

    if table == "listings":
        ids = ["a", "b", "c", "d"] if rng.random() < 0.5 else ["a", "e"]
        rating, amenities = drawn(4, 9, size=1)[0], drawn("TV,Pool", "TV|Pool, big", size=1)[0]
        return pd.DataFrame({"listing_id": ids, "rating": rating, "amenities": amenities, "snapshot_date": day})
    rows = {
        "user_id": drawn("0", "1", "2", " 2", "undefined"),
        "session_id": drawn("s", "t", None),
        "listing_id": drawn("a", "b", "c", "gone"),
        "timestamp": [START + timedelta(minutes=20 * step) for step in drawn(0, 1, 2, 4, 80, 81)],
    }
    rows["timestamp"][0] = drawn(START, None, datetime(1990, 1, 1), size=1)[0]
    own = (
        {"event_type": drawn("view", "booking")}
        if table == "events"
        else {"list_id": drawn("x", "y"), "position": drawn(1, 2)}
    )
    return pd.DataFrame(rows | own)


def everything(project, tables):
    """All that the rest of altcg takes from an input."""
    stored, ids = stored_tables(tables.path), read_columns(tables.path / LOGGED_IDS)[0].to_pylist()
    stored["listings"] = stored["listings"].sort_by([("snapshot_date", "ascending"), ("listing_id", "ascending")])
    shown = impressions_between(tables.path, np.arange(len(ids)), START, START + timedelta(days=9), np.array([1]))
    arrays = [repr(values.tolist()) for log in (Events.logged(tables.path), shown) for values in vars(log).values()]
    version = version_of(project, tables, ["ibknn"], date(2024, 3, 3), judged=True)
    return {name: table.to_pylist() for name, table in stored.items()}, ids, arrays, report_of(tables), version


@pytest.mark.parametrize(("seed", "suffix"), [(0, "parquet"), (1, "csv")])
def test_any_changes_of_parts_give_what_one_reading_of_everything_gives(site, monkeypatch, seed, suffix):
    rng, tables = np.random.default_rng(seed), ("listings", "events", "impressions")
    for step in range(3):
        for table in tables:
            for number in rng.choice(4, 1 if step else 3, replace=False):
                name = f"{table}/{number}.{suffix}"
                is_removed = (site.data / name).exists() and len(files_in(site.data / table)) > 1 and rng.random() < 0.3
                rows = random_part(table, rng, date(2024, 2, 1 + number))
                site.write({name: None if is_removed else rows})
        with monkeypatch.context() as patch:
            patch.setattr(limits, "SEGMENT_ROWS", 30)
            found = everything(site.project(), site.read())
        with monkeypatch.context() as patch:
            patch.setattr(limits, "PIECE_BYTES", 10**9)
            whole = site.project(f"whole-{step}")
            assert found == everything(whole, read_tables(whole))


def test_only_new_and_changed_files_are_read_and_a_removed_user_is_in_no_file(site):
    def day(number, user):
        return f"user_id,listing_id,timestamp\n{user},a,2024-03-0{number}\n"

    def snapshot(number):
        return f"listing_id,snapshot_date\na,2024-03-0{number}\n"

    calendar = "listing_id,date,available\na,2024-04-01,true\n"
    files = {"listings/1.csv": snapshot(1), "events/1.csv": day(1, "ann"), "events/2.csv": day(2, "bo")}
    first = site.read(files | {"calendar.csv": calendar})
    second = site.read({"events/3.csv": day(3, "cy"), "listings/3.csv": snapshot(3), "events/1.csv": day(1, "di")})
    assert sorted(site.loaded) == ["events/1.csv", "events/3.csv", "listings/3.csv"]
    assert read_log(second.path, "events")["user_id"].to_pylist() == ["bo", "cy", "di"]
    assert (first.path / "calendar.parquet").samefile(second.path / "calendar.parquet")
    assert second.result.summary["snapshots"] == {"2024-03-01": "listings-1.parquet", "2024-03-03": "listings.parquet"}
    stored = [
        str(pd.read_parquet(f).values) if f.suffix == ".parquet" else f.read_text() for f in files_in(second.path)
    ]
    assert not [text for text in stored if "ann" in text] and [text for text in stored if "'bo'" in text]

    (second.path / "calendar.parquet").write_bytes(b"damaged in both inputs")
    site.read({"events/3.csv": None})
    assert len(site.loaded) == 5
    site.read(session_idle_minutes=5)
    assert len(site.loaded) == 5


def test_a_file_is_read_again_when_another_shows_what_it_meant(site):
    def events(*rows):
        return "\n".join(["user_id,listing_id,timestamp", *rows])

    with pytest.raises(AltcgError, match="day-first or month-first"):
        site.read({"listings.csv": CATALOG, "events/1.csv": events("0,a,01/02/2024"), "events/0.csv": events()})
    log = read_log(site.read({"events/2.csv": events("1,a,13/02/2024")}).path, "events")
    assert log["timestamp"][0].as_py() == datetime(2024, 2, 1) and log["user_id"].to_pylist() == ["0", "1"]
    log = read_log(site.read({"events/2.csv": events("1,a,01/13/2024")}).path, "events")
    assert log["timestamp"][0].as_py() == datetime(2024, 1, 2)
    assert "with '0'" in site.read({"events/2.csv": events("u,a,01/13/2024")}).result.notices[0]
    with pytest.raises(AltcgError, match="both day-first"):
        site.read({"events/3.csv": events("u,a,13/01/2024")})


def test_the_files_of_one_snapshot_are_checked_together(site):
    header = "listing_id,price,snapshot_date\n"
    site.read({"listings/1.csv": header + "a,1.50,2024-03-01"})
    tables = site.read({"listings/2.csv": header + "a,1.50,2024-03-01\nb,1.250,2024-03-01"})
    assert stored_tables(tables.path)["listings"]["price"].to_pylist() == [1.5, 1.25]
    with pytest.raises(AltcgError, match="conflicting duplicate"):
        site.read({"listings/3.csv": header + "a,2,2024-03-01"})
    with pytest.raises(AltcgError, match="Date every row"):
        site.read({"listings/3.csv": header + "c,2,"})


def test_many_small_pieces_are_joined(site, monkeypatch):
    days = {f"events/{n}.csv": f"user_id,listing_id,timestamp\nu,a,2024-03-0{n}" for n in (1, 2, 3)}
    site.read({"listings.csv": CATALOG} | dict(list(days.items())[:2]))
    monkeypatch.setattr(limits, "PIECE_BYTES", 10**6)
    monkeypatch.setattr(pieces, "_MOST_SMALL_PIECES", 1)
    assert len(list(site.read(days).path.glob("events/*.rows.parquet"))) == 1
