"""One MLflow run for each A/B test. Every readout adds a step to its metrics, and replaces its page."""

import socket
import time
from typing import TYPE_CHECKING

from altcg_core.ab_tests.readout import Readout
from altcg_core.config.project import Project
from altcg_core.config.settings import flattened
from altcg_core.evaluation.report import render_readouts
from altcg_core.store.atomic import digest
from altcg_dagster.tracking.store import runs_address, write_once

if TYPE_CHECKING:
    from mlflow import MlflowClient

_OF_A_RATE = {"value", "low", "high", "difference", "difference_low", "difference_high", "lift"}


def figures_of(readout: Readout) -> dict[str, float]:
    """Its numbers, by names such as `click_rate/new/lift`."""
    figures = readout.model_dump(include={"travellers", "split_p", "crossed", "needed", "days_left"}, exclude_none=True)
    for rate in readout.rates:
        figures[f"travellers_of/{rate.arm}"] = rate.travellers
        own = rate.model_dump(include=_OF_A_RATE, exclude_none=True)
        figures |= {f"{rate.rate}/{rate.arm}/{name}": value for name, value in own.items()}
    return figures


def track_readout(project: Project, readout: Readout) -> str:
    """Returns the address of the test's run."""

    def write(client: "MlflowClient", experiment: str) -> str:
        from mlflow.entities import Metric, RunTag

        own = {"ab_test": readout.name, "ab_test_home": digest([socket.gethostname(), project.home.folder])}
        found = client.search_runs([experiment], " and ".join(f"tags.{n} = '{value}'" for n, value in own.items()))
        run_id = (
            found[0] if found else client.create_run(experiment, None, own, f"A/B test {readout.name}")
        ).info.run_id
        # Settings are tags, since a test's shares may be raised and a parameter cannot change.
        tags = flattened(readout.test.model_dump(mode="json")) | {"state": readout.state}
        tags |= {"data": "simulated" if readout.simulated else "real"}
        tags |= {"mlflow.note.content": " ".join([readout.headline, *readout.sentences])}
        now, day = int(time.time() * 1_000), round(readout.days)
        metrics = [Metric(name, float(value), now, day) for name, value in figures_of(readout).items()]
        try:
            client.log_batch(run_id, metrics, tags=[RunTag(name, str(value)) for name, value in tags.items()])
            client.log_text(run_id, render_readouts([readout]), "readout.html")
        except Exception:
            client.set_terminated(run_id, "FAILED")
            raise
        client.set_terminated(run_id, "FINISHED")
        return f"{runs_address(project, experiment)}/{run_id}"

    return write_once(project, ["readout", readout.name], readout.model_dump(mode="json"), write)
