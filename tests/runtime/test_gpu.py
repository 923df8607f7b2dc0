"""Each GPU path against the CPU's. Without a GPU, the same code runs on CPU tensors, in Triton's interpreter."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from altcg_core.components import FoldContext
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.forest import Forest
from altcg_core.reranking.network_training import ListBatch, fit
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.rules.hard import Rules
from altcg_core.runtime.devices import device_kind, torch_device
from altcg_core.search import SearchSettings, VectorSearch, save_index, searcher
from altcg_core.search.index import open_index
from altcg_core.sources.gnn import Gnn
from altcg_core.sources.gnn.aggregation import aggregate_on_cpu
from altcg_core.sources.gnn.neighbourhoods import Messages
from altcg_core.sources.graph_controls import GraphSage, LightGcn
from altcg_core.sources.hotel2vec import Hotel2Vec
from altcg_core.sources.learning import models, step_runners, training
from altcg_core.sources.learning.visits import END_TICK, VISIT_GRAPH
from altcg_core.text import model as text_model
from altcg_core.text.settings import EncoderSettings
from tests.builders import as_dicts, catalog_of, everyone, random_view, view_of
from tests.learned import CPU, KINDS, best_rows, built, kinds_view, model_of
from tests.ranking.test_forest import awkward_rows, draw_rows, train

pytest.importorskip("triton", reason="torch brings Triton only on Linux")

from altcg_core.ranking.forest_cuda import DeviceForest
from altcg_core.search import cuda
from altcg_core.sources.gnn.aggregation_cuda import aggregate_on_gpu

DEVICE = torch_device("auto")
needs_gpu = pytest.mark.skipif(DEVICE == CPU, reason="there is no GPU")


@pytest.mark.skipif(DEVICE != CPU, reason="there is a GPU")
def test_without_a_driver_auto_is_decided_without_torch():
    code = "import sys, altcg_core.ranking.forest as f; print(f.device_kind('auto'), 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "cpu False\n"


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(AltcgError, match=r"'cuda:99'.*Set it to 'auto' or 'cpu'"):
        device_kind("cuda:99")


@pytest.mark.parametrize(
    "shape",
    [{"num_leaves": 256, "max_bin": 2_000}, {"num_leaves": 2, "use_missing": False}, {"min_gain_to_split": 1e9}],
)
def test_trees_give_the_cpus_bits(shape):
    rng = np.random.default_rng(0)
    booster = train(*draw_rows(rng, 6_000), trees=9, **shape)
    columns = np.ascontiguousarray(awkward_rows(booster, rng)[:: 10 if DEVICE == CPU else 1].T)
    forest, expected = Forest(booster), Forest(booster).predict(columns)
    predict = DeviceForest(forest.layout, CPU).score if DEVICE == CPU else Forest(booster, "auto").predict
    with ThreadPoolExecutor(1 if DEVICE == CPU else 4) as pool:  # The interpreter serves one thread.
        scores = pool.map(predict, map(np.ascontiguousarray, np.split(columns, [0, 1, 130], axis=1)))
        np.testing.assert_array_equal(np.concatenate(list(scores)), expected)


@pytest.mark.parametrize(
    ("stored", "asked", "mode", "located", "resident"),
    [
        (np.float16, np.float16, "regional", 0.9, True),
        (np.float32, np.float32, "regional", 0.0, False),
        (np.float16, np.float32, "catalog", 0.9, True),
    ],
)
def test_search_gives_the_cpus_lists_in_any_batch(stored, asked, mode, located, resident, tmp_path, monkeypatch):
    view, rng = random_view(2, listings=400, events=10, located=located), np.random.default_rng(0)
    references = everyone(view)[:: 40 if DEVICE == CPU else 1].repeat(3)
    vectors = rng.normal(size=(200, 40)).astype(stored)[everyone(view) // 2]  # Every vector ties with another.
    queries = rng.normal(size=(len(references), 40)).astype(asked)
    rule_filter = Rules(min_capacity_ratio=1).filter_for(view.catalog)
    queries[4] = 0
    save_index(tmp_path, vectors)
    context = FoldContext(view, {SearchSettings: SearchSettings(mode=mode)})
    expected = VectorSearch(context, tmp_path).search(references, queries, rule_filter, 5)

    search = VectorSearch(replace(context, device="auto"), tmp_path)
    assert (search.on_device is None) == (DEVICE == CPU)
    monkeypatch.setattr(cuda, "free_bytes", lambda _: 2**30 * resident)
    search.on_device = cuda.DeviceIndex(open_index(tmp_path, 400), view.catalog.points, DEVICE)
    search.on_device.block_rows = 300
    monkeypatch.setattr(searcher, "_GPU_QUERIES", 10)
    lists = search.search(references, queries, rule_filter, 5)
    assert len(expected.rows) > 20
    np.testing.assert_array_equal(lists.offsets, expected.offsets)
    np.testing.assert_array_equal(lists.rows, expected.rows)
    np.testing.assert_allclose(lists.scores, expected.scores, atol=2e-5)
    parts = [search.search(references[some], queries[some], rule_filter, 5) for some in (slice(1), slice(1, 8))]
    assert as_dicts(Candidates.join(parts)) == as_dicts(lists.between(0, 8))


def test_aggregation_equals_the_cpus_forward_and_backward():
    random = torch.Generator().manual_seed(1)
    segments, rows, paths = (
        torch.randint(*bounds, (30,), generator=random).repeat(2) for bounds in ((-1, 12), (0, 20), (0, 4))
    )
    inputs = [torch.randn(size, 19, generator=random) for size in (20, 4)]
    wanted, results = torch.randn(14, 5, 19, generator=random), []
    for aggregate, device in ((aggregate_on_cpu, CPU), (aggregate_on_gpu, DEVICE)):
        placed = [values.to(device).requires_grad_() for values in inputs]
        combined = aggregate(*placed, Messages(*(values.to(device) for values in (segments, rows, paths, paths))), 14)
        results.append([combined, *torch.autograd.grad(combined, placed, wanted.to(device))])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.fixture
def same_random_numbers(monkeypatch):
    """Every random draw starts from one sequence, on any device and whatever its size."""
    random_keys = torch.randperm(2**18, generator=torch.Generator().manual_seed(0)) / 2**18
    placed = {device.type: random_keys.to(device) for device in (CPU, DEVICE)}
    monkeypatch.setattr(torch, "rand", lambda size, generator, device: placed[device.type][:size].clone())
    monkeypatch.setattr(torch, "randperm", lambda size, generator, device: placed[device.type][:size].argsort())


def losses_of(kind, context, device, replay):
    model = kind.steps.model_class().untrained(replace(context, device=device))
    runner = training.Trainer(model, model.plan()[0], model.settings).step_runner(replay=replay)
    losses = [runner.step(number, END_TICK, 1 - number / 6) for number in range(6)]
    return losses, np.concatenate([candidates for _, candidates in model.embeddings()])


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (Gnn, {"batch_size": 16, "district": 60, "district_negatives": 9, "min_booking_labels": 1}),
        (Gnn, {"batch_size": 200, "second_hop": 0}),
        (Hotel2Vec, {"batch_size": 200}),
    ],
)
def test_replayed_steps_learn_what_the_cpus_steps_do(kind, given, same_random_numbers, tmp_path, monkeypatch):
    context, _ = built(kind, random_view(7, listings=150, events=1_500), tmp_path, [VISIT_GRAPH], **given)
    expected = losses_of(kind, context, "cpu", replay=False)

    def with_precision(enabled):
        for module in (training, models):
            monkeypatch.setattr(
                module, "mixed_precision", lambda d: torch.autocast(d.type, torch.bfloat16, enabled, False)
            )
        return losses_of(kind, context, "auto", replay=True)

    losses, vectors = with_precision(False)
    assert losses == pytest.approx(expected[0], rel=1e-4)
    np.testing.assert_allclose(vectors, expected[1], atol=5e-3)
    if given["batch_size"] == 16 or DEVICE != CPU:  # Most CPUs only emulate bfloat16.
        mixed, _ = with_precision(True)
        assert mixed != losses
        assert mixed == pytest.approx(expected[0], rel=0.01)


class Shapes(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.seen.append((operation.__name__, getattr(result, "shape", None)))
        return result


@pytest.mark.parametrize("kind", [Gnn, Hotel2Vec])
def test_a_step_that_is_replayed_keeps_its_shapes_and_reads_no_value(kind, tmp_path):
    """On a log without bookings."""
    view = view_of(catalog_of(range(30)), [(user, user * n % 30) for user in range(40) for n in range(1, 2 + user % 5)])
    model, steps = model_of(kind, view, tmp_path, batch_size=8), []
    runner = training.Trainer(model, model.plan()[0], model.settings).step_runner(replay=True)
    for number in range(3):
        assert np.isfinite(runner.step(number, END_TICK, 0.1))
        with Shapes() as recorded:
            recorded.seen = []
            runner._whole_step()
        steps.append(recorded.seen)
    assert steps[0] == steps[1] == steps[2]
    assert not [name for name, _ in steps[0] if name.startswith(("_local_scalar", "nonzero", "unique", "bincount"))]


@needs_gpu
@pytest.mark.parametrize("kind", [Gnn, Hotel2Vec, GraphSage, LightGcn])
def test_a_source_learns_on_the_gpu_resumes_and_embeds_alike_on_the_cpu(kind, tmp_path, monkeypatch):
    view, given = kinds_view(described=False), {"device": "auto", "max_steps": 60, "checkpoint_seconds": 0}
    judge = training.Trainer._validate_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            training.Trainer, "_validate_epoch", lambda self, state: judge(self, state) if state.steps < 9 else 1 / 0
        )
        built(kind, view, tmp_path, **given)
    if kind in (Gnn, Hotel2Vec):
        monkeypatch.setattr(step_runners.PrefetchingRunner, "step", None)
    context, results = built(kind, view, tmp_path, **given)
    assert results[kind.steps.model.name].summary["resumed_at_step"] == 11
    best, kinds = best_rows(kind, context, 5), np.array(view.catalog.ids.to_pylist(), int) % KINDS
    assert (kinds[best] == kinds[:, None])[view.audience > 0].mean() > 0.9

    file = context.folder(kind.steps.embeddings) / "candidates.npy"
    on_gpu = np.load(file)
    kind.steps.embeddings.build(replace(context, device="cpu"), file.parent)
    assert np.linalg.norm(np.load(file) - on_gpu) < 0.02 * np.linalg.norm(on_gpu)


@needs_gpu
def test_the_reranker_learns_on_the_gpu_what_it_does_on_the_cpu():
    rng, widths = np.random.default_rng(0), {"listing": (5,), "amenities": (4,), "user": (3,), "search": (3,)}
    widths |= {"pair": (8, 4), "history_weights": (2, 6), "has_reference": (1,)}
    inputs = {name: rng.random((20, *width), np.float32) for name, width in widths.items()}
    indexes = {"categories": (2,), "history": (6,), "reference": (), "candidates": (8,)}
    inputs |= {name: rng.integers(20, size=(20, *width)) for name, width in indexes.items()}
    batches = [ListBatch(inputs, np.uint8(inputs["pair"][..., 1] > 0.7), *np.zeros((2, 20, 8), np.float32))] * 4
    expected, found = (
        fit(batches, batches, ["click"], 20, RerankerSettings(), device, np.random.default_rng(0))[1]["validation_loss"]
        for device in (CPU, DEVICE)
    )
    assert found[-1] < found[0]
    assert found == pytest.approx(expected, rel=1e-3)


def test_padded_half_precision_batches_give_the_cpus_vectors(quick, monkeypatch):
    texts = [f"{'A cabin by the lake. ' * (n % 5)}Number {n}" for n in range(40)]

    def vectors(precision, device):
        batches = text_model.TextModel(EncoderSettings(precision=precision, **quick["encoder"]), device).batches
        indexes, parts = map(np.concatenate, zip(*batches(texts, "passage", 2), strict=True))
        return parts[np.argsort(indexes)]

    expected, by_length = vectors("float32", CPU), text_model._by_length
    monkeypatch.setattr(text_model, "_TEXTS_TOKENIZED", 15)
    monkeypatch.setattr(text_model, "_by_length", lambda lengths, _on_cpu: by_length(lengths, False))
    np.testing.assert_allclose(vectors("float16" if DEVICE == CPU else "auto", DEVICE), expected, atol=2e-3)
