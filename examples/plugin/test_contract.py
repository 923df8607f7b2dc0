import pytest

from altcg_core.plugins.contract import check, parts_of


@pytest.mark.parametrize("part", parts_of("example_plugin"))
def test_it_keeps_the_contract(part):
    check(part)
