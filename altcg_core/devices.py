"""Choosing where torch works."""

from typing import TYPE_CHECKING

from altcg_core.errors import AltcgError

if TYPE_CHECKING:
    import torch


def torch_device(setting: str, threads: int) -> "torch.device":
    import torch

    torch.set_num_threads(threads)
    if setting.startswith("cuda") and not torch.cuda.is_available():
        raise AltcgError(f"`device` is {setting!r}, but torch finds no CUDA GPU. Set it to 'auto' or 'cpu'.")
    return torch.device(setting if setting != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
