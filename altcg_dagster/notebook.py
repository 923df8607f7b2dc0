"""`altcg run` as a Python function, for a data folder or for tables in memory."""

import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.api import Results
from altcg_core.config.settings import SettingsDict, as_stored, merged
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.writing import BATCH_ROWS
from altcg_core.data.schema import NAMED_TABLES, TABLES
from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import RunPlan, experiment_name
from altcg_core.runtime.parallel import run_concurrently
from altcg_core.sections import known_name
from altcg_dagster import runs
from altcg_dagster.cli.common import notices
from altcg_dagster.garbage import few_full_collections


class Table(Protocol):
    """A table of pandas, Polars, Arrow or any other library that hands out Arrow streams."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def run(
    data: Mapping[str, Table | pd.DataFrame] | str | PathLike[str],
    systems: Sequence[str] = (),
    settings: SettingsDict | None = None,
    home: str | PathLike[str] | None = None,
    cutoff: str | date | None = None,
    publish: bool = False,
) -> Results:
    """Builds and evaluates lists, as `altcg run` does, and returns them.

    `data` is a data folder, or tables by name. `settings` are nested as in `altcg.toml`. With no `home`, the run is
    an experiment in a temporary home that lasts as long as the results do.
    """
    if publish and home is None:
        raise AltcgError("Publishing needs a home that lasts. Name one, as in `home='.altcg'`.")
    systems = [systems] if isinstance(systems, str) else systems
    with few_full_collections(), ExitStack() as removal:
        folder = Path(home or removal.enter_context(tempfile.TemporaryDirectory(prefix="altcg-home-")))
        own = {"data": None if isinstance(data, Mapping) else str(Path(data).resolve())}
        given = merged(_declared(data), as_stored(settings or {}))
        invocation, tell = Invocation.of(folder, overrides=given | own), notices()
        with _with_data(invocation.plan(systems, publish), data) as plan:
            plan = plan if home else plan.as_experiment()
            result = runs.run(plan, pd.Timestamp(cutoff).date() if cutoff else None, tell)
        if result.refusal:
            raise result.refusal
        if result.published:
            runs.deliver(invocation, tell)
        results = Results(invocation, None if result.published else plan.experiment)
        weakref.finalize(results, removal.pop_all().close)
        return results


def _declared(data: object) -> SettingsDict:
    """An entry in `[input]` for each named table in memory, so that settings can name its source."""
    named = [name.split("/", 1) for name in data if "/" in name] if isinstance(data, Mapping) else []
    first_columns = {kind: schema.names[0] for kind, schema in NAMED_TABLES.items()}
    entries: SettingsDict = {}
    for kind, name in named:
        column = first_columns[known_name(kind, NAMED_TABLES, "kind of table")]
        entries = merged(entries, {"input": {kind: {name: {"columns": {column: column}}}}})
    return entries


@contextmanager
def _with_data(plan: RunPlan, data: object) -> Iterator[RunPlan]:
    """The plan, which reads tables in memory as Parquet files, so that they get the checks that files get."""
    if not isinstance(data, Mapping):
        yield plan
        return
    located = plan.project.settings.of(InputSettings)
    if elsewhere := [
        name for name in (*TABLES, *located.named_tables) if located.table(name).url or located.table(name).path
    ]:
        raise AltcgError(f"Tables in memory cannot be mixed with input.{elsewhere[0]}, which the settings locate.")
    with tempfile.TemporaryDirectory(prefix="altcg-tables-") as folder:
        files = [Path(folder, f"{name if '/' in name else known_name(name, TABLES, 'table')}.parquet") for name in data]
        writes = [partial(_write, table, file) for table, file in zip(data.values(), files, strict=True)]
        run_concurrently(plan.project.settings.threads, *writes)
        if "listings" not in data:
            raise AltcgError("The catalog is missing. Give it as the table `listings`.")
        # Each call is an experiment of its own, and none cuts a deployment off from its data by accident.
        name = experiment_name(plan.project.settings.changed({"data": folder}), plan.systems)
        plan = replace(plan, project=replace(plan.project, handed_tables=Path(folder)), name=name)
        reads_files = plan.base and plan.base.declaration.data and not plan.base.is_demo
        yield plan.as_experiment() if reads_files and not plan.replaces_deployment else plan


def _write(table: Table | pd.DataFrame, file: Path) -> None:
    if not hasattr(table, "__arrow_c_stream__"):
        raise AltcgError(f"{file.stem} is a {type(table).__name__}. Give a pandas, Polars or Arrow table.")
    try:
        file.parent.mkdir(exist_ok=True)
        # The file is read once, and then removed.
        pq.write_table(pa.table(table), file, BATCH_ROWS, compression="none", write_statistics=False)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise AltcgError(f"{file.stem} cannot be read as a table: {'. '.join(map(str, error.args))}.") from None
