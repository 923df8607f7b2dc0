"""One run at one cutoff: what it builds, what it records, and how it goes live."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from functools import cache, cached_property
from typing import Any

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.publishing.backtests import backtest_identity
from altcg_core.publishing.carrying import models_to_carry
from altcg_core.publishing.deployment import Deployment, DeploymentHistory, reads_demo_data
from altcg_core.publishing.gate import Proposal, facts_of
from altcg_core.publishing.identities import settings_identity, training_identity
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.publication import build_publication
from altcg_core.publishing.records import Backtest, ListsRecord, Models, records_of
from altcg_core.publishing.versions import version_of
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.stages import conversion, evaluation, study
from altcg_core.stages.cutoff import CutoffStages, is_reranked
from altcg_core.stages.folds import keep_snapshot
from altcg_core.stages.input import timeline
from altcg_core.stages.lineage import HAS_USER_VECTORS, in_use, is_model
from altcg_core.store.artifacts import Artifact

LIVE = "live"
"""The name under which the deployment's system is compared with an experiment's."""
_OF_THE_DATA = ("data", "input", "threads", "device", "cluster")
"""The settings in which that system follows the experiment."""
LIST_CHECKS = {
    "well_formed": ("own_listing", "repeated", "out_of_order"),
    "rules_hold": ("breaks_a_rule",),
}
"""The faults of stored lists that nothing overrides, by the name of their check."""


class RefusedError(AltcgError):
    """The gate kept new lists from going live."""

    def __init__(self, reasons: Mapping[str, Mapping[str, str]]) -> None:
        lines = [f"{system} fails `{name}`: {why}" for system, own in reasons.items() for name, why in own.items()]
        self.is_by_gate = not any(name in LIST_CHECKS for own in reasons.values() for name in own)
        """Otherwise the lists themselves are faulty, and nothing overrides that."""
        ending = "The live lists stay." + " If the change is meant, add --force." * self.is_by_gate
        super().__init__("\n".join(["The new lists are not published.", *lines, ending]))


class CutoffRun:
    """The work of a plan at one cutoff. Dagster's assets call it, each for its own part."""

    def __init__(
        self,
        plan: RunPlan,
        tables: Artifact,
        cutoff: date,
        tell: Callable[[str], None],
        is_judged: bool,
        carries: bool = False,
        is_refresh: bool = False,
        resources: Mapping[str, Any] | None = None,
        is_sampled: bool = False,
        judged_before: date | None = None,
        only_judges: bool = False,
    ) -> None:
        self.plan, self.project, self.tables, self.cutoff, self.tell = plan, plan.project, tables, cutoff, tell
        self.is_judged, self.is_refresh, self._carries = is_judged, is_refresh, carries and not plan.retrain
        self._only_judges = only_judges
        self.log_end = timeline(self.project, tables).end.date()
        self._carried = cache(self._models_to_carry)
        if plan.retrain or not self.project.settings.of(RefreshSettings).retrain_days:
            judged_before = None
        self.stages = CutoffStages(
            self.project, tables, cutoff, tell, self._carried_artifacts, resources or {}, is_sampled, judged_before
        )

    @property
    def publishes(self) -> bool:
        return self.plan.publishes_at(self.cutoff, self.log_end)

    def record(self, system: str, **known: Any) -> ListsRecord:
        """Records a system's lists under the plan's name. What is known of the same lists already is kept."""
        plan, home, lists = self.plan, self.project.home, self.stages.lists(system)
        before = [
            r for r in records_of(home, plan.experiment, self.cutoff) if (r.system, r.lists) == (system, lists.name)
        ]
        record = ListsRecord(
            experiment=plan.experiment,
            declaration=plan.declaration,
            follows_deployment=plan.follows_deployment,
            is_change=plan.is_change and (plan.replaces_deployment or not plan.may_publish),
            system=system,
            cutoff=self.cutoff,
            at=time.time(),
            lists=lists.name,
            input=self.tables.name,
            log_start=timeline(self.project, self.tables).first.date(),
            log_end=self.log_end,
            facts=facts_of(self.project, system, lists),
            **{name: getattr(old, name) for old in before for name in ("models", "metrics", "backtest")} | known,
        )
        if not plan.is_trial:
            record.save(home)
        return record

    def models(self, system: str) -> Models | None:
        """The system's trained models, for later cutoffs to carry over."""
        if carried := self._carried(system):
            return carried
        used = [*in_use(self.stages.lists(system)).values(), *filter(None, [self.reranker(system)])]
        names = {a.kind: a.name for a in used if is_model(a.kind) and a.kind != HAS_USER_VECTORS}
        if not names:
            return None
        identity = training_identity(self.project.settings, system)
        folds_of = self.stages.learner(system).cutoff
        read = version_of(self.project, self.tables, [system], self.cutoff, judged=False, folds_of=folds_of)
        return Models(artifacts=names, trained=self.cutoff, folds_of=folds_of, identity=identity, learned_from=read)

    def reranker(self, system: str) -> Artifact | None:
        """The system's final re-ranker. It is trained only for lists that are to go live, or to be studied."""
        is_needed = (self.publishes and not self._only_judges) or self._studies_rerankers
        return self.stages.reranker(system) if is_needed and is_reranked(self.project.settings, system) else None

    @property
    def _studies_rerankers(self) -> bool:
        return self.is_judged and self.project.settings.of(RerankerSettings).is_studied

    @cached_property
    def findings(self) -> Artifact:
        """The comparison of the plan's systems. An experiment's is with the deployment's system, on the same data."""
        project, systems = self.project, {name: self.stages.lists(name) for name in self.plan.systems}
        if live := self._live_lists():
            project, systems = project.changed({"evaluation": {"reference": LIVE}}), systems | {LIVE: live}
        findings = study.study(project, systems, self.stages.truth(0))
        trained_here = not any(map(self._carried, self.plan.systems))
        is_whole = trained_here and not any("sample" in lists.settings for lists in systems.values())
        backtest = Backtest(
            findings=findings.name,
            conversion=studied.name if trained_here and (studied := self._recall_conversion()) else None,
            identity=backtest_identity(self.project.settings, self.plan.systems) if is_whole else "",
            read=version_of(self.project, self.tables, self.plan.systems, self.cutoff, judged=True),
        )
        for system in reversed(self.plan.systems):
            self.record(system, backtest=backtest, models=self.models(system))
        return findings

    def audit(self, system: str) -> dict[str, Any]:
        """The faults of a system's lists, and the measures of their top 10s."""
        return evaluation.audit(self.project.for_system(system), self.stages.lists(system)).result.summary

    def list_failures(self, system: str) -> dict[str, str]:
        """The reason of each of `LIST_CHECKS` that a system's lists fail."""
        found = self.audit(system)
        return {
            name: ", ".join(f"{found[fault]:,} pairs: {fault.replace('_', ' ')}" for fault in faults) + "."
            for name, faults in LIST_CHECKS.items()
            if any(found[fault] for fault in faults)
        }

    def publication(self, system: str) -> Artifact:
        return build_publication(self.project, system, self.stages.lists(system), self.reranker(system))

    def gate_failures(self, system: str, history: DeploymentHistory) -> dict[str, str]:
        """The reason of each check of the gate that fails. With nothing real live, there is nothing to protect."""
        if not history.live or history.live.is_demo:
            return {}
        live = history.live.lists.get(system) or history.live.lists[history.live.declaration.default_system]
        return Proposal(self.project, self._proposed(system, live), history.withdrawn, self.is_refresh).failures(live)

    def publish(self, before_swap: Callable[[], None] = lambda: None) -> Deployment:
        """Makes the plan's lists live, all or none. The gate is asked under the lock, so no path leads around it."""
        plan, home = self.plan, self.project.home
        for system in plan.systems:
            self.publication(system).make_durable()
        with DeploymentHistory.changing(home) as history:
            live = history.live if history.live and not history.live.is_demo else None
            expected = [plan.declaration.settings, plan.base and plan.base.declaration.settings]
            if live and not plan.replaces_deployment and live.declaration.settings not in expected:
                raise AltcgError(
                    "The deployment changed during this run, so its lists are not published. Run it again."
                )
            reasons = {
                name: self.list_failures(name) | ({} if plan.force else self.gate_failures(name, history))
                for name in plan.systems
            }
            if any(reasons.values()):
                raise RefusedError(reasons)
            before_swap()
            for system in plan.retired:
                self.tell(
                    f"{system} is not among the published systems, so it is retired. `altcg rollback` undoes that."
                )
            kept = live.lists if live and not plan.replaces_deployment else {}
            lists = kept | {name: self._proposed(name, live.lists.get(name) if live else None) for name in plan.systems}
            is_demo = reads_demo_data(plan.declaration, home)
            deployment = Deployment(declaration=plan.declaration, lists={}, is_demo=is_demo).with_lists(lists)
            history.deploy(deployment)
        keep_snapshot(self.project, self.tables)
        return deployment

    def _proposed(self, system: str, live: ListsRecord | None) -> ListsRecord:
        record = self.record(system, models=self.models(system))
        # A changing catalog must not hide that the log has stood still.
        since = live.facts["log_end_since"] if live and live.log_end == self.log_end else str(datetime.now(UTC).date())
        facts = record.facts | self.audit(system) | {"log_end_since": since}
        return record.model_copy(
            update={"publication": self.publication(system).name, "facts": facts, "backtest": None}
        )

    def _models_to_carry(self, system: str) -> Models | None:
        """Lists for the site take only the live lists' models, so that no experiment reaches them."""
        if not self._carries:
            return None
        if self.cutoff >= self.log_end:
            offered = list(self.plan.base.lists.values()) if self.plan.base else []
        else:
            offered = [record for record in records_of(self.project.home) if record.backtest]
        identity = training_identity(self.project.settings, system)
        trained = [(r.input, r.models.trained, r.models.identity) for r in offered if r.models]
        if self.is_judged and (self.tables.name, self.cutoff, identity) in trained:
            return None  # Training finds the same models in the store, and a backtest also studies how they were made.
        models, notice = models_to_carry(self.project, self.tables, system, self.cutoff, offered)
        if notice:
            self.tell(notice)
        return models

    def _carried_artifacts(self, system: str) -> dict[str, Artifact]:
        models = self._carried(system)
        return {kind: self.project.home.store.get(name) for kind, name in models.artifacts.items()} if models else {}

    def _live_lists(self) -> Artifact | None:
        base, own = self.plan.base, self.project.settings
        if not base or base.is_demo or self.plan.may_publish or not self.plan.is_change:
            return None
        system = next((name for name in self.plan.systems if name in base.lists), base.declaration.default_system)
        try:
            of_the_data = {name: own.given[name] for name in _OF_THE_DATA if name in own.given}
            live = settings_identity(settings := Settings(base.declaration.settings | of_the_data), system)
        except AltcgError as error:  # It names a plugin, a table or a column that this run lacks.
            self.tell(f"The live {system} cannot be built to compare with. {error}")
            return None
        if system in self.plan.systems and live == settings_identity(own, system):
            return None
        project, resources = Project(self.project.home, settings), self.stages.resources
        stages = CutoffStages(project, self.tables, self.cutoff, resources=resources, is_sampled=self.stages.is_sampled)
        return stages.lists(system)

    def _recall_conversion(self) -> Artifact | None:
        pairs = {
            n: conversion.StudiedSystem(self.stages.lists(n), model, self.stages.past_lists(n))
            for n in self.plan.systems
            if self._studies_rerankers and (model := self.reranker(n))
        }
        return conversion.study(self.project, pairs, self.stages.truth(0)) if pairs else None
