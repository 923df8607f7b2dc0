import numpy as np

from altcg_core.ranking.screening import idle_features
from tests.builders import lists_of


def test_only_columns_that_explain_the_errors_are_kept_although_each_listing_errs_in_its_own_way():
    rng = np.random.default_rng(0)
    pairs = lists_of(*(dict.fromkeys(rng.choice(400, 30, replace=False).tolist(), 1) for _ in range(400)))
    stars, brand, quirk = rng.normal(size=400), rng.integers(4, size=400), rng.normal(size=400)
    is_same = (brand[pairs.rows] == brand[pairs.owners]).astype(float)
    errors = quirk[pairs.rows] + (np.abs(stars) > 1.3)[pairs.rows] * 2 + is_same / 2 + rng.normal(size=len(is_same))
    errors -= pairs.each(pairs.reduce(np.add, errors) / 30)
    noise = {f"candidate_own_luck_{n}": rng.normal(size=400)[pairs.rows] for n in range(20)}
    telling = {"candidate_own_stars": stars[pairs.rows], "own_brand_same": is_same, "reference_own_brand": is_same * 0}
    assert idle_features(noise | telling | {"shown_forward": is_same * 0}, pairs, errors) == list(noise)
