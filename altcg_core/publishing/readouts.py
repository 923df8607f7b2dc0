"""Making the readouts of a home's A/B tests, and keeping the latest of each."""

import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from altcg_core.ab_tests.outcomes import NO_OUTCOMES, outcomes_of
from altcg_core.ab_tests.readout import Readout, read_out
from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.database import connect, explained_errors
from altcg_core.data.served_log import ServedLog
from altcg_core.evaluation.report import render_readouts
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.records import records_of
from altcg_core.stages.input import report_of
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import replacing, write_json
from altcg_core.store.home import Home


def input_for_readouts(invocation: Invocation, is_fresh: bool) -> Artifact:
    """The deployment's input as it is now. If the live lists are fresh, theirs need not be read again."""
    plan = invocation.plan()
    latest = max(plan.base.lists.values(), key=lambda record: record.at) if is_fresh and plan.base else None
    return (latest and plan.project.home.store.find(latest.input)) or plan.read_recent()


def make_readout(project: Project, tables: Artifact, name: str) -> Readout:
    """Reads one test out against this input, and keeps the result.

    Once a test has ended and its last bookings are in, its readout stays as it is, and needs the served log no more.
    """
    settings, report, log = project.settings, report_of(tables), ServedLog(project.home)
    test, until = settings.of(ServingSettings).ab_tests[name], report.last_event or datetime.min
    for kept in kept_readouts(project.home):
        if (kept.name, kept.test) == (name, test) and (kept.until.date() - test.end).days > test.booking_days:
            return kept
    with (
        log.reading(test.start) as served,
        tempfile.TemporaryDirectory() as scratch,
        explained_errors(str(log.folder)),
        connect(Path(scratch), settings.threads, settings.of(InputSettings).memory_gb) as db,
    ):
        outcomes = outcomes_of(db, name, test, served, tables.path, until) if served else NO_OUTCOMES
    readout = read_out(name, test, outcomes, until).model_copy(update={"simulated": report.simulated})
    write_json(_folder(project.home) / f"{name}.json", readout.model_dump(mode="json"))
    return readout


def kept_readouts(home: Home) -> list[Readout]:
    """The last readout of each test that the home has had, the latest first."""
    found = []
    for file in sorted(_folder(home).glob("[!.]*.json")):
        with suppress(ValidationError):  # The next readout writes it again.
            found.append(Readout.model_validate_json(file.read_bytes()))
    return sorted(found, key=lambda own: (own.until, own.test.start), reverse=True)


def write_readouts_alone(home: Home, file: Path) -> bool:
    """Writes the report of a home that has readouts but no backtest. Returns whether it is such a home."""
    if not (readouts := kept_readouts(home)) or any(record.backtest for record in records_of(home)):
        return False
    with replacing(file) as unfinished:
        unfinished.write_text(render_readouts(readouts), "utf-8")
    return True


def _folder(home: Home) -> Path:
    return home.folder / "ab_tests"
