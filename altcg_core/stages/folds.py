"""From the input to a fold's catalog, events and interaction graph."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.data import catalog as catalog_file
from altcg_core.data.as_of import Snapshot, last_change, snapshot_days, snapshot_size, snapshots_in_force, write_catalog
from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events, bot_notices, events_between, logged_rows
from altcg_core.data.graph import Graph
from altcg_core.data.impressions import Impressions, impressions_between
from altcg_core.data.overrides import PINNED
from altcg_core.data.own_tables import store_lists
from altcg_core.data.reading import InputSettings
from altcg_core.data.schema import NAMED_TABLES, EventType, kind_of
from altcg_core.data.windows import midnight
from altcg_core.errors import AltcgError
from altcg_core.runtime.memory import trim_memory, unload_all
from altcg_core.runtime.parallel import in_parallel, run_concurrently
from altcg_core.stages.input import timeline
from altcg_core.stages.previews import PREVIEW_ROWS
from altcg_core.stages.views import load_catalog
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Artifact, BuildResult

_LOGGED_ROWS = "logged_rows.parquet"


def snapshots_of(project: Project, data: Artifact) -> tuple[Snapshot, ...]:
    """The catalog's snapshots in order: the input's own, or else those that earlier runs kept and the present one."""
    if dated := data.result.summary["snapshots"]:
        return tuple(Snapshot(date.fromisoformat(day), data.path / file) for day, file in dated.items())
    present = _undated_snapshot(project, data)
    return (*project.snapshots.before(present), present)


def keep_snapshot(project: Project, data: Artifact) -> None:
    """Keeps a copy of an undated catalog for later backtests. Only input that went live is kept."""
    if not data.result.summary["snapshots"]:
        project.snapshots.keep(_undated_snapshot(project, data), data.name)


def catalog(project: Project, data: Artifact, cutoff: date, fold: int) -> Artifact:
    """The listings as they were known at a fold's cutoff."""
    days, threads = timeline(project, data), project.settings.threads
    moment = days.window(cutoff, fold).cutoff
    # Nothing can leak at the end of the log, and lists for a site must hold today's homes even if the log lags.
    tonight = midnight(datetime.now(UTC).date()) + timedelta(days=1)
    known_until = max(moment, tonight) if moment >= days.end and not fold else moment
    in_force = snapshots_in_force(list(snapshots_of(project, data)), known_until)
    if known_until > moment:  # So that the artifact's name does not follow the clock.
        known_until = max(moment, last_change(in_force, known_until))
    size, seed = snapshot_size(in_force[-1]) if fold else 0, project.settings.seed + fold
    most = days.fold_listings(cutoff, fold, size) if fold else None
    most = most if most and (most < size or len(in_force) > 1) else None
    has_calendar = data.result.summary["calendar"] > 0
    calendar = data.path / "calendar.parquet" if has_calendar and moment >= days.end else None

    def write(folder: Path) -> BuildResult:
        unload_all()
        file = folder / catalog_file.FILE
        outcomes = project.settings.of(InputSettings).listings.outcomes  # The input's name covers them.
        notices = write_catalog(file, in_force, calendar, data.path, moment, known_until, threads, outcomes, most, seed)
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
        summary |= {"before_cut": max(size, len(known))} if most and len(known) >= most else {}
        summary |= {"pins": True} if PINNED in known.table.column_names else {}
        return BuildResult(summary, notices, shown.to_pylist() if shown else [])

    used = {
        "cutoff": moment,
        "known_until": known_until,
        "cut": most and {"listings": most, "seed": seed},
        "snapshots": [(s.day, s.file.name) for s in in_force],
        "calendar": bool(calendar),
    }
    return build_table(project, "catalog", used, {"input": data}, write)


def events(project: Project, data: Artifact, listings: Artifact, cutoff: date, fold: int) -> Artifact:
    """The events and impressions of a fold's training window, and the team's own lists as of its cutoff."""
    days = timeline(project, data)
    window, kinds = days.window(cutoff, fold), ("production", *NAMED_TABLES)
    own = [data.path / f"{name}.parquet" for name, n in data.result.summary.items() if kind_of(name) in kinds and n]
    until = window.cutoff.date()
    if window.cutoff >= days.end and not fold:  # As with the catalog, lists for a site use the newest.
        until = max([until, *(day for file in own for day in snapshot_days(file) if day <= datetime.now(UTC).date())])

    def write(folder: Path) -> BuildResult:
        (kept, counts), shown = between(project, data, listings, window.start, window.cutoff)
        run_concurrently(project.settings.threads, partial(kept.save, folder), partial(shown.save, folder))
        for file in (file for file in own if kind_of(file.name) != "embeddings"):
            store_lists(file, folder, load_catalog(listings.path), until, undated_too=not fold)
        by_type = np.bincount(kept.types, minlength=len(EventType))
        preview = [{"event_type": kind.name.lower(), "events": int(by_type[kind])} for kind in EventType]
        summary = {"rows": len(kept), "from": window.start, "until": window.cutoff, "tables_until": until, **counts}
        summary["events_are_reviews"] = data.result.summary["events_are_reviews"]
        return BuildResult(summary, bot_notices(counts, window.start, window.cutoff), preview)

    used = {"start": window.start, "cutoff": window.cutoff, "own_tables": own and {"until": until, "present": not fold}}
    return build_table(project, "events", used, {"input": data, "catalog": listings}, write)


def graph(project: Project, history: Artifact) -> Artifact:
    """Which users and sessions touched which listings, in an `events` artifact."""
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

    return build_table(project, "graph", {}, {"events": history, "catalog": listings}, write)


def build_table(
    project: Project, kind: str, used: dict[str, Any], inputs: dict[str, Artifact], write: Callable[[Path], BuildResult]
) -> Artifact:
    """Store one of a fold's tables. Where there is a cluster, one of its workers builds it."""
    return project.home.store.build(kind, used, inputs, wraps(write)(partial(project.settings.workers.fill, write)))


def between(
    project: Project, data: Artifact, listings: Artifact, start: datetime, stop: datetime
) -> tuple[tuple[Events, dict[str, int]], Impressions]:
    """The events of `[start, stop)` with counts of what was set aside, and the impressions. Bots are in neither."""
    rows, size = load_arrays(listings.path / _LOGGED_ROWS)["row"], listings.result.summary["rows"]
    stop = stop if size else start
    kept, counts, bots = events_between(data.path, rows, size, start, stop)
    return (kept, counts), impressions_between(data.path, rows, start, stop, bots)


def _undated_snapshot(project: Project, data: Artifact) -> Snapshot:
    return Snapshot(timeline(project, data).end.date(), data.path / "listings.parquet")
