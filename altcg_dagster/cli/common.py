"""Options, errors and output that the commands share."""

import re
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from altcg_core.errors import AltcgError
from altcg_core.runtime.processes import exit_on_terminate
from altcg_dagster.garbage import few_full_collections, skip_last_collection

if TYPE_CHECKING:
    from altcg_core.config.project import Project
    from altcg_core.publishing.invocation import Invocation

FOLDER, FILE = click.Path(file_okay=False, path_type=Path), click.Path(dir_okay=False, path_type=Path)
POSITIVE = click.IntRange(min=1)


class Day(click.ParamType):
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> date:
        return click.DateTime(["%Y-%m-%d"]).convert(value, param, ctx).date()


class Commands(click.Group):
    """Shows the errors that a user can fix without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            exit_on_terminate()
        skip_last_collection()
        try:
            with few_full_collections():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (AltcgError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@dataclass(frozen=True)
class Common:
    """The options that every command takes."""

    home: Path
    config: Path | None
    assignments: tuple[str, ...]

    def invocation(self, data: Path | None = None, **days: int | None) -> "Invocation":
        """`days` are the options that stand for settings of `[windows]`."""
        from altcg_core.config.settings import merged, read_assignments
        from altcg_core.publishing.invocation import Invocation

        changes = read_assignments(self.assignments)
        if folder := data or changes.get("data"):
            changes["data"] = str(Path(str(folder)).resolve())
        windows = {name: value for name, value in days.items() if value}
        return Invocation.of(self.home, self.config, merged(changes, {"windows": windows} if windows else {}))

    def project(self, data: Path | None = None) -> "Project":
        return self.invocation(data).project()


def common_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command a `Common` as its first argument."""

    @click.option("--home", type=FOLDER, default=".altcg", envvar="ALTCG_HOME", show_default=True, help="The store.")
    @click.option("--config", type=FILE, envvar="ALTCG_CONFIG", help="Settings.  [default: altcg.toml, if present]")
    @click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
    @wraps(command)
    def with_common(home: Path, config: Path | None, assignments: tuple[str, ...], **own: Any) -> None:
        command(Common(home, config, assignments), **own)

    return with_common


def notices() -> Callable[[str], None]:
    """A function that prints each different notice once, on standard error."""
    from tqdm import tqdm

    said = set[str]()

    def tell(notice: str) -> None:
        if notice not in said:
            said.add(notice)
            tqdm.write(printable(notice), file=sys.stderr)

    return tell


def printable(text: str) -> str:
    """The text without control characters, so that users' text cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def table(rows: Sequence[dict[str, str]]) -> str:
    """Rows as aligned text, without the columns that are empty throughout."""
    from tabulate import tabulate

    names = [name for name in dict.fromkeys(name for row in rows for name in row) if any(r.get(name) for r in rows)]
    cells = [[" ".join(printable(row.get(name, "")).split()) for name in names] for row in rows]
    return tabulate(cells, names, disable_numparse=True)
