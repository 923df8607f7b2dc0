"""Answers that can be booked: lengths of stay, total prices, and the slate after filters."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from altcg_core.serving.queries import Query
from tests.builders import KM, altcg, write_data
from tests.serving_world import client_of, ids_of

HOMES, FIRST = 40, date(2030, 1, 1)


def sometimes(rng, values, size):
    return np.where(rng.random(size) < 0.7, rng.choice(values, size), np.nan)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """Homes in a row. Every fourth is a room for 2, the others are houses for 8, and one host has the first half."""
    rng, folder, numbers = np.random.default_rng(0), tmp_path_factory.mktemp("town"), np.arange(HOMES)

    def terms(size):
        choices = {"minimum_nights": [1, 1, 2, 4], "maximum_nights": [3, 30, 30], "price": [80.1, 100, 150]}
        return {name: sometimes(rng, values, size) for name, values in choices.items()}

    listings = pd.DataFrame(
        {"listing_id": [f"h{n}" for n in numbers], "latitude": 10 + 0.1 * KM * numbers, **terms(HOMES)}
    )
    listings = listings.assign(longitude=20, room_type=np.where(numbers % 4, "entire", "private"))
    listings = listings.assign(
        sleeps=np.where(numbers % 4, 8, 2), host_id=np.where(numbers < 20, "big", listings.listing_id)
    )
    nights = [(name, FIRST + timedelta(day)) for name in listings.listing_id[5:] for day in range(8)]
    calendar = pd.DataFrame(nights, columns=["listing_id", "date"])
    calendar = calendar.assign(available=rng.random(len(nights)) < 0.95, **terms(len(nights)))
    settings = ["rules.min_open_days=0", "systems.lookalike.slate=true", "serving.depth=24"]
    options = [part for setting in settings for part in ("--set", setting)]
    data = write_data(folder / "data", listings=listings, calendar=calendar)
    altcg("refresh", data, "--system", "lookalike", *options, home=folder / "home")
    client, service = client_of(folder / "home")
    return client, listings.set_index("listing_id"), calendar.set_index(["listing_id", "date"]), service


def is_bookable(usual, nights, budget):
    """A plain twin of the filter. `nights` holds the calendar's row for each night, or NaN."""
    first = (
        nights.iloc[0].drop("available").astype(float).fillna(usual[["minimum_nights", "maximum_nights"]].astype(float))
    )
    if nights.available.eq(False).any() or len(nights) < first.minimum_nights or len(nights) > first.maximum_nights:
        return False
    return nights.price.fillna(usual.price).sum() <= budget + 1e-6


@pytest.mark.parametrize(
    ("start", "length", "budget"), [(0, 1, None), (2, 2, 160.2), (3, 4, 450), (6, 3, 330), (20, 2, 200)]
)
def test_every_offer_takes_the_stay_and_fits_the_budget(town, start, length, budget):
    client, listings, calendar, _ = town
    days = [FIRST + timedelta(start + night) for night in range(length)]
    query = {"k": 300, "check_in": days[0], "check_out": days[-1] + timedelta(1), "max_total_price": budget}
    offered = ids_of(client.get("/listings/h1/alternatives", params=query))
    expected = {
        name
        for name, usual in listings.drop("h1").iterrows()
        if is_bookable(usual, calendar.reindex([(name, day) for day in days]), budget or np.inf)
    }
    assert set(offered) == expected and 0 < len(expected) < HOMES - 1


def test_a_budget_needs_dates(town):
    assert "needs check_in" in town[0].get("/listings/h1/alternatives?max_total_price=100").text


def test_a_new_listing_gets_homes_that_fit_even_beyond_the_nearest(town, monkeypatch):
    monkeypatch.setattr("altcg_core.serving.lookalikes._MOST_CONSIDERED", 8)
    room = {"latitude": 10, "longitude": 20, "sleeps": 2, "room_type": "private"}
    assert set(town[1].room_type[ids_of(town[0].post("/alternatives?k=8", json=room))]) == {"private"}


def test_the_slate_holds_after_filters_in_a_refill_and_for_a_new_listing(town):
    client, listings, *_ = town
    stored = ids_of(client.get("/listings/h1/alternatives?k=24"))
    house = {"latitude": 10, "longitude": 20, "sleeps": 8, "room_type": "entire"}
    replies = [
        client.get("/listings/h1/alternatives", params={"exclude": stored[4:7]}),
        client.get(
            "/listings/h1/alternatives",
            params={"exclude": [n for n in stored if listings.host_id[n] == "big"][2:] + stored[4:9], "k": 20},
        ),
        client.post("/alternatives", json=house),
    ]
    assert len(ids_of(replies[1])) == 20
    for top in (listings.loc[ids_of(reply)[:10]] for reply in replies):
        assert (len(top), set(top.room_type)) == (10, {"entire"}) and (top.host_id == "big").sum() <= 4


def test_a_filtered_list_is_what_the_rules_on_order_make_of_all_that_passes(town):
    rng, live = np.random.default_rng(0), town[3].watcher.of(None)
    for name in rng.choice(town[1].index, 200):
        query = Query(k=int(rng.integers(1, 15)), exclude=rng.choice(town[1].index, rng.integers(12)).tolist())
        stored = live.stored(live.publication.ids.row_of(name))
        passed = stored.where(~np.isin(stored.rows, live.publication.ids.rows_of(query.exclude)))
        expected, chosen = live.publication.with_order_rules(passed, stored).head(query.k), live.choose(name, query)
        assert (chosen.rows.tolist(), chosen.scores.tolist()) == (expected.rows.tolist(), expected.scores.tolist())
