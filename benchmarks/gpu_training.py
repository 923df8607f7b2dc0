"""Training the graph network on a GPU, against the same model as PyG is normally run.

That is in float32, an operation at a time, with PyG's `MultiAggregation`. The peer borrows altcg's sampler on the
device, since PyG's own loaders sample on the CPU. Both take whole steps on the same districts and spans of time.
"""

import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.sources.gnn.aggregation import aggregate_with_pyg
from altcg_core.sources.gnn.model import GnnModel
from altcg_core.sources.gnn.settings import GnnSettings
from altcg_core.sources.learning import training
from altcg_core.sources.learning.visits import END_TICK, VISIT_GRAPH
from benchmarks.marketplace import simulated_folder, view_of

WARM_UP_STEPS, RATE = 10, 0.3


def run(listings: int = 200_000, events: int = 3_000_000, steps: int = 300) -> dict:
    with view_of(simulated_folder(listings, events)) as view, tempfile.TemporaryDirectory() as folder:
        context = FoldContext(view, {GnnSettings: GnnSettings()}, {VISIT_GRAPH.name: Path(folder)}, device="cuda")
        VISIT_GRAPH.build(context, Path(folder))
        ours, peer = GnnModel.untrained(context), GnnModel.untrained(context)
    peer.network.aggregate = aggregate_with_pyg
    with patch.object(training, "mixed_precision", nullcontext):
        measured = {"PyG": _timed(peer, steps, replay=False)}
    measured["altcg"] = _timed(ours, steps, replay=True)
    np.testing.assert_allclose(measured["altcg"]["last_losses"], measured["PyG"]["last_losses"], rtol=0.02)
    ratio = measured["PyG"]["seconds_per_step"] / measured["altcg"]["seconds_per_step"]
    return {"ratio": ratio, **measured, "listings": listings, "events": events, "steps": steps}


def _timed(model: GnnModel, steps: int, replay: bool) -> dict[str, float]:
    """Each step waits for its loss, so the clock sees all of the GPU's work."""
    runner = training.Trainer(model, model.plan()[0], model.settings).step_runner(replay=replay)
    start = time.perf_counter()
    losses = [runner.step(number, END_TICK, RATE) for number in range(WARM_UP_STEPS)]
    warm = time.perf_counter()
    losses += [runner.step(WARM_UP_STEPS + number, END_TICK, RATE) for number in range(steps)]
    return {
        "seconds_per_step": (time.perf_counter() - warm) / steps,
        "warm_up_seconds": warm - start,
        "last_losses": float(np.mean(losses[-steps // 3 :])),
    }
