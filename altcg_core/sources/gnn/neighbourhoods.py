"""What a listing's neighbours were at an anchor time. Nothing at or after that time is read.

reference <- label <- candidate listing
reference <- interaction <- user <- another of the user's interactions <- listing
"""

from typing import NamedTuple

import torch
from torch import Tensor

from altcg_core.data.schema import EventType
from altcg_core.sources.gnn.settings import GnnSettings
from altcg_core.sources.learning.sampling import RelationSamplers, SampledLinks, TimeBound, sum_by

EDGE_TYPES = 2
ACTIVITY_WIDTH = 6
_AGES, _SIZES = 4, 4
_BOOKING_LABEL, _CO_VIEW_LABEL = len(EventType), len(EventType) + 1
PATH_KINDS = (len(EventType) + 2) * _AGES * _SIZES
_CO_VIEWS_PER_VISIT = 8


class Messages(NamedTuple):
    """The sampled edges that lead to a batch of references, one value for each edge."""

    segments: Tensor
    """Twice the index of the reference, plus 0 for a label or 1 for an interaction. -1 for padding."""
    rows: Tensor
    """The listing at the far end."""
    paths: Tensor
    """The nodes in between, as one code: the kind of label or event, its age, and how busy the session or user was."""
    ticks: Tensor
    """The latest time on the path."""


def sample_messages(
    samplers: RelationSamplers,
    references: Tensor,
    anchor: TimeBound,
    period: int,
    settings: GnnSettings,
    random: torch.Generator,
) -> Messages:
    """Sample each reference's label and interaction neighbours from before the anchor.

    Booking labels fill up to half of the label neighbours, and co-views the rest. A row past the end gets none.
    """
    labels, hop = settings.label_neighbours, settings.second_hop
    bookings = samplers.bookings.draw(references, 0, anchor, labels // 2, 1, random)
    bookings = bookings.without_self_loops(references)
    room = labels - sum_by(bookings.owners, bookings.valid.long(), len(references))
    co_views = samplers.sessions.draw(references, 0, anchor, labels, _CO_VIEWS_PER_VISIT, random, limits=room)
    co_views = co_views.without_self_loops(references)
    visits = samplers.users.draw(references, 0, anchor, settings.interaction_neighbours, max(hop, 1), random)
    if hop:
        visits = visits.without_self_loops(references)
    else:  # The path stops at the user, so the message carries the reference's own state.
        visits = visits._replace(rows=references[visits.owners] * visits.valid)

    def messages(links: SampledLinks, edge_type: int, kinds: Tensor | int) -> Messages:
        ages = _bucket((anchor - links.ticks) * 2, _AGES, period)
        paths = (kinds * _AGES + ages) * _SIZES + _bucket(links.choices, _SIZES)
        return Messages((links.owners * EDGE_TYPES + edge_type).where(links.valid, -1), links.rows, paths, links.ticks)

    parts = (
        messages(bookings, 0, _BOOKING_LABEL),
        messages(co_views, 0, _CO_VIEW_LABEL),
        messages(visits, 1, visits.types),
    )
    return Messages(*(torch.cat(values) for values in zip(*parts, strict=True)))


def activity(samplers: RelationSamplers, rows: Tensor, anchor: TimeBound, period: int) -> Tensor:
    """Logarithms of each listing's visits before the anchor: all, those of three recent spans, and those in labels."""
    starts = (0, anchor - 4 * period, anchor - period, anchor - period // 4)
    counts = [samplers.users.count(rows, start, anchor) for start in starts]
    counts += [sampler.count(rows, 0, anchor) for sampler in (samplers.sessions, samplers.bookings)]
    return torch.stack(counts, 1).log1p()


def _bucket(values: Tensor, buckets: int, unit: int = 1) -> Tensor:
    """Logarithmic buckets: 0 below 1 unit, 1 below 4, 2 below 16, and so on."""
    return torch.bucketize(values, values.new_full((buckets - 1,), 4).cumprod(0) * unit // 4, right=True)
