import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from altcg_core.data.simulator import simulate
from altcg_core.runtime.devices import device_kind
from tests.browser import browser
from tests.tiny_encoder import tiny_encoder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A script's background job ignores SIGINT. Dagster would pass that on to SIGTERM, and no server would stop.
signal.signal(signal.SIGINT, signal.default_int_handler)

if device_kind("auto") == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # GPU kernels then run on CPU tensors. Triton reads this when it is imported.

SLOWEST_FIRST = ("server", "pipeline", "real_data", "deployment", "gate", "llm", "faults", "sources", "report")
SLOWEST_FIRST += ("locations", "sequences", "automation", "upgrade", "scale", "delivery", "text_sources", "metrics")
SHARES_A_HOME_WITH = {"reranking": "server", "privacy": "server", "pages": "server"}


def pytest_xdist_auto_num_workers(config):
    """Named tests run in this process, and the whole suite in two."""
    if config.option.file_or_dir:
        return 0
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")
    return 2


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay together, for their fixtures. Quick files come last, so that both workers end together."""

    def group(item):
        name = item.path.stem.removeprefix("test_")
        return SHARES_A_HOME_WITH.get(name, name)

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: (*SLOWEST_FIRST, group(item)).index(group(item)))


@pytest.fixture(scope="session")
def real_data():
    if "ALTCG_TEST_DATA" not in os.environ:
        pytest.skip("ALTCG_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["ALTCG_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def marketplace(tmp_path_factory):
    """300 simulated listings, with events up to 2025-10-01."""
    folder = tmp_path_factory.mktemp("marketplace")
    simulate(folder, 300, 9_000)
    return folder


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Settings under which learned sources do just enough work to be checked."""
    return {
        "encoder": tiny_encoder(tmp_path_factory.mktemp("encoder")),
        "hotel2vec": {"max_steps": 3},
        **{name: {"max_steps": 3} for name in ("gnn", "lightgcn", "graphsage")},
    }


@pytest.fixture
def page():
    """A page of a real browser that makes no connections of its own."""
    with browser() as opened:
        yield opened.new_page()
