import numpy as np
import torch

from altcg_core.rules.hard import Rules
from altcg_core.sources.hotel2vec import Hotel2Vec
from tests.builders import assert_best_of, everyone, plain_allowed, random_view
from tests.learned import built, model_of


def test_lists_are_the_best_by_cosine(tmp_path):
    view = random_view(8)
    context, _ = built(Hotel2Vec, view, tmp_path, max_steps=3)
    vectors = Hotel2Vec.steps.queries(context)[:]
    assert vectors.shape == (400, 64)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    lists = Hotel2Vec(context).retrieve(everyone(view), Rules().filter_for(view.catalog), 10)
    assert_best_of(lists, unit @ unit.T, plain_allowed(view.catalog), 10)


def test_only_listings_with_events_have_a_click_vector(tmp_path):
    view = random_view(8, events=500)
    model = model_of(Hotel2Vec, view, tmp_path, max_steps=10)
    model.train(tmp_path, None)
    with torch.no_grad():
        has_vector = model.network.clicks(model.listings.ids.long()).any(1).numpy()
    assert 50 < (view.audience == 0).sum() < 350
    assert np.array_equal(has_vector, view.audience > 0)
