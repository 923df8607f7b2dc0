"""From the events after a cutoff to the truth that judges lists and labels training pairs."""

from datetime import date
from pathlib import Path

import numpy as np

from altcg_core.config.project import Project
from altcg_core.data.events import bot_notices
from altcg_core.data.transitions import transitions
from altcg_core.data.truth import Truth
from altcg_core.evaluation.propensities import inverse_propensities
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.workers import Workers
from altcg_core.stages.folds import between, build_table
from altcg_core.stages.input import timeline
from altcg_core.stages.previews import describe_lists
from altcg_core.stages.views import load_catalog
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import write_lists

WEIGHTS, STEPS = "weights.parquet", "steps.parquet"


def build_truth(project: Project, data: Artifact, listings: Artifact, cutoff: date, fold: int) -> Artifact:
    """Store the pairs of listings that travellers linked in the days after a fold's cutoff."""
    window = timeline(project, data).window(cutoff, fold)

    def write(folder: Path) -> BuildResult:
        known = load_catalog(listings.path)
        (later, counts), shown = between(project, data, listings, window.cutoff, window.end)
        everyone = np.arange(len(known), dtype=np.int32)
        stored = write_lists(folder, everyone, Truth(known, later).of, Workers(project.settings.threads), "truth")
        if not fold:
            steps = transitions(later, len(known))
            save_arrays(folder / STEPS, {"reference": steps.owners, "candidate": steps.rows, "count": steps.scores})
        if len(shown.rows) and not fold:
            save_arrays(folder / WEIGHTS, {"weight": inverse_propensities(shown, len(known))})
        result = describe_lists(stored, known, None)
        summary = result.summary | {"from": window.cutoff, "until": window.end, "events": len(later)}
        return BuildResult(summary, bot_notices(counts, window.cutoff, window.end), result.preview)

    used = {"cutoff": window.cutoff, "end": window.end, "judges": not fold}
    return build_table(project, "truth", used, {"input": data, "catalog": listings}, write)


def load_steps(truth: Artifact, listings: int) -> Candidates:
    """Every listing's next steps in the truth's window, scored by their count. A history fold's truth has none."""
    everyone = np.arange(listings, dtype=np.int32)
    if not (truth.path / STEPS).exists():
        return Candidates.empty(everyone)
    steps = load_arrays(truth.path / STEPS)
    offsets = offsets_of(np.bincount(steps["reference"], minlength=listings))
    return Candidates(everyone, offsets, steps["candidate"], steps["count"], np.zeros(offsets[-1], np.uint8))
