"""The commands and their options as a page of the manual.

The page is docs/reference/commands.md: `python -m altcg_dagster.cli.commands_page > docs/reference/commands.md`.
"""

import inspect

import click

from altcg_dagster.cli import main

_INTRODUCTION = """# Commands

This page is written by `python -m altcg_dagster.cli.commands_page`. `altcg COMMAND --help` prints the same.

Notices and progress go to standard error, and results to standard output. What a command does not name, it takes
from the [deployment](publishing.md). `run --json` prints only
`{"cutoff": …, "metrics": {SYSTEM: {TRUTH: {"recall@10": …, "judged": …}}}, "lists": {SYSTEM: {"coverage": …}}}`.

Every command takes these options:"""


def reference() -> str:
    """The text of docs/reference/commands.md."""
    contexts = [click.Context(command, info_name=name) for name, command in sorted(main.commands.items())]
    options = [_options(context) for context in contexts]
    shared = [row for row in options[0] if all(row in own for own in options)]
    parts = [_INTRODUCTION, _table(shared)]
    for context, own in zip(contexts, options, strict=True):
        usage = " ".join(["altcg", str(context.info_name), *context.command.collect_usage_pieces(context)])
        parts += [f"## {context.info_name}", f"`{usage}`", inspect.cleandoc(context.command.help or "")]
        parts += [_table(rows)] if (rows := [row for row in own if row not in shared]) else []
    return "\n\n".join(parts) + "\n"


def _options(context: click.Context) -> list[tuple[str, str]]:
    options = (own for own in context.command.params if isinstance(own, click.Option))
    return [row for option in options if (row := option.get_help_record(context))]


def _table(rows: list[tuple[str, str]]) -> str:
    cells = ([f"`{name}`", " ".join(meaning.split())] for name, meaning in rows)
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in cells)
    return "\n".join(["| Option | Meaning |", "| --- | --- |", *(f"| {line} |" for line in lines)])


if __name__ == "__main__":
    print(reference(), end="")
