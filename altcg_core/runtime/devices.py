"""Resolving the `device` setting (`auto`, `cpu`, `cuda` or `cuda:N`) to the CPU or a GPU."""

import ctypes
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from altcg_core.errors import AltcgError
from altcg_core.runtime.extras import missing_extras

if TYPE_CHECKING:
    import torch


def device_kind(setting: str) -> Literal["cpu", "cuda"]:
    """Whether the `device` setting means the CPU or a GPU on this machine. An absent GPU is refused."""
    if setting == "cpu" or (setting == "auto" and not _gpu_count()):
        return "cpu"
    if not find_spec("torch"):
        raise missing_extras(["deep"], f"`device = {setting!r}`")
    if int(setting.partition(":")[2] or 0) >= (found := _gpu_count()):
        raise AltcgError(f"`device` is {setting!r}, but torch finds {found} CUDA GPUs. Set it to 'auto' or 'cpu'.")
    return "cuda"


def torch_device(setting: str, threads: int | None = None) -> "torch.device":
    """The torch device that the `device` setting names. `threads`, if given, sets torch's thread count."""
    import torch

    if threads:
        torch.set_num_threads(threads)
    return torch.device(device_name(setting))


def device_name(setting: str) -> str:
    """`cpu`, or `cuda:N` for the GPU that the `device` setting means."""
    return "cpu" if device_kind(setting) == "cpu" else f"cuda:{int(setting.partition(':')[2] or 0)}"


@cache
def _gpu_count() -> int:
    """How many CUDA GPUs torch can use. Without NVIDIA's driver, this skips the slow import of torch."""
    if not find_spec("torch"):
        return 0
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
