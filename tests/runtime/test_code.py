"""Which code and libraries each kind of artifact depends on."""

from importlib import metadata

import pytest

from altcg_core.config.registry import BUILT_IN
from altcg_core.config.settings import Settings
from altcg_core.publishing.identities import training_identity
from altcg_core.runtime import code
from altcg_core.stages import candidates, evaluation, folds, report, training
from altcg_core.stages.steps import prepare


@pytest.fixture
def changes(monkeypatch):
    """The kinds of work whose version changes with one module or library."""
    model = BUILT_IN.sources["gnn"].steps.model

    def versions():
        code._version.cache_clear()
        return {
            "catalog": code.code_version(folds.catalog),
            "ibknn": code.code_version(candidates.retrieve, BUILT_IN.sources["ibknn"]),
            "gnn_model": code.code_version(prepare, model.build, *model.code),
            "ranker": code.code_version(training.ranker),
            "metrics": code.code_version(evaluation.judge),
            "report": code.code_version(report.report),
            "models of best": training_identity(Settings(), "best"),
        }

    def changed(name):
        before, contents = versions(), code._contents
        with monkeypatch.context() as patch:
            patch.setattr(code, "_contents", lambda module: contents(module) + b"edited" * (module == name))
            return {kind for kind, version in versions().items() if version != before[kind]}

    yield changed
    code._version.cache_clear()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("altcg_core.serving.pages", set()),
        ("altcg_core.publishing.gate", set()),
        ("tqdm", set()),
        ("lightgbm", {"ranker", "models of best"}),
        ("plotly", {"report"}),
        ("altcg_core.sources.gnn.network", {"gnn_model"}),
        ("altcg_core.sources.ibknn", {"ibknn", "models of best"}),
        ("altcg_core.evaluation.report.page", {"report"}),
    ],
)
def test_a_change_reaches_just_what_it_makes(changes, name, expected):
    assert changes(name) == expected


def test_a_new_metric_trains_nothing_again(changes):
    assert changes("altcg_core.evaluation.metrics") == {"metrics", "report"}


def test_a_version_covers_templates_and_every_library_is_found():
    assert b"<html" in code._contents("altcg_core.evaluation.report.page")
    assert metadata.version("lightgbm").encode() in code._contents("lightgbm")
    used = code.dependencies(
        module for module in code._import_graph().modules if module.startswith("altcg_core.stages")
    )
    used |= code.dependencies(source.__module__ for source in BUILT_IN.sources.values())
    assert [
        name for name in used if "." not in name and not any(map(chr, set(code._contents(name)) & set(b"0123456789")))
    ] == []
