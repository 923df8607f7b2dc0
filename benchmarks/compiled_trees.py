"""LightGBM's trees compiled to machine code by tl2cgen."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import lightgbm
import numpy as np
import tl2cgen
import treelite

from benchmarks.timing import THREADS


def compile_trees(booster: lightgbm.Booster, sample: np.ndarray, folder: Path, quantize: bool = False) -> Path:
    """A library with branch hints from the sample's rows. Quantized thresholds pay only for many, deep trees."""
    hints, library = folder / "hints.json", folder / ("quantized.so" if quantize else "ranker.so")
    with redirect_stdout(sys.stderr):  # tl2cgen prints its log, which would spoil the JSON output.
        model = treelite.frontend.from_lightgbm(booster)
        tl2cgen.annotate_branch(
            model, tl2cgen.DMatrix(np.ascontiguousarray(sample, np.float64)), hints, nthread=THREADS
        )
        settings = {
            "quantize": int(quantize),
            "annotate_in": str(hints),
            "parallel_comp": 1 + booster.num_trees() // 10,
        }
        tl2cgen.export_lib(model, "gcc", library, settings, nthread=THREADS, options=["-march=native"])
    return library
