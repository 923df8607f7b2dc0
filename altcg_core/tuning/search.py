"""The search: Optuna's TPE proposes settings, and each is judged at the search cutoffs in turn."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import TrialState

from altcg_core.config.edits import Edits
from altcg_core.errors import AltcgError
from altcg_core.tuning.space import Choices, Range, SearchSpace

_RANDOM_TRIALS, _DIGITS = 8, 3


class UnusableError(AltcgError):
    """A trial's values are refused, as when two settings do not go together. The search goes on without it."""


@dataclass(frozen=True)
class Budget:
    """When a search ends. A trial that has begun is finished."""

    trials: int
    minutes: float | None = None


@dataclass
class Trial:
    """One set of values, and how it did. Trial 0 changes nothing."""

    number: int
    values: Edits
    scores: dict[date, float] = field(default_factory=dict)
    """By cutoff. It has fewer if it was cut short."""
    cut_short: str | None = None
    """Why it was not judged at every cutoff."""
    started: float = field(default_factory=time.time)

    @property
    def score(self) -> float:
        return fmean(self.scores.values())


def search(
    space: SearchSpace,
    score: Callable[[Edits, date], float],
    present: Mapping[date, float],
    budget: Budget,
    seed: int,
) -> Iterator[Trial]:
    """Each trial as it ends. `present` has the score of the unchanged settings at each cutoff.

    The same scores give the same trials, and a larger budget only adds to them.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner(), direction="maximize")
    deadline, tried = time.monotonic() + 60 * (budget.minutes or float("inf")), list[Edits]()
    for _ in range(budget.trials):
        if time.monotonic() > deadline:
            return
        asked = study.ask()
        trial = Trial(len(tried) + 1, {key: _draw(asked, ".".join(key), own) for key, own in space.items()})
        state = _judge(trial, asked, score, list(present))
        study.tell(asked, trial.score if state == TrialState.COMPLETE else None, state)
        if trial.values not in tried:  # A small space is soon used up.
            tried.append(trial.values)
            yield trial


def _judge(
    trial: Trial, asked: optuna.Trial, score: Callable[[Edits, date], float], cutoffs: Sequence[date]
) -> TrialState:
    for step, cutoff in enumerate(cutoffs):
        if asked.should_prune():
            trial.cut_short = "It was behind half of the earlier trials."
            return TrialState.PRUNED
        try:
            trial.scores[cutoff] = score(trial.values, cutoff)
        except UnusableError as error:
            trial.cut_short = str(error)
            return TrialState.FAIL
        asked.report(trial.score, step)
    return TrialState.COMPLETE


def _draw(asked: optuna.Trial, name: str, values: Range | Choices) -> Any:
    if not isinstance(values, Range):
        return values[asked.suggest_categorical(name, range(len(values)))]
    if isinstance(values.low, int):
        return asked.suggest_int(name, values.low, int(values.high), log=values.is_log)
    drawn = asked.suggest_float(name, values.low, values.high, log=values.is_log)
    return min(max(float(f"{drawn:.{_DIGITS}g}"), values.low), values.high)
