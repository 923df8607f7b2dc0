"""Each listing's strongest co-visits and closest look-alikes: the pruned graph that longer walks follow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from altcg_core.components import FoldContext, Step
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import merge
from altcg_core.rules.hard import Rules
from altcg_core.runtime.code import code_version
from altcg_core.runtime.memory import cache_last
from altcg_core.runtime.workers import LazyFunction
from altcg_core.sections import Section
from altcg_core.sources.lookalike import Lookalike
from altcg_core.sources.walk import covisits
from altcg_core.sources.walk.algebra import shares
from altcg_core.store.arrays import digest_of_arrays
from altcg_core.store.artifacts import BuildResult
from altcg_core.store.lists import ListMaker, StoredLists, write_lists


class WalkSettings(Section):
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
    """The steps that a walk can take: three matrices over the whole catalog, whose rows sum to 1 or are empty.

    The rows of `visited` sum to less where the events are reviews.
    """

    visited: Candidates
    alike: Candidates
    shown: Candidates


def _build(context: FoldContext, folder: Path) -> BuildResult:
    everyone, links = np.arange(len(context.view.catalog), dtype=np.int32), {}
    alike = _Alike(context)
    makers: dict[str, ListMaker] = {
        "visited": LazyFunction(_visited, context),
        "alike": alike,
        "shown": LazyFunction(_shown, context),
    }
    for name, make in makers.items():
        (folder / name).mkdir()
        links[name] = int(write_lists(folder / name, everyone, make, context.workers, name).lengths.sum())
    summary = {"rows": sum(links.values()), "reusable": alike.key, "kept_lookalikes": alike.kept is not None}
    return BuildResult(summary, preview=[{"kind": name, "links": count} for name, count in links.items()])


def _visited(context: FoldContext) -> ListMaker:
    view, settings = context.view, context.settings(WalkSettings)
    penalty, k = (view.audience + 1) ** np.float32(-settings.popularity_penalty), settings.neighbours
    ways = [way(view, settings.halvings) for way in (covisits.by_session, covisits.by_user)]

    weight = view.event_weight

    def visited(rows: np.ndarray) -> Candidates:
        steps = shares(merge([shares(way.top(rows, 2 * k, penalty)) for way in ways], add=True)[0].top(k))
        return _rounded(steps.with_scores(steps.scores * weight))

    return visited


class _Alike:
    """Each listing's look-alikes. Events play no part for a listing that has coordinates.

    So those are kept from any other fold, or day, at which all that they depend on in the catalog was the same.
    """

    def __init__(self, context: FoldContext) -> None:
        # A listing need not be bookable to lend.
        self._rule_filter = Rules(require_active=False, min_open_days=0).filter_for(context.view.catalog)
        self._lookalike, self._k = Lookalike(context), context.settings(WalkSettings).lookalikes
        self._located = context.view.catalog.located
        self.key = digest_of_arrays([code_version(_Alike), self._k, self._rule_filter, self._lookalike.compared])
        earlier = context.earlier(self.key) if self._located.any() else None
        self.kept = StoredLists(earlier / "alike") if earlier else None

    def __call__(self, rows: np.ndarray) -> Candidates:
        known = self._located[rows] & (self.kept is not None)  # Those with coordinates are the first rows.
        parts = [self.kept.read(rows[known])] if self.kept and known.any() else []
        if not known.all():
            parts.append(_rounded(shares(self._lookalike.retrieve(rows[~known], self._rule_filter, self._k))))
        return Candidates.join(parts)


def _shown(context: FoldContext) -> ListMaker:
    settings = context.settings(WalkSettings)
    shown = covisits.shown_together(context.view, settings.halvings)
    penalty = (shown.mass + 1e-6) ** np.float32(-0.5)
    return lambda rows: _rounded(shares(shown.top(rows, settings.lookalikes, penalty)))


def _rounded(steps: Candidates) -> Candidates:
    """Weights to 8 significant bits, which is within 0.4%. The rest would be noise, and half of the stored bytes."""
    return steps.with_scores(((steps.scores.view(np.uint32) + 0x8000) & np.uint32(0xFFFF0000)).view(np.float32))


NEIGHBOURS = Step(
    "neighbours", "Each listing's strongest co-visits and closest look-alikes.", _build, (WalkSettings,), tool="numba"
)


@cache_last
def load_neighbours(folder: Path) -> Neighbours:
    """The graph that the step `neighbours` stored in this folder."""
    stored = (StoredLists(folder / name) for name in ("visited", "alike", "shown"))
    return Neighbours(*(lists.read(lists.references) for lists in stored))
