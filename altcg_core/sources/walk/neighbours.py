"""Each listing's strongest co-visits and closest look-alikes: the pruned graph that longer walks follow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import Field

from altcg_core.candidates import Candidates
from altcg_core.components import Step, Work
from altcg_core.fusion import merge
from altcg_core.options import Options
from altcg_core.rules import Rules
from altcg_core.sources.lookalike import Lookalike
from altcg_core.sources.walk import covisits
from altcg_core.sources.walk.algebra import shares
from altcg_core.store.artifacts import Result
from altcg_core.store.lists import StoredLists, write_lists


class WalkSettings(Options):
    """Random walks over co-visits and look-alikes."""

    section = "walk"

    neighbours: int = Field(100, ge=1, le=1_000)
    """How many co-visited listings a walk can step to from each listing."""
    lookalikes: int = Field(20, ge=1, le=500)
    """How many look-alikes a listing borrows behaviour from."""
    popularity_penalty: float = Field(0.3, ge=0, le=1)
    """RP3beta's beta: a step is divided by its target's audience to this power."""
    halvings: float = Field(2, ge=0, le=30)
    """How many times an event's weight halves over the training window."""


@dataclass(frozen=True)
class Neighbours:
    """Matrices over the whole catalog, whose rows sum to 1 or are empty."""

    visited: Candidates
    alike: Candidates
    shown: Candidates


def _build(work: Work, folder: Path) -> Result:
    view, settings = work.view, work.options(WalkSettings)
    everyone, k = np.arange(len(view.catalog), dtype=np.int32), settings.neighbours
    penalty = (view.audience + 1) ** np.float32(-settings.popularity_penalty)
    ways = covisits.by_session(view, settings.halvings), covisits.by_user(view, settings.halvings)
    shown, lookalike = covisits.shown_together(view, settings.halvings), Lookalike(work)
    gate = Rules(require_active=False, min_open_days=0).gate(view.catalog)  # A listing need not be bookable to lend.

    def store(name: str, make: Callable[[np.ndarray], Candidates]) -> int:
        (folder / name).mkdir()
        return int(
            write_lists(folder / name, everyone, lambda rows: shares(make(rows)), work.threads, name).lengths.sum()
        )

    links = {
        "visited": store(
            "visited", lambda rows: merge([shares(w.top(rows, 2 * k, penalty)) for w in ways], add=True)[0].top(k)
        ),
        "alike": store("alike", lambda rows: lookalike.retrieve(rows, gate, settings.lookalikes)),
        "shown": store(
            "shown", lambda rows: shown.top(rows, settings.lookalikes, (shown.mass + 1e-6) ** np.float32(-0.5))
        ),
    }
    return Result({"rows": sum(links.values())}, preview=[{"kind": name, "links": n} for name, n in links.items()])


NEIGHBOURS = Step(
    "neighbours", "Each listing's strongest co-visits and closest look-alikes.", _build, (WalkSettings,), tool="numba"
)


@lru_cache(maxsize=1)
def load_neighbours(folder: Path) -> Neighbours:
    stored = (StoredLists(folder / name) for name in ("visited", "alike", "shown"))
    return Neighbours(*(lists.read(lists.references) for lists in stored))
