"""Making the readouts of a home's A/B tests, and keeping the latest of each."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from altcg_core.ab_tests.outcomes import NO_OUTCOMES, outcomes_of
from altcg_core.ab_tests.readout import Readout, read_out
from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.database import connect, explained_errors
from altcg_core.data.served_log import ServedLog
from altcg_core.stages.input import report_of
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import write_json
from altcg_core.store.home import Home


def make_readout(project: Project, tables: Artifact, name: str) -> Readout:
    """Reads one test out against this input, and keeps the result.

    A test that has ended keeps its last readout once `altcg prune` has begun to remove its days of the served log.
    """
    settings, report, log = project.settings, report_of(tables), ServedLog(project.home)
    test, until = settings.of(ServingSettings).ab_tests[name], report.last_event or datetime.min
    with (
        log.reading(test.start) as served,
        tempfile.TemporaryDirectory() as scratch,
        explained_errors(str(log.folder)),
        connect(Path(scratch), settings.threads, settings.of(InputSettings).memory_gb) as db,
    ):
        outcomes = outcomes_of(db, name, test, served, tables.path, until) if served else NO_OUTCOMES
    readout = read_out(name, test, outcomes, until).model_copy(update={"simulated": report.simulated})
    kept = next((own for own in kept_readouts(project.home) if own.name == name), None)
    if kept and test.end <= datetime.now(UTC).date() and readout.travellers < kept.travellers:
        return kept
    write_json(_folder(project.home) / f"{name}.json", readout.model_dump(mode="json"))
    return readout


def kept_readouts(home: Home) -> list[Readout]:
    """The last readout of each test that the home has had, the latest first."""
    found = []
    for file in sorted(_folder(home).glob("[!.]*.json")):
        with suppress(ValidationError):  # The next readout writes it again.
            found.append(Readout.model_validate_json(file.read_bytes()))
    return sorted(found, key=lambda own: (own.until, own.test.start), reverse=True)


def _folder(home: Home) -> Path:
    return home.folder / "ab_tests"
