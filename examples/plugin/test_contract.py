import pytest

import altcg_dagster
from altcg_core.data.simulator import simulate
from altcg_core.plugins.contract import check, parts_of


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    simulate(folder := tmp_path_factory.mktemp("data"), listings=200, events=5_000)
    return folder


@pytest.mark.parametrize("part", parts_of("example_plugin"))
def test_it_keeps_the_contract(part, data):
    check(part, data)


def test_once_installed_it_needs_no_setting(data):
    results = altcg_dagster.run(data, systems=["booked_instead"], cutoff="2025-09-01")
    assert set(results.lists().source) == {"booked_instead"}
    assert "price_gap" in set(results.metrics().metric)
