"""Answering a repeated `altcg run` from what the last one printed. Loading the pipeline alone takes longer."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from altcg_core.errors import AltcgError
from altcg_core.runtime.code import installed_version
from altcg_core.store.artifacts import Store
from altcg_core.store.atomic import digest, read_json, write_json
from altcg_core.store.disk import files_in
from altcg_dagster.tracking_store import LOCAL_FILE, URI_VARIABLE, client_of, tracking_uri

if TYPE_CHECKING:
    from altcg_core.config.project import Project
    from altcg_dagster.runs import Outcome

_FILE = "receipt.json"
_FOLDERS = ("live", "cutoffs", "partitions", "findings", "judged", "models", "snapshots")
_POINTERS = ("last_run.json", "report.html", f"{LOCAL_FILE}*", *(f"{folder}/**/*.*" for folder in _FOLDERS))


class Receipt:
    """`asked` is what the command names each time. `given` is what a later command may leave to the home's memory."""

    def __init__(self, home: Path, config: Path, asked: dict[str, Any], given: dict[str, Any]) -> None:
        self._home, self._given = home.resolve(), digest(given) if any(given.values()) else None
        code = [installed_version(), _stamps(Path(__file__).parent.rglob("*.py"))]
        text = config.read_bytes() if config.is_file() else None
        self._request = digest([asked, config.resolve(), text, os.environ.get(URI_VARIABLE), code])
        self._watched: dict[str, Any] = {}

    def printed(self) -> dict[str, Any] | None:
        """What the last run printed, if this one would find all of its work done."""
        last = read_json(self._home / _FILE)
        if not last or last["request"] != self._request or self._given not in (None, last["given"]):
            return None
        if last["day"] not in (None, _today()) or last["pointers"] != self._pointers():
            return None
        store = Store(self._home / "artifacts")
        whole = last["files"] == _input_stamp(last["data"], last["tables"]) and all(map(store.find, last["artifacts"]))
        return last["printed"] if whole and self._is_tracked(last["runs"]) else None

    def watch(self, project: "Project") -> None:
        """Call it before the input is read, so that a change during the run counts as one."""
        from altcg_core.data.reading import InputSettings, open_input

        settings = project.settings.of(InputSettings)
        if not settings.has_remote_table:  # No file shows that a database has changed.
            with open_input(project.data, settings) as opened:
                data, tables = str(project.data), [location.label for location in opened.locations.values()]
            self._watched = {"data": data, "tables": tables, "files": _input_stamp(data, tables), "day": _today()}

    def keep(self, project: "Project", outcome: "Outcome", printed: dict[str, Any]) -> None:
        from altcg_core.publishing.publication import input_of
        from altcg_core.store.home import in_use

        home, systems, stamps = project.home, list(outcome.metrics), self._pointers()
        lists = [home.find(name, day).artifact for name in systems for day in (outcome.cutoff, outcome.built)]
        live = [built.artifact for built in home.live_systems() if built.system in systems]
        remembered = digest(home.last_run()["settings"]) == digest(project.settings.given | {"data": project.data})
        if not (self._watched and remembered and outcome.artifacts.issuperset([*lists, *live])):
            return  # Another run shares the home, and has had the last word.
        used = outcome.artifacts.union(*(in_use(home.store.get(own)) for own in lists))
        local = tracking_uri(project) == f"sqlite:///{home.folder / LOCAL_FILE}"
        fields: dict[str, Any] = {
            "request": self._request,
            "given": self._given,
            "printed": printed,
            "pointers": stamps,
        }
        fields |= {"artifacts": sorted(used), "runs": [] if local else list(outcome.mlflow_runs)}
        # With no events, the end of the data is today.
        timeless = {"day": None} if input_of(home.store.get(lists[0])).result.summary["events"] else {}
        write_json(self._home / _FILE, self._watched | fields | timeless)

    def _pointers(self) -> str:
        return _stamps(file for pattern in _POINTERS for file in self._home.glob(pattern) if file.name[0] != ".")

    def _is_tracked(self, runs: list[str]) -> bool:
        """The home's own MLflow file is among the pointers. Any other store is asked."""
        if not runs:
            return True
        chosen = read_json(self._home / "last_run.json")["settings"].get("tracking", {}).get("uri")
        with suppress(AltcgError), client_of(chosen or os.environ[URI_VARIABLE]) as client:
            found = [client.get_run(run_id).info for run_id in runs]
            return all((info.status, info.lifecycle_stage) == ("FINISHED", "active") for info in found)
        return False


def _input_stamp(data: str, tables: list[str]) -> str:
    """The tables' files, and the names in the data folder, where a new table would appear."""
    names = sorted(path.name for path in Path(data).glob("[!.]*"))
    return digest([names, _stamps(file for table in tables for file in files_in(Path(table)))])


def _stamps(files: Iterable[Path]) -> str:
    stamps = {}
    for file in files:
        with suppress(FileNotFoundError):
            stat = file.stat()
            stamps[str(file)] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    return digest(stamps)


def _today() -> str:
    return str(datetime.now(UTC).date())
