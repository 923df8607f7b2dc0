from dataclasses import replace

import numpy as np
import pytest
import torch

from altcg_core.sources.gnn import Gnn
from altcg_core.sources.gnn.aggregation import aggregate_on_cpu, aggregate_with_pyg
from altcg_core.sources.gnn.neighbourhoods import Messages, activity, sample_messages
from altcg_core.sources.learning.sampling import seeded_generator
from altcg_core.sources.learning.source import SIDES
from altcg_core.sources.learning.visits import END_TICK
from tests.builders import catalog_of, random_view, view_of
from tests.learned import CPU, built, model_of, ticks_of


@pytest.fixture(scope="module")
def view():
    return random_view(7, listings=150, events=2_000)


def messages_of(model, anchor):
    references = torch.arange(len(model.catalog))
    return sample_messages(model.samplers, references, anchor, model.period, model.settings, seeded_generator(CPU, 0))


@pytest.mark.parametrize("anchor", [END_TICK // 10, END_TICK // 2, END_TICK])
def test_no_sampled_neighbour_is_later_than_its_anchor(view, anchor, tmp_path):
    model, before = model_of(Gnn, view, tmp_path), view.events.take(ticks_of(view) < anchor)
    messages, visited = messages_of(model, anchor), np.zeros((150, view.events.users.max() + 1))
    visited[before.rows, before.users] = 1
    assert len(messages.rows) > 500
    assert messages.ticks.max() < anchor
    assert (visited @ visited.T)[messages.segments // 2, messages.rows].all()

    visits = np.unique(np.column_stack([before.rows, before.sessions, before.types]), axis=0)[:, 0]
    counted = activity(model.samplers, torch.arange(150), anchor, model.period)[:, 0].expm1()
    np.testing.assert_allclose(counted, np.bincount(visits, minlength=150), rtol=1e-5)


def test_the_label_being_predicted_is_absent_from_the_sampled_graph(tmp_path):
    others = [(user, name) for user in range(1, 30) for name in ("AC", "BD")[user % 2]]
    view = view_of(catalog_of("ABCD"), [*others, (99, "A"), (99, "B", "booking"), *[(100, "C")] * 3])
    model, predicted = model_of(Gnn, view, tmp_path, min_booking_labels=1), 0
    plan, _ = model.plan()
    for number in range(60):
        batch = plan.batches.batch(number, 0, END_TICK, plan.period)
        targets = set(
            zip(batch.references[batch.owners].tolist(), batch.candidates[batch.columns].tolist(), strict=True)
        )
        if (0, 1) in targets:
            messages, predicted = messages_of(model, batch.anchor), predicted + 1
            links = set(zip((messages.segments // 2).tolist(), messages.rows.tolist(), strict=True))
            assert (0, 2) in links
            assert not links & {(0, 1), (1, 0)}
            assert messages.ticks.max() < ticks_of(view)[view.events.rows == 0].max()
    assert predicted
    assert 1 in messages_of(model, END_TICK).rows[messages_of(model, END_TICK).segments == 0]


def test_neighbours_are_limited_as_set(view, tmp_path):
    model = model_of(Gnn, view, tmp_path, label_neighbours=5, interaction_neighbours=9)
    assert torch.bincount(messages_of(model, END_TICK).segments, minlength=300).view(-1, 2).amax(0).tolist() == [5, 9]


def test_the_fused_aggregation_equals_pyg_forward_and_backward():
    random = seeded_generator(CPU, 1)
    segments, rows, paths = (torch.randint(most, (150,), generator=random).repeat(2) for most in (60, 20, 4))
    messages, results = Messages(segments, rows, paths, paths), []
    inputs = [torch.randn(size, 19, generator=random, requires_grad=True) for size in (20, 4)]
    wanted = torch.randn(64, 5, 19, generator=random)
    for aggregate in (aggregate_on_cpu, aggregate_with_pyg):
        combined = aggregate(*inputs, messages, 64)
        results.append([combined, *torch.autograd.grad(combined, inputs, wanted)])
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


def test_a_to_b_scores_differently_from_b_to_a(tmp_path):
    """Those who view a listing book the next one."""
    events = [event for user in range(600) for event in ((user, user % 20), (user, (user + 1) % 20, "booking"))]
    view = view_of(catalog_of(range(20)), events)
    context, results = built(
        Gnn, view, tmp_path, max_steps=80, learning_rate=0.01, co_view_weight=0, min_booking_labels=100
    )
    references, candidates = (np.load(context.folder(Gnn.steps.embeddings) / f"{side}.npy") for side in SIDES)
    rows, scores = view.catalog.rows_of([str(i) for i in range(20)]), references @ candidates.T
    scores -= scores.mean(1, keepdims=True)
    assert (scores[rows, np.roll(rows, -1)] > scores[np.roll(rows, -1), rows] + 0.3).all()
    assert not any("supervise" in notice for notice in results["gnn_model"].notices)


def test_few_bookings_and_a_short_log_are_reported(view, tmp_path):
    plan, notices = model_of(Gnn, view, tmp_path).plan()
    assert plan.period == pytest.approx(END_TICK / 5)
    assert "clicks and co-views supervise it" in notices[0]
    assert "predicts 6 days ahead, not 7" in notices[1]


@pytest.mark.parametrize("message_passing", [True, False])
def test_without_message_passing_a_reference_ignores_who_visited(view, message_passing, tmp_path):
    alone = np.arange(len(view.events), dtype=np.int32) // 2
    views = [replace(view, events=replace(view.events, users=users)) for users in (view.events.users, alone)]
    first, second = (model_of(Gnn, v, tmp_path, message_passing=message_passing) for v in views)
    second.samplers = second.samplers._replace(bookings=first.samplers.bookings)
    assert np.array_equal(list(first.embeddings()), list(second.embeddings())) != message_passing


@pytest.mark.parametrize(
    "given",
    [
        {"label_neighbours": 24, "dimensions": 32, "features": ["structure"]},
        {"aggregations": ["max"], "activation": "relu", "layer_norm": False, "second_hop": 0},
        {"label_neighbours": 0, "interaction_neighbours": 0, "logq_correction": False, "features": []},
        {"district": 40, "district_negatives": 0, "batch_size": 7, "max_ids": 0},
    ],
    ids=lambda given: next(iter(given)),
)
def test_ablations_train_and_change_the_embeddings(view, given, tmp_path):
    usual, changed = (built(Gnn, view, tmp_path / str(len(g)), max_steps=2, **g)[0] for g in ({}, given))
    assert Gnn.steps.queries(changed).shape == (150, given.get("dimensions", 128))
    assert not np.array_equal(Gnn.steps.queries(usual), Gnn.steps.queries(changed))
