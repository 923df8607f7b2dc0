"""The commands that start servers."""

import json
import os
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import click

from altcg_core.errors import AltcgError
from altcg_dagster.cli.common import Common, common_options

PORT = click.IntRange(1, 65_535)


@click.command()
@click.option("--dagster-port", type=PORT, default=3000, show_default=True)
@click.option("--mlflow-port", type=PORT, default=5000, show_default=True)
@common_options
def ui(common: Common, dagster_port: int, mlflow_port: int) -> None:
    """Open Dagster and MLflow together, on loopback."""
    from altcg_core.data.reading import InputSettings
    from altcg_core.publishing.records import records_of
    from altcg_core.runtime.processes import LOOPBACK, local_server
    from altcg_core.stages.input import read_tables
    from altcg_dagster.demo_data import NOTICE, with_demo_data
    from altcg_dagster.instance import dagster_home, open_instance
    from altcg_dagster.tracking.store import is_server, runs_address, tracking_store, tracking_uri

    ports = {"dagster": dagster_port, "mlflow": mlflow_port}
    links = [f"tracking.{name}_url=http://{LOOPBACK}:{port}" for name, port in ports.items()]
    common = replace(common, assignments=(*common.assignments, *links))
    if not (project := common.project()).has_data:
        click.echo(NOTICE, err=True)
        project = with_demo_data(common.invocation()).project()
    home, uri = project.home, tracking_uri(project)
    with suppress(AltcgError):  # The partitions follow the log, and Dagster would not wait for a large one.
        if not project.settings.of(InputSettings).events.is_remote or not records_of(home):
            read_tables(project)
    open_instance(home).dispose()  # Sets it up, and closes the runs that died with the last daemon.
    with tracking_store(project) as (_, experiment):
        runs = f"{runs_address(project, experiment)}?workflowType=machine_learning"
    # A tick reads the input, which for a large log takes longer than Dagster's one minute.
    patience = {f"DAGSTER_{kind}_GRPC_TIMEOUT_SECONDS": "3600" for kind in ("SCHEDULE", "SENSOR")}
    environment = (patience | dict(os.environ)) | {
        "DAGSTER_HOME": str(dagster_home(home)),
        "ALTCG_HOME": str(home.folder),
        "ALTCG_CONFIG": str(common.config.resolve()) if common.config else "",
        "ALTCG_SET": json.dumps(common.assignments),
        "MLFLOW_BACKEND_STORE_URI": uri,  # Not an argument, since it may hold a password.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    servers = {"Dagster": (["dagster", "dev", "--module-name", "altcg_dagster.definitions"], dagster_port)}
    if not is_server(uri):
        servers["MLflow"] = (["mlflow", "server", "--workers", "1", "--no-serve-artifacts"], mlflow_port)
    with ExitStack() as stack:
        running = {}
        for name, (arguments, port) in servers.items():
            command = [sys.executable, "-m", *arguments, "--host", LOOPBACK, "--port", str(port)]
            log = home.folder / "logs" / f"{name.lower()}.log"
            running[log] = stack.enter_context(local_server(name, command, port, log, environment))
        click.echo(f"Dagster: http://{LOOPBACK}:{dagster_port}\nMLflow: {runs}\nPress Ctrl-C to stop.")
        while not (stopped := [log for log, process in running.items() if process.poll() is not None]):
            time.sleep(0.5)
        raise AltcgError(f"A server stopped. Its log is {stopped[0]}.")
