"""From the user's tables to the `input` artifact."""

from pathlib import Path

from altcg_core.config.project import Project
from altcg_core.data.as_of import snapshot_sizes
from altcg_core.data.events import encode_log
from altcg_core.data.reading import InputReport, InputSettings, input_fingerprint, read_input
from altcg_core.data.windows import Timeline, WindowSettings
from altcg_core.runtime.memory import trim_memory
from altcg_core.store.artifacts import Artifact, BuildResult

_REPORT, _DIGESTS = "report.json", "digests.json"


def read_tables(project: Project) -> Artifact:
    settings, threads = project.settings.of(InputSettings), project.settings.threads

    def write(folder: Path) -> BuildResult:
        report = read_input(project.data, settings, folder, threads)
        (folder / _REPORT).write_text(report.model_dump_json(), "utf-8")
        trim_memory()
        encode_log(folder, threads)
        rows = {name: table.rows_kept for name, table in report.tables.items()}
        sizes = snapshot_sizes(folder / "listings.parquet")
        dated = {"snapshots": sorted(filter(None, sizes)), "distinct_listings": max(sizes.values())}
        kinds = {"simulated": report.simulated, "events_are_reviews": report.events_are_reviews}
        return BuildResult({"rows": sum(rows.values()), **rows, **dated, **kinds}, report.notices)

    fingerprint = input_fingerprint(project.data, settings, project.home.cache / _DIGESTS)
    return project.home.store.build("input", {"fingerprint": fingerprint}, {}, write)


def report_of(data: Artifact) -> InputReport:
    return InputReport.model_validate_json((data.path / _REPORT).read_text("utf-8"))


def timeline(project: Project, data: Artifact) -> Timeline:
    report = report_of(data)
    return Timeline.of(report.first_event, report.last_event, project.settings.of(WindowSettings))
