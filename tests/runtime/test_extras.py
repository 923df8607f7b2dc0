"""The default install, which lacks the libraries of the extras `deep` and `text`."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from altcg_core.config.settings import Settings
from altcg_core.config.systems import usual
from altcg_core.errors import AltcgError
from altcg_core.runtime import devices, extras, processes
from altcg_core.runtime.extras import LIBRARIES
from altcg_core.stages.extras import lacking_extras, require_extras

OPTIONAL = {*(name for names in LIBRARIES.values() for name in names), "transformers", "huggingface_hub", "triton"}


@pytest.fixture
def light(monkeypatch):
    for module in (extras, devices):
        monkeypatch.setattr(module, "find_spec", lambda _name: None)
    monkeypatch.setattr(devices, "_gpu_count", devices._gpu_count.__wrapped__)


def test_the_extras_hold_the_libraries_and_the_default_install_none():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]

    def names(requirements):
        return {re.split(r"[^\w-]", requirement)[0].replace("-", "_") for requirement in requirements}

    assert {extra: names(project["optional-dependencies"][extra]) for extra in LIBRARIES} == {
        extra: set(libraries) for extra, libraries in LIBRARIES.items()
    }
    assert not names(project["dependencies"]) & OPTIONAL


def test_each_system_names_what_it_lacks(light):
    settings = Settings()
    lacking = {system: lacking_extras(settings, system) for system in usual(settings.systems)}
    assert {system for system, own in lacking.items() if not own} == {"best", *settings.systems["best"].sources}
    assert (lacking["hybrid"], lacking["union-ranked"]) == ({"deep"}, {"text"})
    assert not lacking_extras(Settings({"encoder": {"enabled": False}}), "union-ranked")
    assert lacking_extras(Settings({"reranker": {"models": ["network"]}}), "best") == {"deep"}
    with pytest.raises(AltcgError, match=r"`gnn`, `text` needs .* `altcg\[deep,text\]`"):
        require_extras(settings, ["best", "gnn", "text"])
    with pytest.raises(AltcgError, match=r"device.*`altcg\[deep\]`"):
        require_extras(Settings({"device": "cuda"}), ["best"])


def test_the_default_path_imports_no_optional_library_and_its_kernels_are_listed(marketplace, tmp_path):
    script = f"""
import sys
from importlib.machinery import PathFinder
from pathlib import Path

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *others: None if name in {sorted(OPTIONAL)} else find(name, *others)
from click.testing import CliRunner
from altcg_dagster.cli import main

def altcg(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)

refused = altcg("run", sys.argv[1], "--system", "hybrid")
assert refused.exit_code and "altcg[deep]" in refused.output and not list(Path().rglob("input-*")), refused.output
for command in (["run", sys.argv[1], "--set", "rankers.best.folds=2"], ["export", "lists.csv"], ["status"]):
    assert not (result := altcg(*command)).exit_code, result.output
from altcg_core.runtime import jit, warm_up
usual, called = warm_up.USUAL_KERNELS.read_text().splitlines(), len(jit.CALLED)
current = set(usual) & set(warm_up.used_kernels())
assert len(current) > 0.7 * len(usual), "Run `python -m benchmarks install --size record=1`."
assert not any(map(warm_up.compile_line, current)) and len(jit.CALLED) == called
import altcg_core.serving.app, altcg_core.serving.lookalikes
from altcg_dagster.definitions import defs
assert not [key for key in defs().resolve_all_asset_keys() if "gnn" in key.path]
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", script, marketplace], cwd=tmp_path, env=environment, check=True)


def test_where_torch_would_clash_it_runs_in_another_process(monkeypatch):
    assert processes.with_torch_apart(os.getpid) == os.getpid() or sys.platform == "darwin"
    monkeypatch.setattr(processes, "TORCH_NEEDS_OWN_PROCESS", True)
    assert processes.with_torch_apart(os.getpid) != os.getpid()
