"""How often the service's top 10 holds the next new listing of a session, on the public sets' test windows.

Each set is published with `altcg run --cutoff` and default settings. The test sessions are then replayed through
the service. Every order leaves out what the session has seen. `ratio` is the geometric mean of the re-ranker's hits
over the stored order's. The steps are found here with pandas, and not by the product.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from altcg_core.publishing.invocation import Invocation
from altcg_core.reranking.metrics import paired_summary
from altcg_core.runtime.processes import LOOPBACK
from altcg_core.serving.app import create_app
from altcg_core.serving.queries import MAX_IDS, Query
from altcg_core.serving.service import Service
from benchmarks import session_peers
from benchmarks.public_data import PublicSet, geometric_mean, public_sets

TOP, STORED, RERANKER = 10, "stored order", "re-ranker"
_TIMED = 200


class Step(NamedTuple):
    """A move to a listing that is new to its session. Listings are rows of the catalog file, oldest first."""

    user: str
    history: np.ndarray
    """The user's listings before the cutoff."""
    seen: np.ndarray
    stay: dict[str, str]
    """The party and the dates of the event before the step."""
    next: int


def run(validation: int = 0, steps: int = 3_000, network: int = 0, peers: int = 1) -> dict:
    """`validation=1` uses the earlier splits. `steps` is the most for each set. `network=1` adds it to the trees."""
    options = ['--set=reranker.models=["trees", "network"]'] * network
    sets = {}
    for data in public_sets(validation, large_too=True):
        with tempfile.TemporaryDirectory() as home:
            data.run(Path(home), ["best"], *options)
            sets[data.name] = measured(data, Path(home), steps, bool(peers))
    ratios = pd.DataFrame({name: own["times the stored order"] for name, own in sets.items()})
    means = ratios.agg(geometric_mean, axis=1).to_dict()
    return {"ratio": means[RERANKER], "lowest": ratios.loc[RERANKER].min(), "geometric mean": means, **sets}


def measured(data: PublicSet, home: Path, most: int, with_peers: bool) -> dict:
    """The figures of one set, whose lists are live in `home`."""
    every = list(steps_of(data))
    steps = [every[index] for index in np.random.default_rng(0).permutation(len(every))[:most]]
    service, ids = Service(Invocation.of(home)), data.listings.index.to_numpy()
    live, found = service.watcher.of(None), {}

    def asked(step: Step) -> dict[str, Any]:
        return {"viewed": tuple(ids[step.seen[-MAX_IDS:]]), "user_id": step.user, "k": TOP, **step.stay}

    def hits(reply_to: Callable[[Step], dict], among: np.ndarray | None = None, others: str = RERANKER) -> np.ndarray:
        """Outside the steps `among`, the answer is known to be that of the order `others`."""
        own = np.zeros(len(steps)) if among is None else found[others].copy()
        for index in range(len(steps)) if among is None else np.flatnonzero(among):
            own[index] = ids[steps[index].next] in [a["listing_id"] for a in reply_to(steps[index])["alternatives"]]
        return own

    def over_http(step: Step, **more: Any) -> dict:
        route = f"/listings/{ids[step.seen[-1]]}/alternatives"
        return client.get(route, params=asked(step) | more).raise_for_status().json()

    def directly(step: Step, **more: Any) -> dict:
        return service.alternatives(live, ids[step.seen[-1]], Query(**asked(step) | more))

    def without_history(step: Step, **more: Any) -> dict:
        return directly(step, exclude=tuple(ids[pd.unique(step.history[::-1])[:MAX_IDS]]), **more)

    with TestClient(create_app(service, None), base_url=f"http://{LOOPBACK}") as client:
        found |= {STORED: hits(partial(over_http, rerank=False)), RERANKER: hits(over_http)}
    known, dated = np.array([(len(step.history), len(step.stay)) for step in steps], bool).T
    blank = dict.fromkeys(("user_id", "guests", "check_in", "check_out"))
    found["without user or stay"] = hits(partial(directly, **blank), known | dated)
    found["without a reference"] = hits(lambda step: service.for_session(live, Query(**asked(step))))
    is_new = np.array([step.next not in step.history for step in steps])
    strict = {
        name: hits(partial(without_history, rerank=name != STORED), known & is_new, name) for name in (STORED, RERANKER)
    }

    start = time.thread_time()
    for step in steps[:_TIMED]:
        directly(step)
    milliseconds = 1_000 * (time.thread_time() - start) / len(steps[:_TIMED])

    found |= peer_hits(data, steps) if with_peers else {}
    users, stored = np.array([step.user for step in steps]), found[STORED].mean()
    paired = paired_summary("hits", found[RERANKER], found[STORED], users)
    ratios = {name: own.mean() / stored for name, own in found.items() if name != STORED}
    ratios["new to the user"] = strict[RERANKER][is_new].mean() / strict[STORED][is_new].mean()
    published = live.publication.artifact
    model = published.input("reranker") if "reranker" in published.inputs else None
    return {
        "steps": len(steps),
        "of": len(every),
        "next@10": {name: own.mean() for name, own in found.items()},
        "times the stored order": ratios,
        "interval": [1 + paired[bound] / stored for bound in ("gain_low", "gain_high")],
        "served": model.result.summary | {"seconds": model.seconds} if model else STORED,
        "request_ms": milliseconds,
    }


def steps_of(data: PublicSet) -> Iterator[Step]:
    history = {
        user: own.to_numpy() for user, own in data.train.sort_values("day", kind="stable").groupby("user_id").row
    }
    stated = [name for name in ("guests", "check_in", "check_out") if name in data.test]
    ordered = data.test.sort_values(["session_id", "day"], kind="stable")
    rows, users, stays = ordered.row.to_numpy(), ordered.user_id.to_numpy(), ordered[stated].fillna("").to_numpy()
    turns = ordered.groupby("session_id").cumcount().to_numpy()
    for at in np.flatnonzero((turns > 0) & ~ordered.duplicated(["session_id", "row"]).to_numpy()):
        stay = dict(zip(stated, stays[at - 1], strict=True))
        stay = stay if stay.get("check_in", "") < stay.get("check_out", "") else {}
        yield Step(users[at], history.get(users[at], rows[:0]), rows[at - turns[at] : at], stay, rows[at])


def peer_hits(data: PublicSet, steps: list[Step]) -> dict[str, np.ndarray]:
    """Each peer is filled up with popular listings nearby. V-SKNN gets the best of its variants on this very split."""
    references = np.unique([step.seen[-1] for step in steps])
    nearby = data.simple.lists(data.simple.fillers["nearby and popular"], references, session_peers.DEPTH)
    filler = dict.fromkeys(references, references[:0]) | dict(
        iter(nearby.sort_values("rank").groupby("reference").candidate)
    )

    def hits(lists: list[np.ndarray]) -> np.ndarray:
        filled = (pd.unique(np.append(own, filler[step.seen[-1]])) for own, step in zip(lists, steps, strict=True))
        tops = (own[~np.isin(own, step.seen)][:TOP] for own, step in zip(filled, steps, strict=True))
        return np.array([step.next in top for top, step in zip(tops, steps, strict=True)], float)

    sessions, size = [step.seen for step in steps], len(data.listings)
    variants = (
        hits(session_peers.vsknn(data.train, size, sessions, *own)) for own in product((100, 500), (False, True))
    )
    found = {"V-SKNN": max(variants, key=np.mean)}
    lists = session_peers.sasrec(data.train, [np.append(step.history, step.seen) for step in steps])
    return found | ({"SASRec": hits(lists)} if lists else {})
