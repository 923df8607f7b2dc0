"""The commands that set a folder up and keep a home small."""

from pathlib import Path

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.common import FOLDER, Common, common_options, notices, table

WORKSPACE_YAML = """\
load_from:
  - python_module:
      module_name: altcg_dagster.definitions
      location_name: altcg
"""


@click.command()
@click.argument("data_dir", type=FOLDER, required=False)
@click.option("--all", "everything", is_flag=True, help="Write every setting, and not just the usual ones.")
@common_options
def init(common: Common, data_dir: Path | None, everything: bool) -> None:
    """Write a commented altcg.toml, dagster.yaml and workspace.yaml here. No file is overwritten."""
    from altcg_core.config.settings_page import commented_config
    from altcg_core.config.starter import starter_config
    from altcg_core.publishing.invocation import DEFAULT_CONFIG
    from altcg_dagster.instance import INSTANCE_YAML

    if common.assignments:
        raise click.UsageError("`init` writes the defaults. Change them in the file that it writes.")
    config = common.config or DEFAULT_CONFIG
    config.parent.mkdir(parents=True, exist_ok=True)
    # The file's `data` is relative to the file.
    data = str(data_dir if config.parent == Path() else data_dir.resolve()) if data_dir else None
    offered = _offer(data_dir) if data_dir and not (everything or config.exists()) else []
    settings = commented_config(data) if everything else starter_config(data, offered)
    files = {config.name: settings, "dagster.yaml": INSTANCE_YAML, "workspace.yaml": WORKSPACE_YAML}
    for name, text in files.items():
        try:
            with config.with_name(name).open("x", encoding="utf-8") as file:
                file.write(text)
            click.echo(f"Wrote {config.with_name(name)}")
        except FileExistsError:
            click.echo(f"Left {config.with_name(name)} as it is")
    folder = "" if data_dir else " DATA_DIR"
    click.echo(f"Next, see how your data is read with `altcg check{folder}`, and build lists with `altcg run{folder}`.")


def _offer(data_dir: Path) -> list[str]:
    """Settings for the catalog's own columns. The folder may not be readable until the file is edited."""
    from altcg_core.data.reading import InputSettings
    from altcg_core.data.reading.offers import as_settings, offered_columns

    try:
        return as_settings(offered_columns(data_dir, InputSettings()))
    except AltcgError:
        return []


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@click.option(
    "--cache",
    "caches",
    type=click.Choice(["vectors", "replies"]),
    multiple=True,
    help="Also empty this cache: text vectors, or LLM replies. Both are costly to make again.",
)
@click.option("--erase-live", is_flag=True, help="Erase travellers that the input has lost from live lists too.")
@common_options
def prune(common: Common, dry_run: bool, caches: tuple[str, ...], erase_live: bool) -> None:
    """Remove old cutoffs, unused work, and travellers that the input has lost. Published lists stay."""
    from altcg_core.publishing.prune import prune as prune_home
    from altcg_core.store.disk import in_words

    removed = prune_home(common.project(), notices(), dry_run, caches, erase_live)
    rows = [{"what": what, "count": f"{count:,}", "size": in_words(size)} for what, (count, size) in removed.items()]
    total = in_words(sum(size for _, size in removed.values()))
    click.echo(f"{table(rows)}\n\n{'Would free' if dry_run else 'Freed'} {total}." if rows else "Nothing to prune.")


COMMANDS: list[click.Command] = [init, prune]
