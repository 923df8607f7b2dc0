"""Each of the four GPU paths beside its peer, on one card. It needs `altcg_core` and no download.

The parts also run alone, as `gpu_training`, `gpu_encoding`, `gpu_search` and `gpu_trees`, which take sizes.
"""

import gc

import torch

from altcg_core.runtime.devices import torch_device
from benchmarks import gpu_encoding, gpu_search, gpu_training, gpu_trees
from benchmarks.timing import THREADS

PARTS = {"training": gpu_training, "encoding": gpu_encoding, "search": gpu_search, "trees": gpu_trees}


def run() -> dict:
    card, results = torch.cuda.get_device_name(torch_device("cuda")), {}
    for name, part in PARTS.items():
        results[name] = part.run()
        gc.collect()
        torch.cuda.empty_cache()
    ratios = {name: result["ratio"] for name, result in results.items()}
    machine = {"card": card, "cores": THREADS, "torch": str(torch.__version__)}
    return {"ratio": min(ratios.values()), "ratios": ratios, **machine, **results}
