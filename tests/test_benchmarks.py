"""Benchmarks are too slow to run here, so this is what notices when the code moves from under one."""

import importlib
import pkgutil

import pytest

import benchmarks

PEERS = {"gensim", "implicit", "onnx", "onnxruntime", "sparse_dot_topn", "tl2cgen", "treelite"}


@pytest.mark.parametrize("name", sorted({m.name for m in pkgutil.iter_modules(benchmarks.__path__)} - {"__main__"}))
def test_a_benchmark_finds_all_that_it_imports(name):
    try:
        importlib.import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        assert error.name in PEERS
        pytest.skip(f"{error.name} is in the `bench` group")
