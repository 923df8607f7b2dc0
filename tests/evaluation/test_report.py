"""The report, studies and backfills, through the command line and in a real browser."""

import json
import re
import shutil

import mlflow
import pandas as pd
import pytest

from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.store.home import Home
from tests.builders import altcg, exported, run_json

TITLE = "<script>alert(1)</script>"
CONFIG = """
[systems.mix]
sources = ["ibknn", "nearest"]
fusion = "rrf"
tail_share = 0.3

[evaluation.studies.radius]
systems = ["nearest", "ibknn"]
variants.tight = { rules.radius_km = 1 }
sample = 120
"""


@pytest.fixture(scope="module")
def home(marketplace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    shutil.copytree(marketplace, folder / "data", ignore=shutil.ignore_patterns("listings*"))
    listings = pd.read_parquet(next(marketplace.glob("listings*")))
    listings.assign(title=TITLE, market=TITLE + listings.market).to_parquet(folder / "data" / "listings.parquet")
    (folder / "altcg.toml").write_text(CONFIG)
    arguments = ["--from", "2025-08-02", "--to", "2025-09-10", "--every", 30, "--system", "mix", "--system", "ibknn"]
    arguments += ["--config", folder / "altcg.toml", "--parallel", 2]
    result = altcg("backfill", folder / "data", *arguments, home=folder / "home")
    assert f"Report: {folder / 'home' / 'report.html'}" in result.stdout
    assert "the share that mix keeps for the long tail moves recall@10 from" in result.stderr
    return folder / "home"


def test_the_report_opens_offline_and_users_text_stays_text(home, tmp_path, page):
    altcg("report", tmp_path / "report.html", home=home)
    faults = []
    for event in ("dialog", "pageerror"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("h1").inner_text() == "mix finds the most of what travellers chose"
    assert {"Over several cutoffs", "What each source adds", "Who gets shown"} <= set(
        page.locator("h2").all_inner_texts()
    )
    assert "This data is simulated" in page.inner_text("body")
    assert page.locator("h3", has_text=TITLE).count() == 3
    assert page.locator(".ytick", has_text=TITLE[:15]).count() > 0
    assert page.locator(".js-plotly-plot").count() == 12
    assert faults == []


OVERPRINTS = """plot => {
  const texts = [...plot.querySelectorAll("text")].filter(text => text.textContent.trim());
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return texts.flatMap((a, i) => texts.slice(0, i)
    .filter(b => meet(a.getBoundingClientRect(), b.getBoundingClientRect()))
    .map(b => [a.textContent, b.textContent]));
}"""


@pytest.mark.parametrize("width", [390, 1280])
def test_no_text_is_overprinted_and_every_plot_has_room(home, page, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((home / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for plot in page.locator(".js-plotly-plot").all():
        assert plot.evaluate(OVERPRINTS) == []
        assert plot.evaluate("plot => plot._fullLayout._size.w") > 150
    assert not re.search(r"-0\.0+\b", " ".join(page.locator("td, li").all_text_contents()))


def test_mlflow_gets_intervals_segments_each_listing_and_the_report(home, tmp_path):
    client = mlflow.MlflowClient(f"sqlite:///{home / 'mlflow.db'}")
    earlier, run = client.search_runs(["1"], "tags.system = 'mix'", order_by=["tags.cutoff"])
    metrics = run.data.metrics
    assert (earlier.data.tags["cutoff"], run.data.tags["cutoff"]) == ("2025-08-02", "2025-09-01")
    low, high = (metrics[f"intervals/co_session/recall_at_100/{bound}"] for bound in ("low", "high"))
    assert low < metrics["co_session/recall_at_100"] < high
    assert {"segments/co_session/volume/1-5/recall_at_300", "exposure/gini", "co_session/ipw_recall_at_10"} <= set(
        metrics
    )
    client.download_artifacts(run.info.run_id, "", str(tmp_path))
    (holder,) = client.search_runs(["1"], "tags.holds_report = 'true' and tags.cutoff = '2025-09-01'")
    client.download_artifacts(holder.info.run_id, "report.html", str(tmp_path))
    assert (tmp_path / "report.html").read_bytes() == (home / "report.html").read_bytes()
    listings = pd.read_parquet(tmp_path / "per_listing.parquet")
    assert listings["co_session/recall@100"].mean() == pytest.approx(metrics["co_session/recall_at_100"])
    assert set(exported(home, "--system", "mix").reference_id) <= set(listings.listing_id)


def test_lists_without_a_ranker_are_explained_by_their_sources(home):
    first = exported(home, "--system", "ibknn").iloc[0]
    shown = json.loads(
        altcg("similar", first.reference_id, "--system", "ibknn", "--explain", "--json", home=home).stdout
    )
    why = shown["alternatives"][0]["why"]
    assert (why["sources"], why["contributions"]) == ({"ibknn": 1}, {})
    assert "looked at both" in why["reasons"][0]


def test_a_study_builds_its_variants_on_a_sample(home, tmp_path):
    shutil.copytree(home / "artifacts", tmp_path / "artifacts")
    printed = altcg(
        "study", "radius", home.parent / "data", "--config", home.parent / "altcg.toml", home=tmp_path
    ).stdout
    assert {"nearest", "nearest-tight", "ibknn", "ibknn-tight"} <= set(printed.split())
    tight = exported(tmp_path, "--system", "nearest-tight")
    assert tight.reference_id.nunique() <= 120
    assert tight.query("score > 0 and rank == 1").score.median() >= 0.5
    assert "Is the sample like the whole?" in (tmp_path / "report.html").read_text()
    assert DeploymentHistory.of(Home(tmp_path)).live is None


def test_production_lists_are_judged_like_any_others(home, tmp_path):
    shutil.copytree(home.parent / "data", tmp_path / "data")
    lists = exported(home, "--system", "ibknn", "--cutoff", "2025-09-01")
    later = lists.assign(rank=lists["rank"].max() + 1 - lists["rank"], snapshot_date="2025-09-02")
    both = pd.concat([lists.assign(snapshot_date="2025-08-30"), later]).sample(frac=1, random_state=0)
    both.to_csv(tmp_path / "data" / "production.csv", index=False, sep=";")
    systems = ["--system", "production", "--system", "ibknn"]
    metrics = run_json(tmp_path / "data", *systems, "--cutoff", "2025-09-01", home=tmp_path / "home")["metrics"]
    assert metrics["production"] == metrics["ibknn"]
