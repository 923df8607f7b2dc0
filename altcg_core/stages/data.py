"""From the user's files to a fold's catalog, events, graph and truth."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.data import catalog as catalog_file
from altcg_core.data.as_of import Snapshot, snapshot_size, snapshot_sizes, snapshots_in_force, write_catalog
from altcg_core.data.catalog import Catalog
from altcg_core.data.events import CRAWLER_LISTINGS, Events, encode_log, events_between, logged_rows, microseconds
from altcg_core.data.graph import Graph
from altcg_core.data.impressions import Impressions, impressions_between
from altcg_core.data.production import load_production, store_production
from altcg_core.data.reading import InputReport, InputSettings, input_fingerprint, read_input
from altcg_core.data.schema import EventType
from altcg_core.data.truth import Truth
from altcg_core.data.view import AsOfView
from altcg_core.data.windows import Timeline, Window, WindowSettings
from altcg_core.errors import AltcgError
from altcg_core.evaluation.metrics import inverse_propensities
from altcg_core.runtime.memory import cache_last, trim_memory, unload_all
from altcg_core.runtime.parallel import in_parallel, together
from altcg_core.runtime.workers import Workers
from altcg_core.stages.previews import PREVIEW_ROWS, describe_lists
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Artifact, BuildResult, open_artifact
from altcg_core.store.lists import write_lists

WEIGHTS = "weights.parquet"
_REPORT, _DIGESTS, _LOGGED_ROWS = "report.json", "digests.json", "logged_rows.parquet"


def read(project: Project) -> Artifact:
    settings, threads = project.settings.of(InputSettings), project.settings.threads

    def write(folder: Path) -> BuildResult:
        report = read_input(project.data, settings, folder, threads)
        (folder / _REPORT).write_text(report.model_dump_json(), "utf-8")
        trim_memory()
        encode_log(folder, threads)
        rows = {name: table.rows_kept for name, table in report.tables.items()}
        sizes = snapshot_sizes(folder / "listings.parquet")
        dated = {"snapshots": sorted(filter(None, sizes)), "distinct_listings": max(sizes.values())}
        return BuildResult({"rows": sum(rows.values()), **rows, **dated, "simulated": report.simulated}, report.notices)

    fingerprint = input_fingerprint(project.data, settings, project.home.cache / _DIGESTS)
    data = project.home.store.build("input", {"fingerprint": fingerprint}, {}, write)
    if not data.result.summary["snapshots"]:
        project.snapshots.keep(_undated_snapshot(project, data), data.name)
    return data


def report_of(data: Artifact) -> InputReport:
    return InputReport.model_validate_json((data.path / _REPORT).read_text("utf-8"))


def timeline(project: Project, data: Artifact) -> Timeline:
    report = report_of(data)
    return Timeline.of(report.first_event, report.last_event, project.settings.of(WindowSettings))


def snapshots_of(project: Project, data: Artifact) -> tuple[Snapshot, ...]:
    """In order: the input's own, or else those that earlier runs kept and the undated catalog."""
    if dated := data.result.summary["snapshots"]:
        return tuple(Snapshot(date.fromisoformat(day), data.path / "listings.parquet") for day in dated)
    present = _undated_snapshot(project, data)
    return (*project.snapshots.before(present), present)


def catalog(project: Project, data: Artifact, cutoff: date, fold: int) -> Artifact:
    days, threads = timeline(project, data), project.settings.threads
    moment = days.window(cutoff, fold).cutoff
    in_force = snapshots_in_force(list(snapshots_of(project, data)), moment)
    is_needed = fold <= days.settings.most_folds(snapshot_size(in_force[-1]))
    has_calendar = data.result.summary["calendar"] > 0
    calendar = data.path / "calendar.parquet" if has_calendar and moment >= days.end else None

    def write(folder: Path) -> BuildResult:
        unload_all()
        references = data.path / "references.parquet" if data.result.summary["references"] else None
        file = folder / catalog_file.FILE
        notices = write_catalog(file, in_force if is_needed else [], calendar, references, moment, threads)
        trim_memory()
        known = Catalog.load(folder)
        save_arrays(folder / _LOGGED_ROWS, {"row": logged_rows(data.path, known)})
        if not len(known) and not fold:
            raise AltcgError(f"No listing exists at {cutoff}: every `listed_at` is later. Choose a later cutoff.")
        if has_calendar and not calendar:
            notices.append(f"The calendar dates from {days.end.date()}, so it is withheld at earlier cutoffs.")
        if not len(known.references) and not fold:
            raise AltcgError(f"None of the listings in the `references` table exists at {cutoff}.")
        shown = next(known.batches(["listing_id", "title", "property_type", "city", "price"], PREVIEW_ROWS), None)
        summary = {"rows": len(known), "references": len(known.references), "snapshot": in_force[-1].day}
        return BuildResult(summary, notices, shown.to_pylist() if shown else [])

    used = {
        "cutoff": moment,
        "needed": is_needed,
        "snapshots": [(s.day, s.file.name) for s in in_force],
        "calendar": bool(calendar),
    }
    return project.home.store.build("catalog", used, {"input": data}, write)


def events(project: Project, data: Artifact, listings: Artifact, cutoff: date, fold: int) -> Artifact:
    window, has_production = timeline(project, data).window(cutoff, fold), data.result.summary["production"] > 0

    def write(folder: Path) -> BuildResult:
        (kept, counts), shown = _between(project, data, listings, window.start, window.cutoff)
        together(project.settings.threads, partial(kept.save, folder), partial(shown.save, folder))
        if has_production:
            store_production(data.path, folder, load_catalog(listings.path), window.cutoff, undated_too=not fold)
        by_type = np.bincount(kept.types, minlength=len(EventType))
        preview = [{"event_type": kind.name.lower(), "events": int(by_type[kind])} for kind in EventType]
        summary = {"rows": len(kept), "from": window.start, "until": window.cutoff, **counts}
        return BuildResult(summary, _crawler_notices(counts, window.start, window.cutoff), preview)

    used = {"start": window.start, "cutoff": window.cutoff, "production": has_production and {"present": not fold}}
    return project.home.store.build("events", used, {"input": data, "catalog": listings}, write)


def graph(project: Project, history: Artifact) -> Artifact:
    listings = history.input("catalog")

    def write(folder: Path) -> BuildResult:
        def link(name: str) -> dict[str, Any]:
            groups = getattr(log, name)
            edges = Graph.of(groups, log.rows, listings.result.summary["rows"])
            edges.save(folder, name)
            return {"kind": name, "count": int(groups.max(initial=-1)) + 1, "edges": len(edges.rows)}

        log = Events.load(history.path)
        preview = list(in_parallel(link, ("users", "sessions"), project.settings.threads, "graph"))
        return BuildResult({"rows": sum(row["edges"] for row in preview)}, preview=preview)

    return project.home.store.build("graph", {}, {"events": history, "catalog": listings}, write)


def truth(project: Project, data: Artifact, listings: Artifact, cutoff: date, fold: int) -> Artifact:
    window = timeline(project, data).window(cutoff, fold)

    def write(folder: Path) -> BuildResult:
        known = load_catalog(listings.path)
        (later, counts), shown = _between(project, data, listings, window.cutoff, window.end)
        everyone = np.arange(len(known), dtype=np.int32)
        stored = write_lists(folder, everyone, Truth(known, later).of, Workers(project.settings.threads), "truth")
        if len(shown.rows) and not fold:
            save_arrays(folder / WEIGHTS, {"weight": inverse_propensities(shown, len(known))})
        result = describe_lists(stored, known, None)
        summary = result.summary | {"from": window.cutoff, "until": window.end, "events": len(later)}
        return BuildResult(summary, _crawler_notices(counts, window.cutoff, window.end), result.preview)

    used = {"cutoff": window.cutoff, "end": window.end, "judges": not fold}
    return project.home.store.build("truth", used, {"input": data, "catalog": listings}, write)


@cache_last
def load_catalog(folder: Path) -> Catalog:
    return Catalog.load(folder)


def catalog_of(artifact: Artifact) -> Catalog:
    """Of a graph or a truth."""
    return load_catalog(artifact.input("catalog").path)


@cache_last
def load_view(graph_folder: Path) -> AsOfView:
    """Artifacts never change, so the steps of a fold can share one view."""
    stored = open_artifact(graph_folder)
    history = stored.input("events")
    start, cutoff = (datetime.fromisoformat(history.settings[name]) for name in ("start", "cutoff"))
    listings = load_catalog(stored.input("catalog").path)
    production = load_production(history.path, len(listings)) if history.settings["production"] else None
    log, shown = Events.load(history.path), Impressions.load(history.path)
    return _StoredView(Window(start, cutoff, cutoff), listings, log, shown, graph_folder, production)


@dataclass(frozen=True, eq=False)
class _StoredView(AsOfView):
    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker reads it from the store for itself."""
        return load_view, (self.stored_graph,)


def _between(project: Project, data: Artifact, listings: Artifact, start: datetime, stop: datetime) -> list[Any]:
    """The events with their counts, and the impressions."""
    rows = load_arrays(listings.path / _LOGGED_ROWS)["row"]
    stop = stop if listings.result.summary["rows"] else start
    return together(
        project.settings.threads,
        partial(events_between, data.path, rows, start, stop),
        partial(impressions_between, data.path, rows, microseconds(start), microseconds(stop)),
    )


def _undated_snapshot(project: Project, data: Artifact) -> Snapshot:
    return Snapshot(timeline(project, data).end.date(), data.path / "listings.parquet")


def _crawler_notices(counts: dict[str, int], start: datetime, stop: datetime) -> list[str]:
    if not counts["crawlers"]:
        return []
    return [
        f"From {start.date()} to {stop.date()}, {counts['crawlers']:,} user(s) with over {CRAWLER_LISTINGS:,} "
        f"listings were set aside as crawlers ({counts['crawler_events']:,} events)."
    ]
