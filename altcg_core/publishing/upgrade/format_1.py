"""From format 1's folders of pointers to a deployment and records."""

from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings, SettingsDict, as_stored
from altcg_core.errors import AltcgError
from altcg_core.publishing.deployment import Deployment, DeploymentHistory, reads_demo_data
from altcg_core.publishing.gate import facts_of
from altcg_core.publishing.records import Backtest, Declaration, ListsRecord
from altcg_core.publishing.upgrade.format_1_settings import settings_behind
from altcg_core.stages.evaluation import stages_of
from altcg_core.stages.lineage import input_of
from altcg_core.store.artifacts import UnreadableError
from altcg_core.store.atomic import read_json
from altcg_core.store.home import Home

LAST_RUN, EXPERIMENT = "last_run.json", "before-upgrade"
_BY_CUTOFF = ("cutoffs/{}/*.json", "models/{}/*.json", "findings/{}.json", "judged/{}.json", "partitions/{}/**/*.*")
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"

Pointer = dict[str, Any]


def convert(home: Home, history: DeploymentHistory) -> None:
    """Fills the history from the pointers under `live/`, and writes a record for each of the other lists."""
    last_run: SettingsDict = {"settings": {}, "config": {}, "systems": []} | (read_json(home.folder / LAST_RUN) or {})
    last_run |= {name: as_stored(last_run[name]) for name in ("settings", "config")}
    pointers = {file: _pointer(file) for file in sorted(home.folder.glob("live/*.json"))}
    if damaged := [file for file, pointer in pointers.items() if not pointer]:
        raise AltcgError(f"{damaged[0]} is damaged, so the home cannot be upgraded. Restore the file, or delete it.")
    order = list(dict.fromkeys([*last_run["systems"], *(file.stem for file in pointers)]))
    stacks = {
        file.stem: [own["live"], *own["previous"]]
        for file, own in sorted(pointers.items(), key=lambda p: order.index(p[0].stem))
    }
    deployments: list[Deployment] = []
    while stacks:
        tops = [stack[0] for stack in stacks.values()]
        with suppress(*[UnreadableError] * bool(deployments)):  # Earlier publications may have been pruned.
            deployments.append(_deployment(home, tops, last_run))
        # A rollback went back over the systems that were published last, from the same files and cutoff.
        latest = max((stack[0] for stack in stacks.values() if stack[1:]), key=lambda top: top["at"], default=None)
        stacks = (
            {n: s[1:] if s[1:] and _occasion(s[0]) == _occasion(latest) else s for n, s in stacks.items()}
            if latest
            else {}
        )
    history.live, history.previous = next(iter(deployments), None), deployments[1:]
    for gone in (pointer for own in pointers.values() for pointer in own["withdrawn"]):
        with suppress(UnreadableError):
            history.withdrawn += _deployment(home, [gone], last_run).lists.values()
    _convert_cutoffs(home, order)


def remove_pointers(home: Home) -> None:
    patterns = ["live/*.json", "receipt.json", "artifacts/.last-input", *(p.format(_DAY) for p in _BY_CUTOFF), LAST_RUN]
    for file in [file for pattern in patterns for file in home.folder.glob(pattern)]:
        if _pointer(file) or file.suffix == ".parquet" or file.name == LAST_RUN:
            file.unlink(missing_ok=True)
            with suppress(OSError):  # Each folder goes once it is empty.
                for folder in file.relative_to(home.folder).parents[:-1]:
                    (home.folder / folder).rmdir()


def _deployment(home: Home, pointers: list[Pointer], last_run: SettingsDict) -> Deployment:
    settings = settings_behind(home, pointers, last_run)
    declaration = Declaration(settings=settings, systems=[p["system"] for p in pointers], config=last_run["config"])
    project, lists = Project(home, Settings(settings)), {}
    for pointer in pointers:
        origin, system = pointer["origin"], pointer["system"]
        facts = facts_of(project, system, home.store.get(origin["lists"])) | {"log_end_since": origin["end_since"]}
        known = {"publication": pointer["artifact"], "facts": facts, "log_end": date.fromisoformat(origin["end"])}
        lists[system] = _record(home, declaration, pointer, origin["lists"]).model_copy(update=known)
    is_demo = reads_demo_data(declaration, home)
    return Deployment(declaration=declaration, lists=lists, is_demo=is_demo, at=max(p["at"] for p in pointers))


def _convert_cutoffs(home: Home, order: list[str]) -> None:
    """Their settings were not kept, so these lists can be read and reported on, but not published."""
    judged = {}
    for folder in home.store.folders():
        if metrics := folder.name.startswith("metrics-") and home.store.find(folder.name):
            judged[metrics.inputs["lists"]] = metrics.name
    studies = {study["cutoff"]: study for study in map(_pointer, home.folder.glob("findings/*.json")) if study}
    built = {(p["cutoff"], p["system"]): p for p in map(_pointer, home.folder.glob("cutoffs/*/*.json")) if p}
    for cutoff, study in studies.items():  # A pruned cutoff kept its findings.
        if found := home.store.find(study["findings"]):
            for system in found.settings["systems"]:
                with suppress(UnreadableError):
                    lists = found.input(f"of {system}").inputs["lists"]
                    built.setdefault((cutoff, system), study | {"system": system, "artifact": lists})
    for (cutoff, system), pointer in built.items():
        with suppress(UnreadableError):
            record = _record(home, Declaration(settings={}, systems=[*order, system]), pointer, pointer["artifact"])
            stages = stages_of(home.store.get(record.lists))
            record.metrics = {stage: judged[lists.name] for stage, lists in stages.items() if lists.name in judged}
            record.backtest = Backtest.model_validate(studies[cutoff]) if cutoff in studies else None
            record.save(home)


def _record(home: Home, declaration: Declaration, pointer: Pointer, lists: str) -> ListsRecord:
    known = {name: pointer[name] for name in ("system", "cutoff", "at")}
    tables = input_of(home.store.get(lists)).name
    return ListsRecord(
        experiment=EXPERIMENT, declaration=declaration, lists=lists, input=tables, log_end=date.max, **known
    )


def _occasion(pointer: Pointer) -> tuple[str, str]:
    return pointer["cutoff"], pointer["origin"]["fingerprint"]


def _pointer(file: Path) -> Pointer:
    """Empty for any file that format 1 did not write, as each of those holds a checksum."""
    fields = read_json(file)
    return fields if isinstance(fields, dict) and "checksum" in fields else {}
