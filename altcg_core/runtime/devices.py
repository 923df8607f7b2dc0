"""Choosing where the work runs."""

import ctypes
from functools import cache
from typing import TYPE_CHECKING, Literal

from altcg_core.errors import AltcgError

if TYPE_CHECKING:
    import torch


def device_kind(setting: str) -> Literal["cpu", "cuda"]:
    """What the `device` setting comes to on this machine."""
    if setting == "cpu" or (setting == "auto" and not _gpus()):
        return "cpu"
    if int(setting.partition(":")[2] or 0) >= _gpus():
        raise AltcgError(f"`device` is {setting!r}, but torch finds {_gpus()} CUDA GPUs. Set it to 'auto' or 'cpu'.")
    return "cuda"


def torch_device(setting: str, threads: int | None = None) -> "torch.device":
    import torch

    if threads:
        torch.set_num_threads(threads)
    if device_kind(setting) == "cpu":
        return torch.device("cpu")
    return torch.device("cuda", int(setting.partition(":")[2] or 0))


@cache
def _gpus() -> int:
    """Without NVIDIA's driver there are none, which saves the seconds that importing torch takes."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
