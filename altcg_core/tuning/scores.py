"""The stored score of each trial, and the removal of the large files that it took."""

import shutil
from collections import deque
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path

from altcg_core.config.operations import HomeSettings
from altcg_core.config.settings import Settings
from altcg_core.publishing.backtests import backtest_identity
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.retention import Retention
from altcg_core.publishing.versions import version_of
from altcg_core.stages.evaluation import FINISHED
from altcg_core.store.artifacts import Artifact, BuildResult

Judge = Callable[[RunPlan, date], Mapping[str, Artifact]]
"""Builds the lists of a plan's one system at a cutoff, and gives the metrics of each stage."""
Metrics = dict[str, dict[str, float]]
"""By truth and name."""

_RECENT_BUILDS = 8


class TrialScores:
    """Judges settings once. Only the work of the first trial and of the latest few is kept for others to reuse."""

    def __init__(self, plan: RunPlan, system: str, tables: Artifact, judge: Judge) -> None:
        self._plan, self._system, self._tables, self._judge = plan, system, tables, judge
        self._home = plan.project.home
        self._kept = {folder.name for folder in self._home.store.folders()}
        self._made, self._recent = set[str](), deque[set[str]](maxlen=_RECENT_BUILDS)

    def of(self, settings: Settings, cutoff: date) -> Metrics:
        plan = self._plan.as_trial(settings, self._system)

        def write(_folder: Path) -> BuildResult:
            stages = self._judge(plan, cutoff)
            self._recent.append({name for metrics in stages.values() for name in metrics.lineage()})
            self._made |= self._recent[-1]
            return BuildResult(stages[FINISHED].result.summary)

        read = version_of(plan.project, self._tables, plan.systems, cutoff, judged=True).name
        used = {"cutoff": cutoff, "read": read, "identity": backtest_identity(settings, plan.systems)}
        score = self._home.store.build("score", used, {}, write)
        self._remove(self._made.difference(*self._recent))
        return score.result.summary

    def keep_work(self) -> None:
        """Keeps all that was built so far for good."""
        self._kept |= self._made

    def remove_work(self) -> None:
        self._remove(self._made)

    def _remove(self, names: set[str]) -> None:
        """Whatever another run has recorded in the meantime stays."""
        if names := names - self._kept:
            needed = Retention(self._home, self._plan.project.settings.of(HomeSettings).keep_cutoffs).manifests
            for name in names - needed:
                shutil.rmtree(self._home.store.folder / name, ignore_errors=True)
            self._made -= names
