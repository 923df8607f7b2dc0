"""The settings classes as a page, and as a commented config file.

The page is docs/reference/settings.md: `python -m altcg_core.config.settings_page > docs/reference/settings.md`.
"""

import inspect
import json
import textwrap
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from altcg_core.ab_tests.design import AbTest, Arm
from altcg_core.config.settings import SECTIONS, General
from altcg_core.config.sinks import SinkSettings
from altcg_core.config.systems import System
from altcg_core.evaluation.settings import Study
from altcg_core.ranking.recipes import Recipe
from altcg_core.sections import Section

_INTRODUCTION = """# Settings

Put them in `altcg.toml`, or pass `--set KEY=VALUE`, such as `--set rules.radius_km=30`. A mistyped name is refused.
This page is written by `python -m altcg_core.config.settings_page`."""
_CONFIG_INTRODUCTION = """\
## altcg's settings, each with its default. To change one, remove its `#`.
## One that has nothing after its `=` is unset or built in. Tables with NAME are patterns: copy them, with a name."""
_LONGEST_DEFAULT = 80
_NAMED: dict[str, type[Section]] = {"systems.NAME": System, "rankers.NAME": Recipe, "sinks.NAME": SinkSettings}
_TABLES = _NAMED | SECTIONS | {"evaluation.studies.NAME": Study}
_TABLES |= {"serving.ab_tests.NAME": AbTest, "serving.ab_tests.NAME.arms.NAME": Arm}


def reference() -> str:
    """The text of docs/reference/settings.md."""
    parts = [_describe("Top level", General), *(_describe(f"`[{name}]`", kind) for name, kind in _TABLES.items())]
    return "\n\n".join([_INTRODUCTION, *parts]) + "\n"


def commented_config(data: str | None = None) -> str:
    """As it stands it changes nothing, but for naming the data folder."""
    top = _commented(General)
    if data:
        top = top.replace("\n# data =\n", f"\ndata = {_toml(data)}\n")
    tables = [
        f"{_comment(kind.__doc__)}{'# ' if 'NAME' in name else ''}[{name}]\n\n{_commented(kind)}"
        for name, kind in sorted(_TABLES.items(), key=lambda table: "NAME" in table[0])
    ]
    return "\n\n".join([f"{_CONFIG_INTRODUCTION}\n\n{top}", *tables])


def _describe(title: str, kind: type[Section]) -> str:
    rows = ["| Name | Default | Meaning |", "| --- | --- | --- |"]
    for name, field in kind.model_fields.items():
        default = _default(field)
        shown = "" if default is None or isinstance(default, dict) else f"`{json.dumps(default)}`"
        meaning = " ".join((field.description or "").split()).replace("|", "\\|")
        rows.append(f"| `{name}` | {shown if len(shown) <= _LONGEST_DEFAULT else 'built in'} | {meaning} |")
    return "\n\n".join([f"## {title}", *([inspect.cleandoc(kind.__doc__)] if kind.__doc__ else []), "\n".join(rows)])


def _commented(kind: type[Section]) -> str:
    entries = []
    for name, field in kind.model_fields.items():
        value = "" if (default := _default(field)) is None else f" {_toml(default)}"
        entries.append(f"{_comment(field.description)}# {name} ={value if len(value) <= _LONGEST_DEFAULT else ''}\n")
    return "\n".join(entries)


def _comment(text: str | None) -> str:
    return "".join(f"## {line}\n" for line in textwrap.wrap(" ".join((text or "").split()), 117))


def _default(field: FieldInfo) -> Any:
    return None if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))


def _toml(value: Any) -> str:
    """Apart from tables, TOML writes values as JSON does."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items() if inner is not None)
        return f"{{{pairs}}}"
    return json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    print(reference(), end="")
