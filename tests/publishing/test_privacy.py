"""A planted traveller is looked for in every byte and every decoded value that altcg writes."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from altcg_core.reranking.keys import key_of
from tests.builders import altcg, exported, write_data
from tests.serving_world import CUTOFF, MOMENT, NAME, USER, client_of, copy_of, ids_of, live_of, reranked_home

TRACES = {
    "id": USER.encode(),
    "name": NAME.encode(),
    "hashed id": np.int64(key_of(USER.encode())).tobytes(),
    "event": np.int64(MOMENT.value // 1_000).tobytes(),
}

WATCHED_RUN = """
import json, sys
sockets = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "socket.gethostbyname"):
        sockets.append(f"{event} {arguments}")
        raise OSError("refused by the test")
sys.addaudithook(refuse)
from altcg_dagster.cli import main
import atexit
atexit.register(lambda: print(json.dumps([sockets, open("/proc/self/net/snmp").read().splitlines()[:2]])))
main(sys.argv[1:])
"""


def contents(file):
    yield file.read_bytes()
    if file.suffix == ".parquet":
        for column in pq.ParquetFile(file).read().columns:
            is_number = pa.types.is_int64(column.type) or pa.types.is_timestamp(column.type)
            yield column.drop_null().to_numpy().tobytes() if is_number else str(column.to_pylist()).encode()
    if file.suffix in (".db", ".sqlite"):
        with closing(sqlite3.connect(file)) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                rows = db.execute(f'SELECT * FROM "{table}"').fetchall()
                yield str(rows).encode()
                for blob in (value for row in rows for value in row if isinstance(value, bytes)):
                    with suppress(zlib.error):
                        yield zlib.decompress(blob)


def traces(home):
    """For each trace, the kinds of artifact, or else the files, that hold it."""
    found = {}
    for file in [file for file in home.rglob("*") if file.is_file() and not file.name.endswith(("-wal", "-shm"))]:
        parts, held = file.relative_to(home).parts, b"".join(contents(file))
        for trace in (trace for trace, value in TRACES.items() if value in held):
            found.setdefault(trace, set()).add(parts[1].rpartition("-")[0] if parts[0] == "artifacts" else str(file))
    return found


def test_a_traveller_reaches_no_output_and_leaves_the_store_with_the_input(tmp_path, tmp_path_factory):
    copy_of(reranked_home(tmp_path_factory.getbasetemp()), tmp_path)
    data, home = tmp_path / "data", tmp_path / "home"
    before, previous = exported(home, "--system", "ibknn", "--cutoff", CUTOFF), live_of(home, "ibknn").publication
    listing = before.reference_id[0]
    commands = (
        ["check", data],
        ["export", home / "a.csv"],
        ["report", home / "a.html"],
        ["similar", listing, "--explain"],
    )
    said = [altcg(*command, home=home).output for command in commands]
    client = client_of(home)[0]
    for query in ("explain=true", "k=0"):
        said.append(client.get(f"/listings/{listing}/alternatives?user_id={USER}&{query}").text)
    (home / "said.txt").write_text("".join([*said, client.get("/metrics").text]))
    assert traces(home) == {"id": {"input"}, "hashed id": {"publication"}, "event": {"input", "events", "publication"}}

    for file in data.glob("*/traveller.parquet"):
        file.unlink()
    altcg("run", data, "--system", "ibknn", "--cutoff", "2025-09-02", "--config", tmp_path / "altcg.toml", home=home)
    assert "The live lists of ranked still hold" in altcg("prune", home=home).stderr
    assert "id" not in traces(home)
    altcg("prune", "--erase-live", home=home)
    assert traces(home) == {}

    altcg("similar", listing, "--explain", "--system", "ibknn", home=home)
    assert "altcg prune" in altcg("similar", listing, "--explain", "--cutoff", CUTOFF, home=home, ok=False).stderr
    assert_frame_equal(exported(home, "--system", "ibknn", "--cutoff", CUTOFF), before)
    altcg("rollback", "--system", "ibknn", home=home)
    client, route = client_of(home)[0], f"/listings/{listing}/alternatives"
    assert client.get(route).json()["publication"] == live_of(home, "ranked").publication
    assert client.get(f"{route}?system=ibknn&user_id={USER}").json()["publication"] == previous
    stored = exported(home, "--system", "ibknn").query("reference_id == @listing").candidate_id[:10].tolist()
    assert ids_of(client.get(f"{route}?system=ibknn&explain=true")) == stored


def test_some_events_of_a_traveller_who_stays_leave_the_previous_publication(tmp_path, tmp_path_factory):
    home = copy_of(reranked_home(tmp_path_factory.getbasetemp()), tmp_path)
    for file in tmp_path.glob("data/*/traveller.parquet"):
        rows = pq.read_table(file).to_pandas()
        rows.assign(timestamp=rows.timestamp + pd.Timedelta(days=1)).to_parquet(file, schema=pq.read_schema(file))
    assert "publication" in traces(home)["event"]
    altcg("retire", "ranked", home=home)
    altcg("run", "--cutoff", CUTOFF, home=home)
    altcg("prune", home=home)
    assert "event" not in traces(home)


def test_weights_with_a_vector_for_each_user_stay_out_of_mlflow(marketplace, tmp_path):
    steps = [part for name in ("lightgcn", "hotel2vec") for part in ("--system", name, "--set", f"{name}.max_steps=2")]
    altcg("run", marketplace, "--cutoff", CUTOFF, *steps, home=tmp_path)
    assert {file.parent.name for file in (tmp_path / "mlflow-artifacts").rglob("*.safetensors")} == {"hotel2vec_model"}


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's network counters")
def test_a_default_run_opens_no_connection(tmp_path):
    listings = {"listing_id": list("abc"), "title": ["Loft", "Hut", "Barn"], "city": "Oslo"}
    events = {"user_id": "u", "listing_id": list("abcabc"), "timestamp": pd.date_range("2025-01-01", periods=6)}
    data = write_data(tmp_path / "data", listings=listings, events=events)
    # A namespace with no network also counts what native code tries.
    isolated = ["unshare", "-rn"] if subprocess.run("unshare -rn true", shell=True).returncode == 0 else []
    # Without the variables that would silence a library for a test, but not for a user.
    environment = {
        n: v for n, v in os.environ.items() if not re.match("PYTEST|CI$|GITHUB|MLFLOW|DAGSTER|HF_|DO_NOT", n)
    }
    command = [*isolated, sys.executable, "-c", WATCHED_RUN, "run", data, "--home", tmp_path / "home"]
    sockets, (names, counts) = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
    assert sockets == [] and live_of(tmp_path / "home", "best")
    assert not isolated or dict(zip(names.split(), counts.split(), strict=True))["OutNoRoutes"] == "0"
