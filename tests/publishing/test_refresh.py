"""The daily refresh, the quick rerun, and what each cutoff reads."""

import sqlite3
import subprocess
import sys
from datetime import date

import pytest

from altcg_core.config.project import Project
from altcg_core.publishing.carrying import carry_over
from altcg_core.publishing.versions import version_of
from altcg_core.stages.input import read_tables
from altcg_core.store.artifacts import BuildResult
from tests.builders import altcg
from tests.exports import Export

TRAINED = date(2025, 9, 25)


@pytest.fixture(scope="module")
def trained(marketplace, tmp_path_factory):
    export = Export(marketplace, tmp_path_factory.mktemp("trained")).write(str(TRAINED))
    altcg("refresh", export.data, "--system", "ranked", "--config", export.config, home=export.home)
    return export


def carried(export, cutoff=date(2025, 9, 26), *assignments):
    project = export.project(*assignments)
    return carry_over(project, read_tables(project), ["ranked"], cutoff, judged=False)


def test_a_refresh_builds_only_the_present_and_needs_nothing_that_the_models_learned_from(trained):
    store, first = trained.project().home.store, trained.live("ranked")
    (ranker,) = first.origin["models"]
    for artifact in store.get(ranker).lineage().values():
        artifact.drop(artifact.checksums if artifact.name != ranker else ())
    before = trained.write("2025-09-26").artifacts()

    assert f"models of {TRAINED} are carried over" in altcg("refresh", home=trained.home).stderr
    live, kinds = trained.live("ranked"), [name.rpartition("-")[0] for name in trained.artifacts() - before]
    assert (str(live.cutoff), live.origin["models"]) == ("2025-09-26", [ranker])
    assert kinds.count("graph") == 1 and not {"ranker", "metrics", "findings"} & set(kinds)


def test_models_are_carried_forward_only_while_young_and_under_the_same_settings(trained):
    trained.write("2025-10-01")
    assert carried(trained, date(2025, 10, 1)).models
    assert not carried(trained, date(2025, 10, 2)).models
    assert not carried(trained, date(2025, 9, 24)).models
    assert carried(trained, TRAINED, "threads=1", "tracking.experiment=other", "gnn.max_steps=3").models
    assert "other settings" in carried(trained, TRAINED, "rankers.ensemble.trees=6").notice


def test_corrected_input_or_damage_calls_for_training_but_a_sliding_export_does_not(trained):
    events = trained.events
    sliding = events[events.timestamp.astype(str) >= "2025-07-10 12"]
    assert carried(trained.write("2025-09-26", sliding)).models
    corrected = events.drop(events.index[trained.on("2025-08-05")][:1])
    assert "corrected (events of 2025-08-05)" in carried(trained.write("2025-09-26", corrected)).notice

    (ranker,) = carried(trained.write("2025-09-26")).models.values()
    file = next((trained.home / "artifacts" / ranker).glob("model.*"))
    model = file.read_bytes()
    file.write_bytes(model[:-1])
    assert "damaged" in carried(trained).notice
    file.write_bytes(model)


def test_a_change_touches_just_the_cutoffs_that_read_it(marketplace, tmp_path):
    export = Export(marketplace, tmp_path)
    project, events = export.project("windows.train_days=10", "windows.test_days=5"), export.events

    def versions(*arguments, **tables):
        export.write(*arguments, **tables)
        read = read_tables(project)
        return [version_of(project, read, ["ibknn"], date(2025, month, 20), judged=True) for month in (8, 9)]

    def changes(*arguments, late_days=0, **tables):
        return [old.changes(new, late_days) for old, new in zip(first, versions(*arguments, **tables), strict=True)]

    late = events.index[export.on("2025-09-24")][:1]
    first = versions("2025-09-25", events.drop(late))
    assert changes("2025-10-01", events.drop(late).sample(frac=1, random_state=0)) == [[], []]
    assert changes("2025-09-26") == [[], ["events of 2025-09-24"]]
    assert changes("2025-09-26", late_days=2) == [[], []]
    assert changes("2025-09-26", events[~export.on("2025-09-24")], late_days=2) == [[], ["events of 2025-09-24"]]

    regrouped = events.drop(late).assign(session_id=events.session_id.mask(export.on("2025-08-15"), events.listing_id))
    assert changes("2025-09-25", regrouped) == [["events of 2025-08-15"], []]
    days = export.listings.snapshot_date.astype(str)
    september = days[days <= "2025-09-20"].max()
    repriced = export.listings.assign(price=export.listings.price.mask(days == september, 1))
    assert changes("2025-09-25", events.drop(late), listings=repriced) == [[], [f"listings of {september}"]]


def test_a_backtest_does_not_change_what_the_refresh_of_real_lists_goes_by(marketplace, tmp_path):
    project = Export(marketplace, tmp_path).project()
    project.remember(["nearest", "ibknn"], TRAINED)
    for system in ("ibknn", "nearest"):
        project.home.publish(system, TRAINED, project.home.store.build("publication", {}, {}, lambda _: BuildResult()))
    project.changed({"seed": 5}).remember(["walk"], TRAINED, publishes=False)
    reopened = Project.open(project.home.folder)
    assert (reopened.settings.seed, reopened.kept_fresh()) == (0, ["nearest", "ibknn"])


def test_an_unchanged_run_repeats_its_output_without_the_pipeline_until_something_changes(
    marketplace, tmp_path, monkeypatch
):
    monkeypatch.setattr("altcg_dagster.runs._LONG_MINUTES", 0)
    export = Export(marketplace, tmp_path).write("2025-09-26")
    command = ["run", export.data, "--system", "ibknn", "--cutoff", "2025-09-01", "--config", export.config]
    first = altcg(*command, "--json", home=export.home)
    script = "import sys; from altcg_dagster.cli import main; main(standalone_mode=False); print(*sys.modules)"
    arguments = [*map(str, command), "--json", "--home", str(export.home)]
    again = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    printed, modules = again.stdout.splitlines()
    assert printed == first.stdout.strip()
    assert "expect roughly" in first.stderr and "expect roughly" not in again.stderr
    assert not {"numpy", "dagster", "mlflow"} & set(modules.split())

    def is_repeated():
        return "Nothing has changed" in altcg(*command, home=export.home).stderr

    lists = export.home / "artifacts" / export.live().origin["lists"]
    next(lists.glob("pairs-*")).write_bytes(b"")
    assert not is_repeated() and export.project().home.store.find(lists.name)
    assert is_repeated()
    with sqlite3.connect(export.home / "mlflow.db") as db:
        db.execute("UPDATE runs SET status = 'RUNNING'")
    assert not is_repeated()
    assert sorted(status for (status,) in db.execute("SELECT status FROM runs")) == ["FINISHED", "KILLED"]
    export.config.write_text("seed = 1")
    assert not is_repeated()
