"""The manual: its generated pages, its examples, its links, and the tutorial's commands."""

import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from altcg_core.api import open_home
from altcg_core.config import settings_page
from altcg_core.config.settings import Settings, merged
from altcg_core.runtime.processes import child_process, free_port
from altcg_dagster.cli import commands_page

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
each_page = pytest.mark.parametrize(
    "page", sorted([*DOCS.rglob("*.md"), *ROOT.glob("*.md")]), ids=lambda page: str(page.relative_to(ROOT))
)


def test_the_generated_pages_are_current():
    assert (DOCS / "reference/settings.md").read_text() == settings_page.reference()
    assert (DOCS / "reference/commands.md").read_text() == commands_page.reference()


@each_page
def test_the_manuals_settings_are_valid(page, tmp_path, monkeypatch):
    """An example may use the columns, the table `candidates/NAME` and the plugin that its page brings in."""
    text, columns = page.read_text(), {}
    (tmp_path / "candidates" / "NAME").mkdir(parents=True)
    (tmp_path / "ours.py").write_text(text.partition("```python\n")[2].partition("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    for example in map(tomllib.loads, re.findall(r"```toml\n(?!\[project)(.*?)```", text, re.DOTALL)):
        columns = example.get("input", {}).get("listings", {}).get("extra", columns)
        settings = Settings(merged({"data": str(tmp_path), "input": {"listings": {"extra": columns}}}, example))
        assert all(settings.for_system(name).systems for name in settings.given.get("systems", ()))
    sys.modules.pop("ours", None)


@each_page
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], file


def test_the_tutorials_commands_lead_from_a_download_to_served_and_refreshed_lists(real_data, tmp_path):
    shutil.copytree(real_data / "airbnb-albany-2026", tmp_path / "city")
    commands = "".join(re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL))
    script = f"exec >output.txt; trap 'kill $!' ERR\n{commands.replace('8000', str(free_port()))}wait"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with child_process(["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}) as shell:
        assert shell.wait(600) == 0
    printed, first = (tmp_path / "output.txt").read_text(), pd.read_csv(tmp_path / "lists.csv", dtype=str)
    assert '"alternatives":[{' in printed and "this is the experiment other-hosts" in printed
    last = open_home(tmp_path / ".altcg").lists(k=10)
    assert first.reference_id.nunique() == 453 and list(last.candidate_id) == list(first.candidate_id)
