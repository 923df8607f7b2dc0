"""Seeded, random sequences of all that an operator does, against a model of what may change the live lists."""

import random
from datetime import date, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from altcg_dagster.cli import main
from tests.site import LIVE, pairs

STEPS, K = 22, 10


class Operator:
    """Each step returns whether the live lists are now new ones that passed the gate, or were forced."""

    def __init__(self, site, rng):
        self.site, self.rng, self.day = site, rng, date.fromisoformat(LIVE)
        self.popular = site.exported("--k", K).candidate_id.value_counts().index[:8].tolist()
        self.radius, self.blocked, self.delisted, self.is_sound = 40, [], [], True
        self.history = [self.unfiltered()]

    def attempt(self, *arguments):
        options = ["--home", str(self.site.home), "--config", str(self.site.config)]
        return CliRunner().invoke(main, [*map(str, arguments), *options], catch_exceptions=False).exit_code == 0

    def unfiltered(self):
        """The live lists as they were built, before blocks and delistings."""
        live = self.site.live()
        return live.lists, live.publication

    def write(self, events=None):
        listings = self.site.listings
        self.site.write(str(self.day), events, listings[~listings.listing_id.isin(self.delisted)])
        self.is_sound = events is None

    def next_day(self):
        self.day = min(self.day + timedelta(1), date(2025, 10, 1))
        self.write()

    def bad_export(self):
        events, kind = self.site.events, self.rng.choice(["thin", "scrambled", "cut"])
        scrambled = events.assign(listing_id=np.random.default_rng(0).permutation(events.listing_id))
        self.write(events[::20] if kind == "thin" else scrambled)
        if kind == "cut":
            self.site.write(str(self.day), listings=self.site.listings[:200])

    def edit(self):
        self.radius = self.rng.choice([40, 30, 20, 0.1])
        self._write_config()

    def block(self):
        self.blocked = self.rng.sample(self.popular, self.rng.randrange(3))
        self._write_config()

    def delist(self):
        self.delisted = self.rng.sample(self.popular, self.rng.randrange(3))
        self.write()

    def run(self):
        return self.attempt("run")

    def refresh(self):
        return self.attempt("refresh")

    def force(self):
        return self.is_sound and self.attempt("refresh", "--force") and "forced"

    def experiment(self):
        narrow, other = ["--set", "rules.radius_km=0.11"], ["--set", "ibknn.amenity_boost=0.9"]
        tried = self.site.settings().get("ibknn")
        self.attempt(
            *self.rng.choice(
                [
                    ["refresh", *narrow, "--force"],
                    ["run", "--cutoff", "2025-09-01", *other],
                    ["refresh", *(narrow if tried else other)],
                ]
            )
        )

    def publish(self):
        return self.attempt("publish")

    def rollback(self):
        if self.attempt("rollback"):
            assert self.unfiltered() in self.history[:-1]
            self.history.append(self.unfiltered())

    def prune(self):
        assert self.attempt("prune")

    def _write_config(self):
        self.site.edit(f"rules = {{ radius_km = {self.radius}, blocked = {self.blocked} }}")


MOVES = {"refresh": 4, "next_day": 3, "rollback": 2, "experiment": 2, "publish": 2, "edit": 2, "block": 2}
MOVES |= dict.fromkeys(["run", "force", "bad_export", "delist", "prune"], 1)


@pytest.mark.parametrize("seed", range(2))
def test_what_is_served_is_what_is_exported_and_changes_only_on_purpose(site, seed):
    rng, served = random.Random(seed), site.serve()
    operator, coverage = Operator(site, rng), site.live().facts["coverage"]
    lists, moves = (
        pairs(served.lists(K)),
        [*MOVES, *rng.choices(list(MOVES), list(MOVES.values()), k=STEPS - len(MOVES))],
    )
    rng.shuffle(moves)
    for step, move in enumerate(moves):
        before, was = lists, operator.history[-1]
        if published := getattr(operator, move)():
            operator.history.append(operator.unfiltered())
        story, lists, live = moves[: step + 1], pairs(served.lists(K)), site.live()

        assert lists == pairs(site.exported("--k", K)), story
        assert operator.unfiltered() == operator.history[-1], story
        assert not {candidate for _, candidate, _ in lists} & {
            *operator.blocked,
            *operator.delisted * operator.is_sound,
        }, story
        if operator.unfiltered() == was and move not in ("block", "delist", "next_day", "bad_export", "publish"):
            assert lists == before, story
        if published is True and operator.unfiltered() != was:
            assert operator.is_sound and live.facts["coverage"] >= 0.8 * coverage, story
        coverage = live.facts["coverage"]
