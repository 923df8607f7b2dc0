"""Dagster's own state, under the home."""

import os
import socket
from pathlib import Path

import dagster as dg
import psutil
from dagster._core.instance import InstanceRef

from altcg_core.errors import AltcgError
from altcg_core.store.atomic import replacing
from altcg_core.store.home import Home
from altcg_core.store.locks import locked
from altcg_dagster.event_log import OpenEventLog

INSTANCE_YAML = """\
telemetry:
  enabled: false

nux:
  enabled: false

# A run uses every core, so more runs at once only cost memory.
concurrency:
  runs:
    max_concurrent_runs: 2
"""
PROCESS = "altcg/process"
"""The tag of a run that names the host and process which execute it."""
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def dagster_home(home: Home) -> Path:
    """The folder of Dagster's state. Its `dagster.yaml` is written once, and is the user's to edit from then on."""
    folder = home.folder / "dagster"
    if not (folder / "dagster.yaml").exists():
        with replacing(folder / "dagster.yaml") as file:
            file.write_text(INSTANCE_YAML, "utf-8")
    return folder


def open_instance(home: Home) -> dg.DagsterInstance:
    folder = dagster_home(home)
    try:
        with locked(home.folder / "dagster.lock"):  # Two runs must not both set up a new instance.
            instance = dg.DagsterInstance.from_ref(_with_open_event_log(InstanceRef.from_dir(str(folder))))
            fail_abandoned_runs(instance)
    except dg.DagsterInvalidConfigError as error:
        raise AltcgError(f"Cannot use {folder / 'dagster.yaml'}: {error.errors[0].message}") from error
    except Exception as error:
        if type(error).__name__ != "DagsterPostgresException":  # By name, since its package is slow to import.
            raise
        raise AltcgError(f"Cannot reach the PostgreSQL server that {folder / 'dagster.yaml'} names.") from error
    return instance


def _with_open_event_log(described: InstanceRef) -> InstanceRef:
    """The same instance, with a quicker way to the same files where its events lie in SQLite."""
    events = described.event_storage_data
    if not events or events.class_name != "SqliteEventLogStorage":
        return described
    own = events._replace(module_name=OpenEventLog.__module__, class_name=OpenEventLog.__name__)
    return described._replace(storage_data=None, event_storage_data=own)


def process_tag(run_id: str) -> dict[str, str]:
    """The tag for a run of this process. It names the run too, because Dagster copies tags to a re-execution."""
    return {PROCESS: f"{run_id} {socket.gethostname()} {os.getpid()}"}


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """Marks runs whose process has died as failed. Each would hold one of the queue's places for good."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        where, _, process = run.tags.get(PROCESS, "").rpartition(" ")
        if where == f"{run.run_id} {socket.gethostname()}" and not psutil.pid_exists(int(process)):
            instance.report_run_failed(run, "Its process has died.")
