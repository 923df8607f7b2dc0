"""The winner against the present settings, listing by listing, on days that the search never saw."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from altcg_core.errors import AltcgError
from altcg_core.evaluation.intervals import compare
from altcg_core.stages.evaluation import PER_LISTING
from altcg_core.store.artifacts import Artifact


@dataclass(frozen=True)
class Confirmation:
    """Both means, and the 95% interval of their paired difference."""

    present: float
    tuned: float
    difference: float
    difference_low: float
    difference_high: float
    judged: int
    verdict: str


def confirm(present: Artifact, tuned: Artifact, truth: str, metric: str) -> Confirmation:
    """Compares two artifacts of metrics, over the listings that both judge."""
    sides, column = {"present": present, "tuned": tuned}, f"{truth}/{metric}"
    values = {
        name: pd.read_parquet(metrics.path / PER_LISTING, columns=["reference", column]).set_index("reference")[column]
        for name, metrics in sides.items()
    }
    if (table := compare(pd.DataFrame(values), "present")).empty:
        raise AltcgError(f"No listing has a `{truth}` truth in the confirmation's window. Choose another --cutoff.")
    before, after = table.to_dict("records")
    rest: list[Any] = [after[name] for name in ("difference", "difference_low", "difference_high", "judged", "verdict")]
    return Confirmation(before["value"], after["value"], *rest)
