import dagster as dg
import pytest

from tests.site import LIVE, Site


@pytest.fixture(scope="session")
def published(marketplace, tmp_path_factory):
    site = Site(marketplace, tmp_path_factory.mktemp("published")).write(LIVE)
    site.altcg("refresh", site.data, "--system", "ibknn")
    return site


@pytest.fixture
def site(published, tmp_path, monkeypatch):
    """A site whose `ibknn` lists of `LIVE` are live. Dagster keeps its records in memory, which is much quicker."""
    monkeypatch.setattr("altcg_dagster.runs.open_instance", lambda _home: dg.DagsterInstance.ephemeral())
    return published.copy(tmp_path)
