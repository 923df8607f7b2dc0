"""The linear part of a ranker: a prior that needs no training, and a correction that is fitted to the labels.

A pair's score is the sum of `weight * log(1 + value / scale)` over some features, so its odds are a product of their
powers. The correction has a Gaussian prior around zero: with few labels it stays small, and it grows as they do.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from altcg_core.ranking.columns import Column, NamedColumns, values_of
from altcg_core.ranking.objective import SoftmaxLoss
from altcg_core.runtime.jit import kernel

LINEAR_FILE, SHORTLIST_FILE = "linear.json", "shortlist.json"
_NEWTON_STEPS, _SCALE_OF_MEDIAN, _LEAST_SPREAD = 5, 0.3, 0.25


class Term(NamedTuple):
    """What one feature adds to a score."""

    feature: str
    scale: float
    weight: float
    missing: float = 0.0
    """What is added instead where the value is missing."""


PRIOR = (
    Term("likeness", 1e-9, 0.6),
    Term("price_beyond_band", 1, -1.0, -0.2),
    Term("candidate_appeal", 0.3, 0.4),
    Term("walk_score", 0.003, 0.9),
    Term("shown_forward", 0.003, 0.5),
)
"""Alike, for the same budget, much browsed, reached by walks, and shown together. It needs no events."""


@dataclass(frozen=True)
class LinearModel:
    """The terms that a score starts from, and the weight of the trees that are added to them."""

    terms: tuple[Term, ...] = ()
    tree_weight: float = 1.0

    def save(self, folder: Path, file: str = LINEAR_FILE) -> None:
        (folder / file).write_text(json.dumps(asdict(self)), "utf-8")

    @classmethod
    def load(cls, folder: Path, file: str = LINEAR_FILE) -> "LinearModel":
        """A ranker without the file is its trees alone."""
        if not (folder / file).exists():
            return cls()
        stored = json.loads((folder / file).read_text("utf-8"))
        return cls(tuple(Term(*term) for term in stored["terms"]), stored["tree_weight"])

    def without(self, features: Collection[str]) -> "LinearModel":
        """The same model, less the terms of these features."""
        return replace(self, terms=tuple(term for term in self.terms if term.feature not in features))

    def add(self, name: str, column: Column, totals: np.ndarray) -> None:
        """Add one feature's terms to each pair's total."""
        for term in self.terms:
            if term.feature == name:
                _add_term(np.ascontiguousarray(values_of(column), np.float32), *map(np.float32, term[1:]), totals)

    def adding(self, columns: NamedColumns, totals: np.ndarray) -> NamedColumns:
        """Pass columns on, adding their terms on the way."""
        for name, column in columns:
            self.add(name, column, totals)
            yield name, column

    def scores(self, columns: NamedColumns, pairs: int) -> np.ndarray:
        """The sum of the terms for each pair. A feature that is not given adds nothing."""
        totals = np.zeros(pairs, np.float32)
        for name, column in columns:
            self.add(name, column, totals)
        return totals


def fit_correction(columns: Mapping[str, np.ndarray], start: np.ndarray, loss: SoftmaxLoss, ridge: float) -> list[Term]:
    """Terms that improve on the scores `start`. `ridge` is about how many lists it takes to half believe the labels."""
    unit_terms, design = _design(columns, len(start))
    weights = np.zeros(len(design))

    def objective(trial: np.ndarray) -> float:
        return loss.total(start + trial.astype(np.float32) @ design) + ridge * (trial @ trial) / 2

    # One thread adds in one order, so every machine size gets the same weights.
    with threadpool_limits(1):
        lowest = objective(weights)
        for _ in range(_NEWTON_STEPS):
            slope, curvature = loss.linear_derivatives(start + weights.astype(np.float32) @ design, design)
            step = np.linalg.solve(curvature + ridge * np.eye(len(weights)), slope + ridge * weights)
            for length in (1, 0.5, 0.1):
                if (value := objective(weights - length * step)) < lowest:
                    weights, lowest = weights - length * step, value
                    break
    fitted: dict[str, Term] = {}
    for unit, weight in zip(unit_terms, weights.tolist(), strict=True):
        term = fitted.get(unit.feature, unit._replace(weight=0.0, missing=0.0))
        fitted[unit.feature] = term._replace(
            weight=term.weight + weight * unit.weight, missing=term.missing + weight * unit.missing
        )
    return list(fitted.values())


def _design(columns: Mapping[str, np.ndarray], pairs: int) -> tuple[list[Term], np.ndarray]:
    """Terms of about unit spread, and their centred values: one for each feature, and one for its being missing."""
    terms = [term for name, values in columns.items() for term in _unit_terms(name, values)]
    design = np.zeros((len(terms), pairs), np.float32)
    for term, row in zip(terms, design, strict=True):
        LinearModel((term,)).add(term.feature, columns[term.feature], row)
        row -= row.mean()
    return terms, design


def _unit_terms(name: str, values: np.ndarray) -> Iterable[Term]:
    stated = values[np.isfinite(values)]
    if name.startswith("reference_") or not stated.any():  # Neither can tell one candidate from another.
        return
    scale = _SCALE_OF_MEDIAN * float(np.median(np.abs(stated[stated != 0])))
    logs = LinearModel((Term(name, scale, 1),)).scores([(name, stated)], len(stated))
    # A feature that is nearly always the same must not get a large weight from its few exceptions.
    weight = 1 / max(float(logs.std()), _LEAST_SPREAD)
    yield Term(name, scale, weight, weight * float(logs.mean()))
    if len(stated) < len(values):
        yield Term(name, scale, 0, 1)


@kernel
def _add_term(values: np.ndarray, scale: float, weight: float, missing: float, totals: np.ndarray) -> None:
    """The logarithm is read off the float's bits, to within 0.006. That is vectorized, and the same on every CPU."""
    one, per_scale, per_octave = np.float32(1), np.float32(1) / scale, weight * np.float32(np.log(2))
    for i in range(len(values)):
        value = values[i]
        bits = np.float32(one + abs(value) * per_scale).view(np.int32)
        fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
        octaves = np.float32(np.int32((bits >> 23) - 127)) + fraction * (one + np.float32(0.3466) * (one - fraction))
        totals[i] += missing if value != value else per_octave * (-octaves if value < 0 else octaves)
