"""Writes docs/settings.md from the settings classes: `python -m altcg_core.settings_reference > docs/settings.md`."""

import inspect
import json

from pydantic_core import to_jsonable_python

from altcg_core.evaluation.settings import Study
from altcg_core.options import Options
from altcg_core.ranking.recipes import Recipe
from altcg_core.settings import SECTIONS, General
from altcg_core.systems import System

_INTRODUCTION = """# Settings

Put them in `altcg.toml`, or pass `--set KEY=VALUE`, such as `--set rules.radius_km=30`. A mistyped name is refused.
This page is written by `python -m altcg_core.settings_reference`."""
_LONGEST_DEFAULT = 80


def reference() -> str:
    tables: dict[str, type[Options]] = {"systems.NAME": System, "rankers.NAME": Recipe, **SECTIONS}
    tables["evaluation.studies.NAME"] = Study
    parts = [_describe("Top level", General), *(_describe(f"`[{name}]`", kind) for name, kind in tables.items())]
    return "\n\n".join([_INTRODUCTION, *parts]) + "\n"


def _describe(title: str, kind: type[Options]) -> str:
    rows = ["| Name | Default | Meaning |", "| --- | --- | --- |"]
    for name, field in kind.model_fields.items():
        default = None if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))
        shown = "" if default is None or isinstance(default, dict) else f"`{json.dumps(default)}`"
        meaning = " ".join((field.description or "").split()).replace("|", "\\|")
        rows.append(f"| `{name}` | {shown if len(shown) <= _LONGEST_DEFAULT else 'built in'} | {meaning} |")
    return "\n\n".join([f"## {title}", *([inspect.cleandoc(kind.__doc__)] if kind.__doc__ else []), "\n".join(rows)])


if __name__ == "__main__":
    print(reference(), end="")
