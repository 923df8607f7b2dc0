"""What the learned sources share: the graph, the sampler, the features and the training loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from altcg_core.data.schema import EventType
from altcg_core.errors import AltcgError
from altcg_core.sources.gnn import Gnn
from altcg_core.sources.graph_controls import GraphSage, LightGcn
from altcg_core.sources.hotel2vec import Hotel2Vec
from altcg_core.sources.learning.features import FeatureEncoder
from altcg_core.sources.learning.sampling import NeighbourSampler, seeded_generator
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.training import Trainer
from altcg_core.sources.learning.visits import END_TICK, VISIT_GRAPH, VisitGraph
from tests.builders import KM, catalog_of, everyone, random_view, view_of
from tests.learned import CPU, KINDS, best_rows, built, kinds_view, model_of, ticks_of

each_source = pytest.mark.parametrize("kind", [Hotel2Vec, Gnn])


def drawn(relation, references, start=0, stop=END_TICK, window=None):
    references = torch.tensor(references).long()
    links = NeighbourSampler(relation, CPU).draw(references, start, stop, 10_000, 40, seeded_generator(CPU, 0), window)
    pairs = zip(references[links.owners].tolist(), links.rows.tolist(), strict=True)
    return {(a, b) for a, b in pairs if a != b}


@pytest.mark.parametrize(("start", "stop"), [(0, END_TICK), (0, END_TICK // 3), (END_TICK // 2, END_TICK // 4 * 3)])
@pytest.mark.parametrize("relation", ["users", "sessions"])
def test_ample_draws_are_exactly_the_pairs_of_their_span(relation, start, stop):
    view = random_view(3, listings=100, events=600)
    events, ticks = view.events, ticks_of(view)
    first = np.unique(np.column_stack([events.sessions, events.rows, events.types]), axis=0, return_index=True)[1]
    visits = [(getattr(events, relation)[i], events.rows[i]) for i in first if start <= ticks[i] < stop]
    expected = {(a, b) for group, a in visits for other, b in visits if group == other and a != b}
    assert len(expected) > 50
    assert drawn(getattr(VisitGraph.of(view), relation), everyone(view), start, stop) == expected


def test_a_window_limits_the_context():
    graph = VisitGraph.of(view_of(catalog_of("abcdefg"), [(1, name) for name in "abcdefg"]))
    assert drawn(graph.sessions, [3], window=2) == {(3, 1), (3, 2), (3, 4), (3, 5)}


def test_a_booking_label_is_a_look_and_the_same_users_next_booking_nearby():
    catalog = catalog_of("abcdz", latitude=[1, 1, 1, 1, 1 + 50 * KM], longitude=[1] * 5)
    events = [(1, "a"), (1, "z"), (1, "b"), (1, "b", "booking", 1), (1, "c", "click", 1), (2, "d"), (2, "a", "booking")]
    graph, ids = VisitGraph.of(view_of(catalog, events)), catalog.ids.to_pylist()
    assert {ids[a] + ids[b] for a, b in drawn(graph.bookings, range(5))} == {"ab", "da"}
    assert graph.bookings.members.types.tolist() == [EventType.VIEW, EventType.BOOKING] * 2


def test_a_stored_encoding_gives_a_listing_the_same_input_in_any_catalog():
    catalog = random_view(4).catalog
    encoding = FeatureEncoder.model_validate_json(FeatureEncoder.fit(catalog, LearningSettings()).model_dump_json())
    for whole, part in zip(encoding.apply(catalog), encoding.apply(type(catalog)(catalog.table[7:9])), strict=True):
        assert whole.any()
        np.testing.assert_array_equal(whole[7:9], part)


def test_attribute_groups_can_be_left_out():
    encoding = FeatureEncoder.fit(random_view(4).catalog, LearningSettings(features=["structure"]))
    assert (set(encoding.scales), set(encoding.categories)) == ({"sleeps", "price"}, {"property_type"})
    assert encoding.widths[1:] == (0, 0)


@each_source
def test_training_learns_what_only_behaviour_shows(kind, tmp_path):
    view = kinds_view(described=False)
    context, results = built(kind, view, tmp_path, max_steps=40)
    best, kinds = best_rows(kind, context, 5), np.array(view.catalog.ids.to_pylist(), int) % KINDS
    assert (kinds[best] == kinds[:, None])[view.audience > 0].mean() > 0.9
    result = results[kind.steps.model.name]
    assert result.summary["steps"] <= 40
    assert min(result.curves["loss"][-5:]) < result.curves["loss"][0] - 0.1
    assert result.curves["held_out_recall"][result.summary["best_epoch"] - 1] == result.summary["held_out_recall"]


@each_source
def test_listings_without_events_land_near_their_look_alikes(kind, tmp_path):
    view = kinds_view(described=True)
    context, _ = built(kind, view, tmp_path, max_steps=40)
    best, kinds = best_rows(kind, context, 5), np.array(view.catalog.ids.to_pylist(), int) % KINDS
    cold = np.flatnonzero(view.audience == 0)
    assert len(cold) == 2 * KINDS
    assert (kinds[best[cold]] == kinds[cold, None]).all()
    assert np.isin(cold, best_rows(kind, context, 20)).all()

    newcomers = type(view.catalog)(view.catalog.table.take(cold))
    vectors = kind.steps.embed_new(context.folder(kind.steps.model), newcomers)
    np.testing.assert_allclose(vectors, kind.steps.queries(context)[cold], atol=1e-5)


@each_source
def test_a_catalog_without_events_goes_by_attributes_and_says_so(kind, tmp_path):
    view = view_of(kinds_view(described=True).catalog)
    context, results = built(kind, view, tmp_path)
    kinds = np.array(view.catalog.ids.to_pylist(), int) % KINDS
    assert (kinds[best_rows(kind, context, 5)] == kinds[:, None]).all()
    assert "attributes alone" in results[kind.steps.model.name].notices[0]


@each_source
def test_the_seed_decides_the_embeddings_and_the_thread_count_does_not(kind, tmp_path):
    view, runs = random_view(5), [(0, 1), (0, 2), (1, 2)]
    contexts = [built(kind, view, tmp_path / f"{seed}{n}", seed=seed, threads=n, max_steps=4)[0] for seed, n in runs]
    first, again, other = (kind.steps.queries(context) for context in contexts)
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("stop_at", [3, 9])
def test_an_interrupted_run_resumes_and_ends_with_the_same_model(stop_at, tmp_path, monkeypatch):
    view, given = random_view(5, 100, 900), {"max_steps": 10, "patience": 8, "checkpoint_seconds": 0}
    whole, _ = built(Gnn, view, tmp_path / "whole", **given)
    step, taken = Trainer.step, []

    def interrupted(*arguments):
        taken.append(1)
        if len(taken) == stop_at + 1:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        built(Gnn, view, tmp_path, **given)
    resumed, results = built(Gnn, view, tmp_path, **given)
    assert (results["gnn_model"].summary["resumed_at_step"], len(taken)) == (stop_at, 11)
    np.testing.assert_array_equal(Gnn.steps.queries(resumed), Gnn.steps.queries(whole))
    assert not list(resumed.cache.rglob("*.safetensors"))


def test_training_stops_early_and_returns_to_the_best_epoch(tmp_path, monkeypatch):
    model, recalls, weights = model_of(Gnn, random_view(5, 100, 900), tmp_path, max_steps=8, closing_epochs=0), [], []

    def judged(_trainer):
        weights.append(model.network.paths.detach().clone())
        recalls.append([0.1, 0.3, 0.2, 0.2, 0.2, 0.9][len(recalls)])
        return recalls[-1]

    monkeypatch.setattr(Trainer, "_held_out_recall", judged)
    assert model.train(tmp_path, None).summary == {"steps": 5, "best_epoch": 2, "held_out_recall": 0.3}
    assert torch.equal(model.network.paths, weights[1])
    assert not torch.equal(weights[1], weights[4])


@pytest.mark.parametrize("kind", [Hotel2Vec, Gnn, GraphSage])
def test_a_stored_model_embeds_a_later_catalog_by_listing_id(kind, tmp_path):
    """A newcomer moves every row, and `5` leaves. Only learned vectors tell the listings apart."""
    events = [(user, user % 4 + 4 * n) for user in range(80) for n in range(1 + user % 3)]
    view = view_of(catalog_of(range(12)), events)
    context, _ = built(kind, view, tmp_path / "first", max_steps=10)
    ids = ["!new", *(str(i) for i in range(12) if i != 5)]
    later = view_of(catalog_of(ids), [(user, "!new" if name == 5 else name) for user, name in events])
    graph = built(kind, later, tmp_path / "later", [VISIT_GRAPH])[0].folders
    kind.steps.embeddings.build(replace(context, view=later, folders=context.folders | graph), tmp_path)
    before, after = (np.load(folder / "candidates.npy") for folder in (context.folder(kind.steps.embeddings), tmp_path))
    kept = [name for name in ids[1:] if int(name) % 4 != 1]  # The others shared visitors with `5`.
    np.testing.assert_allclose(after[later.catalog.rows_of(kept)], before[view.catalog.rows_of(kept)], atol=1e-5)
    assert not np.isclose(before, after[later.catalog.rows_of(["!new"])], atol=1e-4).all(axis=1).any()


def test_a_model_with_vectors_for_users_refuses_another_graph(tmp_path):
    context, _ = built(LightGcn, random_view(5, 100, 900), tmp_path, max_steps=1)
    later = built(LightGcn, random_view(6, 100, 900), tmp_path / "later", [VISIT_GRAPH])[0]
    with pytest.raises(AltcgError, match="trained on other visits"):
        LightGcn.steps.embeddings.build(
            replace(context, view=later.view, folders=context.folders | later.folders), tmp_path
        )
