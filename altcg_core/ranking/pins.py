"""Pinned pairs: the alternatives that a team puts first in a listing's list, whatever the rules and the ranker say."""

from dataclasses import replace

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.data.overrides import PINNED, overridden
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.hard import Rules

PIN = "pin"
"""The source that a pinned pair is credited to."""


def pins_of(catalog: Catalog, rules: Rules) -> Candidates | None:
    """Each listing's pins in order, without listings that are blocked or inactive. None if the catalog has none."""
    shown = Rules(require_active=rules.require_active, blocked=rules.blocked, min_open_days=0)
    pins = overridden(catalog, PINNED)
    return pins and pins.where(pins.at(shown.filter_for(catalog).eligible))


def with_pins(lists: Candidates, pins: Candidates, tag: int) -> Candidates:
    """The lists after these pins of the same references, which get `tag` and score just above the rest."""
    if not len(pins.rows):
        return lists
    rest = lists.where(lists.locate_in(pins) < 0)
    scores = pins.each(lists.reduce(np.maximum, lists.scores) + pins.lengths) - pins.positions
    return replace(pins.with_scores(scores), tags=np.full_like(pins.tags, tag)).followed_by(rest)


def without_pins(lists: Candidates, pins: Candidates | None) -> Candidates:
    """The part of finished lists that the rules hold for. `pins` has a list for every listing."""
    return lists.where(lists.locate_in(pins.take(lists.references)) < 0) if pins else lists
