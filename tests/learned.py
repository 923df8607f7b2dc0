"""Worlds and shortcuts for the tests of the learned sources."""

import numpy as np
import torch

from altcg_core.components import FoldContext, sections_behind, steps_behind
from altcg_core.rules.hard import Rules
from altcg_core.sources.learning.visits import END_TICK, VISIT_GRAPH
from tests.builders import catalog_of, everyone, view_of

CPU = torch.device("cpu")
KINDS = 8


def kinds_view(described):
    """Listing `i` is of kind `i % KINDS`, and a traveller looks at one kind. The last 16 listings have no events."""
    rng, ids = np.random.default_rng(0), np.arange(14 * KINDS)
    columns = {"property_type": [f"kind {i % KINDS}" for i in ids], "amenities": [[f"a{i % KINDS}"] for i in ids]}
    events = [(user, user % KINDS + KINDS * n) for user in range(400) for n in rng.choice(12, 3, replace=False)]
    return view_of(catalog_of(ids, **(columns if described else {})), events)


def built(kind, view, folder, steps=None, seed=0, threads=1, device="cpu", **given):
    """The context with the source's steps built, and each step's result. `given` are the source's own settings."""
    sections = {part: part(**(given if part.section == kind.name else {})) for part in sections_behind([kind])}
    folders = {step.name: folder / step.name for step in steps or steps_behind(kind.needs)}
    context, results = FoldContext(view, sections, folders, seed, threads, folder / "cache", device), {}
    for step in steps or steps_behind(kind.needs):
        context.folder(step).mkdir(parents=True, exist_ok=True)
        results[step.name] = step.build(context, context.folder(step))
    return context, results


def model_of(kind, view, folder, **given):
    return kind.steps.model_class().untrained(built(kind, view, folder, [VISIT_GRAPH], **given)[0])


def best_rows(kind, context, k):
    rule_filter = Rules().filter_for(context.view.catalog)
    return kind(context).retrieve(everyone(context.view), rule_filter, k).rows.reshape(-1, k)


def ticks_of(view):
    times = view.events.times
    return ((times - times.min()) * ((END_TICK - 1) / (np.ptp(times) + 1))).astype(np.int64)
