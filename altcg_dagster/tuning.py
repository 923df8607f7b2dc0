"""What `altcg tune` does. Each trial is a Dagster run at each search cutoff, and a child run in MLflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from altcg_core.config.edits import Edits
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.evaluation.intervals import FEWEST_JUDGED
from altcg_core.evaluation.metrics import RANKING_METRICS
from altcg_core.evaluation.settings import EvaluationSettings
from altcg_core.publishing.plans import RunPlan, experiment_name
from altcg_core.sections import known_name
from altcg_core.stages.cutoff import EmptyWindowError
from altcg_core.stages.evaluation import FINISHED
from altcg_core.stages.input import timeline
from altcg_core.store.artifacts import Artifact
from altcg_core.store.locks import locked
from altcg_core.tuning.confirmation import Confirmation, confirm
from altcg_core.tuning.scores import TrialScores
from altcg_core.tuning.search import Budget, Trial, UnusableError, search
from altcg_core.tuning.space import SearchSpace, present_values, search_space, with_values
from altcg_core.tuning.windows import TuningWindows
from altcg_dagster import runs
from altcg_dagster.assets.keys import system_key
from altcg_dagster.resources import RunContext
from altcg_dagster.tracking.tuning import TuningTracker


@dataclass(frozen=True)
class TuningResult:
    """What a search found. Where no trial beat the present settings, nothing is confirmed."""

    system: str
    metric: str
    """With its truth, as in `co_session/recall@100`."""
    windows: TuningWindows
    trials: list[Trial]
    is_simulated: bool
    experiment: RunPlan | None = None
    confirmation: Confirmation | None = None

    @property
    def ranking(self) -> list[Trial]:
        """The trials that were judged at every cutoff, the best first. Of equals, the earlier one leads."""
        return sorted((trial for trial in self.trials if not trial.cut_short), key=lambda trial: -trial.score)


def tune(
    plan: RunPlan,
    system: str,
    written: Sequence[str],
    metric: str | None,
    budget: Budget,
    cutoffs: int,
    confirmation: date | None,
    tell: runs.Tell,
) -> TuningResult:
    """Searches the `written` settings of one of the plan's systems, and leaves the winner as an experiment."""
    plan, settings = plan.as_experiment(), plan.project.settings
    evaluation = settings.of(EvaluationSettings)
    metric = known_name(metric or f"recall@{evaluation.k}", RANKING_METRICS, "metric")
    space = search_space(settings, [system, *(name for name in plan.systems if name != system)], written)
    # Searches take turns, since each removes work that another might be reading.
    with runs.reading(plan) as tables, locked(plan.project.home.folder / "tune.lock"):
        windows = TuningWindows.of(timeline(plan.project, tables), cutoffs, confirmation)
        tuner = _Tuner(plan, system, tables, evaluation.truth, metric, tell)
        present = tuner.present(present_values(settings, system, space), windows)
        windows, simulated = replace(windows, search=list(present.scores)), tables.result.summary["simulated"]
        result = TuningResult(system, f"{evaluation.truth}/{metric}", windows, [present], simulated)
        with TuningTracker(plan.project, tables, system, result.metric, space, windows) as tracker:
            tracker.record(present)
            tuner.search(result, space, budget, tracker)
            if (winner := result.ranking[0]) is present:
                return result
            experiment, found = tuner.confirm(winner, windows.confirmation)
            tracker.conclude(winner, found, experiment)
            return replace(result, experiment=experiment, confirmation=found)


class _Tuner:
    """Judges one system's settings on one reading of the input."""

    def __init__(self, plan: RunPlan, system: str, tables: Artifact, truth: str, metric: str, tell: runs.Tell) -> None:
        self._plan, self._system, self._tables, self._tell = plan, system, tables, tell
        self._truth, self._metric, self._scores = truth, metric, TrialScores(plan, system, tables, self._judge)

    def present(self, values: Edits, windows: TuningWindows) -> Trial:
        """Trial 0, at those of the search cutoffs that judge enough listings."""
        trial = Trial(0, values)
        for cutoff in windows.search:
            try:
                own = self._scores.of(self._settings({}, windows), cutoff)[self._truth]
            except EmptyWindowError:
                own = {}
            if own.get("judged", 0) >= FEWEST_JUDGED:
                trial.scores[cutoff] = own[self._metric]
            else:
                self._tell(f"{cutoff} has fewer than {FEWEST_JUDGED} listings to judge, so the search leaves it out.")
        if not trial.scores:
            raise AltcgError(f"No cutoff before {windows.confirmation} has enough listings to judge a search on.")
        self._scores.keep_work()
        self._tell(f"The present settings: {trial.score:.4f}")
        return trial

    def search(self, result: TuningResult, space: SearchSpace, budget: Budget, tracker: TuningTracker) -> None:
        """Adds the trials to the result."""

        def score(values: Edits, cutoff: date) -> float:
            try:
                settings = self._settings(values, result.windows)
            except AltcgError as error:
                raise UnusableError(str(error)) from error
            try:
                return self._scores.of(settings, cutoff)[self._truth][self._metric]
            except EmptyWindowError as error:
                raise UnusableError(str(error)) from error

        try:
            for trial in search(space, score, result.trials[0].scores, budget, self._plan.project.settings.seed):
                result.trials.append(trial)
                tracker.record(trial)
                outcome, best = trial.cut_short or f"{trial.score:.4f}.", result.ranking[0]
                self._tell(f"Trial {trial.number}: {outcome} The best is {best.score:.4f}.")
        finally:
            self._scores.remove_work()

    def confirm(self, winner: Trial, cutoff: date) -> tuple[RunPlan, Confirmation]:
        """Backtests the winner as an experiment of all the plan's systems, so that publishing it retires none."""
        plan = self._plan
        tuned = plan.as_experiment(with_values(plan.project.settings, self._system, winner.values))
        tuned = replace(tuned, name=plan.name or f"tuned-{experiment_name(tuned.project.settings, tuned.systems)}")
        self._tell(f"Confirming trial {winner.number} at {cutoff}.")
        present = self._judge(plan.as_trial(plan.project.settings, self._system), cutoff, is_sampled=False)[FINISHED]
        runs.materialize(RunContext(tuned, self._tables, self._tell), cutoff, judges=True)
        own = runs.findings_of(tuned, cutoff).input(f"of {self._system}")
        return tuned, confirm(present, own, self._truth, self._metric)

    def _settings(self, values: Edits, windows: TuningWindows) -> Settings:
        """A trial's test window is cut to end where the next one starts."""
        values = values | {("windows", "test_days"): windows.test_days}
        return with_values(self._plan.project.settings, self._system, values)

    def _judge(self, plan: RunPlan, cutoff: date, is_sampled: bool = True) -> Mapping[str, Artifact]:
        done = runs.materialize(RunContext(plan, self._tables, is_sampled=is_sampled), cutoff, judges=True)
        return done.run(system_key(self._system, "evaluation"), self._system).stages.metrics(self._system)
