"""Features from behaviour. Each is a share, a ratio or a small count, so that folds of unequal size look alike."""

from dataclasses import replace

import numpy as np

from altcg_core.components import Work
from altcg_core.data.schema import EventType
from altcg_core.geo import CURVE_BITS, curve_positions
from altcg_core.ranking.features.base import Batch, Columns, Family, known
from altcg_core.sources.lookalike import Likeness
from altcg_core.sources.walk import covisits
from altcg_core.sources.walk.algebra import *
from altcg_core.sources.walk.neighbours import NEIGHBOURS, load_neighbours


def relative(values: np.ndarray) -> np.ndarray:
    return (values / (values.mean() or np.nan)).astype(np.float32)


class CoVisit(Family):
    name = "covisits"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        view = work.view
        self._counts = {"users": covisits.counted(view.users), "sessions": covisits.counted(view.sessions)}
        self._walks = {
            "session": covisits.by_session(view, 1),
            "recent_session": covisits.by_session(view, 8),
            "user": covisits.by_user(view, 1),
            "recent_user": covisits.by_user(view, 8),
        }
        if len(view.impressions.rows):
            self._walks["shown"] = covisits.shown_together(view, 1)
        self._inverse = {n: 1 / (w.mass + np.float32(0.2 * w.mass.mean() + 1e-9)) for n, w in self._walks.items()}

    def columns(self, batch: Batch) -> Columns:
        pairs, audience = batch.pairs, self.view.audience
        columns = {f"shared_{name}": counts.at(pairs) for name, counts in self._counts.items()}
        shared = columns["shared_users"]
        columns["jaccard"] = shared / np.maximum(
            pairs.each(audience[pairs.references]) + audience.take(pairs.rows) - shared, 1
        )
        for name, walk in self._walks.items():
            values, inverse = walk.at(pairs), self._inverse[name]
            columns[f"{name}_forward"] = values * pairs.each(inverse[pairs.references])
            columns[f"{name}_backward"] = values * inverse.take(pairs.rows)
        return columns


class Activity(Family):
    name = "activity"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        view, n = work.view, len(work.view.catalog)
        graph = view.sessions
        sizes = graph.members.degrees()[graph.groups]
        v = {}
        for h in (0, 3, 12):
            w = graph.per_edge(np.maximum, covisits.recency(view, view.days_ago, h), 0)
            v[f"visits_{h}"] = relative(np.bincount(graph.rows, w, n))
            v[f"company_{h}"] = relative(np.bincount(graph.rows, w * np.sqrt(sizes - 1), n))
        v["audience"] = relative(view.audience)
        v["trend"] = (v["visits_3"] + 0.3) / (v["visits_0"] + 0.3)
        v["returns"] = (np.bincount(graph.rows, minlength=n) + 1) / (view.audience + 1)
        last, first = np.full(n, np.inf, np.float32), np.full(n, -np.inf, np.float32)
        np.minimum.at(last, view.events.rows, view.days_ago)
        np.maximum.at(first, view.events.rows, view.days_ago)
        v["idle"] = np.minimum(last / (view.window.train_days or 1), 2)
        v["first"] = np.maximum(first / (view.window.train_days or 1), -1)
        v["bookings"] = relative(view.count(view.events.types == EventType.BOOKING))
        v["amenities"] = view.catalog.amenities.sizes
        for h in (1, 8):
            v[f"exposure_{h}"] = relative(np.bincount(view.impressions.rows, covisits.exposure(view, h), n))
        v["click_rate"] = (v["visits_0"] + 0.2) / (v["exposure_1"] + 0.2)
        self._values = known({k: x.astype(np.float32) for k, x in v.items()})

    def columns(self, batch: Batch) -> Columns:
        pairs = batch.pairs
        c = {f"candidate_{name}": values.take(pairs.rows) for name, values in self._values.items()}
        c |= {
            f"reference_{name}": pairs.each(self._values[name][pairs.references])
            for name in ("visits_0", "company_3", "returns", "idle")
            if name in self._values
        }
        return c


class Walks(Family):
    name = "walks"
    needs = (NEIGHBOURS,)

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        g = self._graph = load_neighbours(work.folder(NEIGHBOURS))
        n = self._n = len(work.view.catalog)
        self._likeness = Likeness(work.view.catalog)
        one = column_sums(g.visited, n)
        two = column_sums(g.visited, n, one)
        self._mean = {
            "two_hops": two,
            "three_hops": column_sums(g.visited, n, two),
            "borrowed": column_sums(g.visited, n, column_sums(g.alike, n)),
        }
        self._lent = g.alike.reduce(np.add, g.alike.scores * relative(work.view.audience)[g.alike.rows])

    def columns(self, batch: Batch) -> Columns:
        pairs, g, n = batch.pairs, self._graph, self._n
        visited, alike, shown = (m.take(pairs.references) for m in (g.visited, g.alike, g.shown))
        two, borrowed = multiply(visited, g.visited, n, n), multiply(alike, g.visited, n, n)
        c = {
            "likeness": self._likeness.of(pairs),
            "two_hops": value_at(two, n, pairs),
            "three_hops": product_at(two.head(100), g.visited, n, pairs),
            "borrowed": value_at(borrowed, n, pairs),
            "borrowed_two": product_at(borrowed.head(100), g.visited, n, pairs),
            "lent": overlap_at(visited, g.alike, n, pairs),
            "both_borrowed": overlap_at(borrowed, g.alike, n, pairs),
            "two_lent": overlap_at(two, g.alike, n, pairs),
            "common": overlap_at(visited, g.visited, n, pairs),
            "back_borrowed": overlap_at(alike, g.visited, n, pairs),
            "candidate_lent_audience": self._lent.take(pairs.rows),
        }
        if len(g.shown.rows):
            c["shown_borrowed"] = product_at(shown, g.visited, n, pairs)
            c["shown_twice"] = product_at(shown, g.shown, n, pairs)
            c["visited_shown"] = product_at(visited, g.shown, n, pairs)
        for name, mean in self._mean.items():
            c[f"{name}_lift"] = c[name] / (mean.take(pairs.rows) + np.float32(0.1))
        return c


class Affinity(Family):
    name = "affinity"
    needs = (NEIGHBOURS,)

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        catalog, n = work.view.catalog, len(work.view.catalog)
        g = self._graph = load_neighbours(work.folder(NEIGHBOURS))
        self._n = n
        groups = {level: catalog.place(level) for level in ("neighborhood", "city", "country")} | {
            "type": catalog.codes("property_type")
        }
        if catalog.located.any():
            cells = curve_positions(
                *(np.nan_to_num(catalog.table[name].to_numpy()) for name in ("latitude", "longitude"))
            ) >> 2 * (CURVE_BITS - 15)
            groups["cell"] = np.where(catalog.located, np.unique(cells, return_inverse=True)[1], -1).astype(np.int32)
        weight = np.sqrt(work.view.audience)
        flows = g.visited.with_scores(g.visited.scores * g.visited.each(weight))
        self._groups = {}
        for name, codes in groups.items():
            if codes.max() > 0:
                size = int(codes.max()) + 2
                codes = np.where(codes < 0, size - 1, codes).astype(np.int32)
                member = one_hot(codes)
                to_listing = multiply(transposed(member, size), flows, n, n)
                to_group = multiply(to_listing, member, size, 500)
                count = np.bincount(codes, minlength=size).astype(np.float32)
                demand = np.bincount(codes, work.view.audience + 0.5, size).astype(np.float32)
                self._groups[name] = (
                    codes,
                    size,
                    member,
                    shares(to_listing).head(1000),
                    shares(to_group),
                    count,
                    (work.view.audience + 0.5) / demand[codes],
                )

    def columns(self, batch: Batch) -> Columns:
        pairs, c = batch.pairs, {}
        visited = self._graph.visited.take(pairs.references)
        for name, (codes, size, member, to_listing, to_group, count, share) in self._groups.items():
            grouped, own = replace(pairs, rows=codes.take(pairs.rows)), codes[pairs.references]
            part = share.take(pairs.rows)
            to = product_at(visited, member, size, grouped)
            between = value_at(to_group.take(own), size, grouped)
            c[f"to_{name}"] = to / count.take(grouped.rows)
            c[f"{name}_to_{name}"] = between / count.take(grouped.rows)
            c[f"{name}_model"] = (to + between) * part
            c[f"from_{name}"] = value_at(to_listing.take(own), self._n, pairs)
        return c
