"""Training the graph network, against the same model with PyG's scatter aggregation in place of the fused one.

Both take whole steps, sampling and the optimizer included, on the same batches and neighbourhoods, and both encode
each listing once a step. A pair is a reference and one of its targets.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.sources.gnn.aggregation import aggregate_on_cpu, aggregate_with_pyg
from altcg_core.sources.gnn.model import GnnModel
from altcg_core.sources.gnn.settings import GnnSettings
from altcg_core.sources.learning.training import Trainer
from altcg_core.sources.learning.visits import END_TICK, VISIT_GRAPH
from benchmarks.marketplace import simulated_folder, view_of

AGGREGATIONS = {"altcg": aggregate_on_cpu, "PyG scatter": aggregate_with_pyg}
WARM_UP_STEPS = 2


def run(
    listings: int = 200_000, events: int = 3_000_000, steps: int = 60, threads: int = GnnSettings().training_threads
) -> dict:
    with view_of(simulated_folder(listings, events)) as view, tempfile.TemporaryDirectory() as folder:
        context = FoldContext(view, {GnnSettings: GnnSettings()}, {VISIT_GRAPH.name: Path(folder)}, threads=threads)
        VISIT_GRAPH.build(context, Path(folder))
        trainers = {}
        for name, aggregate in AGGREGATIONS.items():
            model = GnnModel.untrained(context)
            model.network.aggregate, plan = aggregate, model.plan()[0]
            trainers[name] = Trainer(model, plan, model.settings)

        # The two take turns, so that whatever else the machine is doing slows both alike.
        measured = np.zeros((WARM_UP_STEPS + steps, len(trainers), 4))
        for number, row in enumerate(measured):
            for trainer, values in zip(trainers.values(), row, strict=True):
                wall, cpu = time.perf_counter(), time.process_time()
                batch = plan.batches.batch(number, 0, END_TICK, plan.period)
                loss = float(trainer.step(batch, model.prepare(batch, training=True), 0.1))
                values[:] = loss, len(batch.owners), time.perf_counter() - wall, time.process_time() - cpu
    np.testing.assert_allclose(measured[:, 0, 0], measured[:, 1, 0], rtol=0.01)
    _, pairs, wall, cpu = measured[WARM_UP_STEPS:].sum(0).T
    return {
        "ratio": wall[1] / wall[0],
        "pairs_per_second": {n: {"wall": pairs[i] / wall[i], "cpu": pairs[i] / cpu[i]} for i, n in enumerate(trainers)},
        "seconds_per_step": dict(zip(trainers, wall / steps, strict=True)),
        **{"listings": listings, "events": events, "steps": steps, "threads": threads},
    }
