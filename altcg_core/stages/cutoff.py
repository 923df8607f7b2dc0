"""Which stage feeds which, at one cutoff."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

from altcg_core.components import Component, Step
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.references import References
from altcg_core.data.windows import TRAIN_DAYS
from altcg_core.errors import AltcgError
from altcg_core.ranking.features.base import Family
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.runtime.parallel import run_concurrently
from altcg_core.stages import candidates, evaluation, folds, pools, ranking, reranking, training
from altcg_core.stages.input import timeline
from altcg_core.stages.lineage import is_model
from altcg_core.stages.steps import prepare
from altcg_core.stages.truth import build_truth
from altcg_core.store.artifacts import Artifact

Stage = TypeVar("Stage", bound=Callable[..., Artifact])
COSTLY_SETTINGS = {"tail_share": 0, "boost": None}
"""Settings of a system that trade recall for something else, and the value that turns each off."""


class EmptyWindowError(AltcgError):
    """A cutoff has no events to learn from, although the log has some."""


def _once(stage: Stage) -> Stage:
    """Remembers a stage's artifact, and passes its notices on."""

    @wraps(stage)
    def remembered(self: "CutoffStages", *arguments: Any) -> Artifact:
        if (key := (stage, arguments)) not in self.built:
            self.built[key] = stage(self, *arguments)
            for notice in self.built[key].result.notices:
                self.tell(f"At {self.cutoff}: {notice}" if is_model(self.built[key].kind) else notice)
        return self.built[key]

    return cast(Stage, remembered)


@dataclass
class CutoffStages:
    """The artifacts of one cutoff. Each method gives one, and first whatever it is made from that is not stored yet.

    So an asset never reads another run's result: all that it uses follows from its own run's settings and input.
    Fold 0 stands at the cutoff, and fold `n` stands `n` label windows earlier.
    """

    project: Project
    tables: Artifact
    cutoff: date
    tell: Callable[[str], None] = lambda _notice: None
    carried: Callable[[str], Mapping[str, Artifact]] = lambda _system: {}
    """A system's models from an earlier cutoff, by kind. They stand in for training."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    is_sampled: bool = False
    """Whether only a sample of the references gets finished lists, as in a backtest whose lists nobody asked for."""
    judged_before: date | None = None
    """An earlier cutoff that the same run has judged. Where it had enough labels, its rankers serve here too."""
    built: dict[Any, Artifact] = field(default_factory=dict)

    @_once
    def catalog(self, fold: int) -> Artifact:
        return folds.catalog(self.project, self.tables, self.cutoff, fold)

    @_once
    def events(self, fold: int) -> Artifact:
        events = folds.events(self.project, self.tables, self.catalog(fold), self.cutoff, fold)
        days = timeline(self.project, self.tables)
        # A sparse log is read further back, but that is no way to reach a log that ended long before the cutoff.
        is_long_over = (self.cutoff - days.end.date()).days >= (days.settings.train_days or TRAIN_DAYS)
        if not fold and self.tables.result.summary["events"] and (is_long_over or not events.result.summary["rows"]):
            raise EmptyWindowError(
                f"There is nothing to learn from at {self.cutoff}: its training window holds no event of a known "
                f"listing. The log covers {days.first.date()} up to {days.end.date()}. Choose another cutoff, or "
                "more `windows.train_days`."
            )
        return events

    @_once
    def graph(self, fold: int) -> Artifact:
        return folds.graph(self.project, self.events(fold))

    @_once
    def truth(self, fold: int) -> Artifact:
        return build_truth(self.project, self.tables, self.catalog(fold), self.cutoff, fold)

    @_once
    def step(self, system: str, step: Step, fold: int) -> Artifact:
        if not fold and (model := self.carried(system).get(step.name)):
            return model
        resources = {name: self.resources[name] for name in step.resources if name in self.resources}
        return prepare(self._of(system), step, self.graph(fold), self._steps(system, [step], fold), resources)

    @_once
    def source(self, system: str, name: str, fold: int) -> Artifact:
        depth, labels = self.project.settings.systems[system].source_depth, self.truth(fold) if fold else None
        steps = self._steps(system, [self.project.settings.registry.sources[name]], fold)
        has_future = self.cutoff < timeline(self.project, self.tables).end.date()
        return candidates.retrieve(self._of(system), name, depth, self.graph(fold), steps, labels, has_future)

    @_once
    def pool(self, system: str, fold: int) -> Artifact:
        """The fused lists, or the source's own where a system has just one and no ranker."""
        definition = self.project.settings.systems[system]
        sources = {name: self.source(system, name, fold) for name in definition.sources}
        if not definition.has_pool:
            return sources[definition.sources[0]]
        return pools.pool(self._of(system), definition, self.graph(fold), sources)

    def history(self, system: str) -> list[training.HistoryFold]:
        """The folds that a system's models learn from, the latest first. One machine finishes each before the next."""
        if self.carried(system):
            return []
        learner, found = self.learner(system), list[training.HistoryFold]()
        most = history_folds(self.project.settings, system)
        if self.project.settings.workers.cluster.scheduler:
            learner._build_tables_at_once(min(most, 2) if self._enough_lists(system) else most)
        while len(found) < most and not self._is_enough(system, found):
            found.append(learner._history_fold(system, len(found) + 1))
        return found

    def learner(self, system: str) -> "CutoffStages":
        """The stages of the cutoff whose history folds a system's ranker and re-ranker learn from."""
        if self.judged_before is None or not self._enough_lists(system):
            return self
        earlier, days = self._judged_stages, timeline(self.project, self.tables)
        # In a young log the earlier folds saw less history than the present does, which costs a ranker recall.
        if days.window(earlier.cutoff, 2).train_days < days.window(self.cutoff, 2).train_days:
            return self
        return earlier if self._is_enough(system, earlier.history(system)) else self

    @_once
    def ranker(self, system: str) -> Artifact:
        if model := self.carried(system).get("ranker"):
            return model
        recipe = self._of(system).settings.rankers[str(self.project.settings.systems[system].ranker)]
        if self.learner(system) is not self:
            self.tell(
                f"At {self.cutoff} {system} keeps the ranker that was judged at {self.judged_before}, which had enough "
                "labels. `--retrain` trains another."
            )
        return training.ranker(self._of(system), recipe, self.history(system)[: recipe.folds])

    @_once
    def lists(self, system: str) -> Artifact:
        return self._finish(system, 0, self._ranker_if_any(system))

    @_once
    def reranker(self, system: str) -> Artifact:
        return self.carried(system).get("reranker") or reranking.reranker(self.past_lists(system))

    def past_lists(self, system: str) -> reranking.PastLists:
        """What a system's final re-ranker learns from. Its ranker's trees have seen the labels of those folds."""
        project, definition = self._of(system), self.project.settings.systems[system]
        count = history_folds(self.project.settings, system)
        folds = self.history(system) or [self._history_fold(system, fold) for fold in range(1, count + 1)]
        if not definition.ranker:
            return reranking.PastLists(project, definition, folds, None)
        if (recipe := project.settings.rankers[definition.ranker]).prior:
            linear = reranking.without_trees(project, self.ranker(system))
            return reranking.PastLists(project, definition, folds, linear)
        # With no linear part to go by, trees from the second fold order the lists of the first.
        one_fold = recipe.model_copy(update={"folds": 1, "max_pairs": max(1_000, recipe.max_pairs // recipe.folds)})
        return reranking.PastLists(project, definition, folds[:1], training.ranker(project, one_fold, folds[1:2]))

    def metrics(self, system: str) -> dict[str, Artifact]:
        """The metrics of a system's sources, pool and finished lists, by stage."""
        stages, definition = evaluation.stages_of(self.lists(system)), self.project.settings.systems[system]
        stages = stages if definition.has_pool else {evaluation.FINISHED: self.lists(system)}
        for name in (name for name in COSTLY_SETTINGS if getattr(definition, name)):
            without = replace(self, project=self.project.changed({"systems": {system: {name: COSTLY_SETTINGS[name]}}}))
            stages[f"without_{name}"] = without._finish(system, 0, self._ranker_if_any(system))
        return {stage: evaluation.judge(self.project, lists, self.truth(0)) for stage, lists in stages.items()}

    def _ranker_if_any(self, system: str) -> Artifact | None:
        return self.ranker(system) if self.project.settings.systems[system].ranker else None

    def _finish(self, system: str, fold: int, model: Artifact | None) -> Artifact:
        definition, steps = self.project.settings.systems[system], self._feature_steps(system, fold)
        sample = self.project.settings.of(References).backtest if self.is_sampled and not fold else None
        return ranking.finish(self._of(system), definition, self.pool(system, fold), model, steps, sample)

    @cached_property
    def _judged_stages(self) -> "CutoffStages":
        return CutoffStages(self.project, self.tables, self.judged_before or self.cutoff, resources=self.resources)

    def _enough_lists(self, system: str) -> int | None:
        name = self.project.settings.systems[system].ranker
        return self._of(system).settings.rankers[name].enough_lists if name else None

    def _is_enough(self, system: str, history: list[training.HistoryFold]) -> bool:
        enough = self._enough_lists(system)
        return bool(enough and len(history) > 1 and sum(fold.labelled for fold in history) >= enough)

    def _build_tables_at_once(self, count: int) -> None:
        """The first history folds' tables, each on a worker of its own."""
        for stages in ([self.catalog], [self.graph, self.truth]):
            jobs = [partial(stage, fold) for stage in stages for fold in range(1, count + 1)]
            run_concurrently(max(len(jobs), 1), *jobs)

    def _history_fold(self, system: str, fold: int) -> training.HistoryFold:
        return training.HistoryFold(self.pool(system, fold), self.truth(fold), self._feature_steps(system, fold))

    def _feature_steps(self, system: str, fold: int) -> dict[str, Artifact]:
        return self._steps(system, feature_families(self.project.settings, system), fold)

    def _steps(self, system: str, parts: Iterable[type[Component] | Step], fold: int) -> dict[str, Artifact]:
        return {step.name: self.step(system, step, fold) for part in parts for step in part.needs}

    def _of(self, system: str) -> Project:
        return self.project.for_system(system)


def feature_families(settings: Settings, system: str) -> list[type[Family]]:
    """The feature families of a system's ranker."""
    ranker = settings.systems[system].ranker
    return settings.families(settings.for_system(system).rankers[ranker].features) if ranker else []


def is_reranked(settings: Settings, system: str) -> bool:
    return system in settings.of(RerankerSettings).systems


def history_folds(settings: Settings, system: str) -> int:
    """How many history folds a system learns from. A re-ranker needs the first, and a ranker from the second."""
    ranker, reranked = settings.systems[system].ranker, is_reranked(settings, system)
    return max(settings.for_system(system).rankers[ranker].folds, 2 * reranked) if ranker else int(reranked)
