"""Simulated travellers use the service over HTTP for two weeks of daily refreshes, in an A/B test.

Both arms show the same system. The planted difference is that travellers of one arm click more often, by a known
factor. The control's travellers are then split afresh under many test names, to count false alarms. Only the
service's clock is not the real one.
"""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import uvicorn

from altcg_core.ab_tests.design import AbTest
from altcg_core.ab_tests.outcomes import outcomes_of
from altcg_core.ab_tests.readout import read_out
from altcg_core.data.reading.database import connect
from altcg_core.data.served_log import ServedLog
from altcg_core.evaluation.intervals import BETTER, WORSE
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.readouts import input_for_readouts
from altcg_core.runtime.processes import LOOPBACK
from altcg_core.serving.app import create_app
from altcg_core.serving.server import listen
from altcg_core.serving.service import Service
from altcg_core.serving.worker import Worker
from altcg_dagster import runs
from benchmarks.marketplace import simulated_folder

START, TEST = datetime(2025, 10, 1), "planted"
CONFIG = """
serving = {{ log_seconds = 0.1, ab_tests.planted = {{ min_lift = {lift}, arms = {{ {arms} }} }} }}
"""
_RETURNING, _GOES_ON, _BOOKS = 0.3, 0.65, 0.08


def run(listings: int = 2_000, days: int = 14, travellers: int = 300, percent: int = 15, aa_tests: int = 200) -> dict:
    """`travellers` come each day, and the planted arm clicks `percent` more often."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(simulated_folder(listings, 100 * listings), Path(folder, "data"))
        return live_through(Path(folder), "best", days, travellers, percent / 100, aa_tests)


def live_through(folder: Path, system: str, days: int, travellers: int, lift: float, aa_tests: int) -> dict:
    """`folder` has a simulated marketplace in `data`, and gets the home."""
    arms = ", ".join(f'{arm} = {{ system = "{system}", share = 0.5 }}' for arm in ("control", "planted"))
    (folder / "altcg.toml").write_text(CONFIG.format(lift=lift, arms=arms))
    invocation = Invocation.of(folder / "home", folder / "altcg.toml")
    runs.refresh(invocation.changed({"data": str(folder / "data")}).plan([system]), lambda _notice: None)
    site, daily, looks = Site(Service(invocation), lift), [], []
    with site.open():
        for day in range(days):
            events = site.browse(START + timedelta(day), travellers)
            schema = pq.read_schema(next((folder / "data" / "events").iterdir()))
            pq.write_table(pa.Table.from_pylist(events, schema), folder / "data" / "events" / f"day-{day}.parquet")
            site.wait_for_log()
            runs.refresh(invocation.plan(), lambda _notice: None)
            (readout,) = runs.read_out(invocation, follows_refresh=True)
            site.service.watcher.refresh()
            tables = input_for_readouts(invocation, is_fresh=True)
            with ServedLog(invocation.home).reading() as files, connect(folder, 1, 1) as db:
                outcomes = outcomes_of(db, TEST, readout.test, files, tables.path, readout.until)
            looks.append((readout.until, outcomes.query("arm == 'control'")))
            daily.append(f"{readout.state}: {readout.headline} Days left: {readout.days_left}.")
    return {
        "planted_lift": lift,
        "lists_served": site.lists,
        "publications_served": len(site.publications),
        "impressions_read": tables.result.summary["impressions"],
        "daily": daily,
        "readout": readout.model_dump(mode="json", exclude={"test"}),
        "false_alarms": false_alarms(readout.test, looks, aa_tests),
    }


def false_alarms(test: AbTest, looks: list[tuple[datetime, pd.DataFrame]], count: int) -> dict:
    """The share of A/A tests that show a difference at the last look, or that end on one when looked at each day."""
    alarms = []
    for name in (f"aa-{seed}" for seed in range(count)):
        arms = {traveller: test.arm_of(name, traveller) for traveller in looks[-1][1].traveller}
        readouts = [read_out(name, test, own.assign(arm=own.traveller.map(arms)), until) for until, own in looks]
        final = next((readout for readout in readouts if readout.state == "decided"), readouts[-1])
        rates = readouts[-1].rates[1], readouts[-1].rates[3], final.rates[1]
        alarms.append([*(rate.verdict in (BETTER, WORSE) for rate in rates), readouts[-1].state == "invalid"])
    names = ("click_rate", "booking_rate", "click_rate_with_a_look_each_day", "split")
    return {"tests": count, **dict(zip(names, np.mean(alarms, axis=0).tolist(), strict=True))}


class Site:
    """A site that calls the service for each listing page, and its travellers."""

    def __init__(self, service: Service, lift: float) -> None:
        self.service, self._lift, self._rng, self._now = service, lift, np.random.default_rng(0), START
        self._keenness: list[float] = []
        self.lists, self.publications = 0, set[str]()

    @contextmanager
    def open(self) -> Iterator[None]:
        worker = Worker(self.service, clock=lambda: self._now.replace(tzinfo=UTC).timestamp())
        server = uvicorn.Server(uvicorn.Config(create_app(worker), log_level="error", timeout_keep_alive=3_600))
        with listen(LOOPBACK, 0) as listener, closing(HTTPConnection(*listener.getsockname())) as self._connection:
            (thread := Thread(target=server.run, args=[[listener]])).start()
            try:
                yield
            finally:
                server.should_exit = True
                thread.join()

    def browse(self, day: datetime, visits: int) -> list[dict]:
        """A day's events. Travellers differ widely in how readily they click, and some come back."""
        live, rng, events = self.service.watcher.of(None), self._rng, []
        homes = live.publication.ids.ids_of(np.flatnonzero(live.availability.active).tolist())
        for visit, minute in enumerate(np.sort(rng.uniform(0, 22 * 60, visits))):
            if is_new := not self._keenness or rng.random() > _RETURNING:
                self._keenness.append(0.5 * rng.beta(2, 2))
            user = len(self._keenness) - 1 if is_new else int(rng.integers(len(self._keenness)))
            self._now, who = day + timedelta(minutes=minute), {"user_id": f"t{user}", "session_id": f"{day:%j}-{visit}"}
            for listing, kind in self._visit(who, self._keenness[user], homes):
                events.append(who | {"listing_id": listing, "event_type": kind, "timestamp": self._now})
        return events

    def wait_for_log(self) -> None:
        for _ in range(1_200):
            with ServedLog(self.service.watcher.home).reading() as files:
                if files and len(pq.read_table(files, columns=["list_id"])["list_id"].unique()) == self.lists:
                    return
            time.sleep(0.1)
        raise TimeoutError("The served log lacks some lists.")

    def _visit(self, who: dict, keenness: float, homes: list[str]) -> Iterator[tuple[str, str]]:
        """A traveller who does not click opens some other home instead, so the number of lists does not depend on
        clicks, and the click rate's true lift is the planted one."""
        rng, viewed, shown, home = self._rng, [], set[str](), None
        for _ in range(min(rng.geometric(1 - _GOES_ON), 12)):
            if not home:
                home = next(homes[row] for row in rng.permutation(len(homes)) if homes[row] not in shown)
                yield home, "view"
            listed, arm = self._ask(home, who | {"viewed": ",".join(viewed)})
            viewed, shown, home = [*viewed, home], shown | set(listed), None
            self._now += timedelta(seconds=int(rng.integers(10, 120)))
            if listed and rng.random() < keenness * (1 + self._lift * (arm == "planted")):
                home = listed[min(rng.geometric(0.3), len(listed)) - 1]
                yield home, "click"
                if rng.random() < _BOOKS:
                    yield home, "booking"

    def _ask(self, home: str, parameters: dict) -> tuple[list[str], str]:
        self._connection.request("GET", f"/listings/{home}/alternatives?{urlencode(parameters)}")
        reply = json.load(self._connection.getresponse())
        self.lists += 1
        self.publications.add(reply["publication"])
        return [own["listing_id"] for own in reply["alternatives"]], reply["arm"]
