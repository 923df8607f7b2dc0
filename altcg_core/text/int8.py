"""Dynamic int8 quantization of linear layers, multiplied by oneDNN, for x86 CPUs.

The dynamic quantization of torch and of ONNX Runtime takes one scale for a whole batch, so a text's vector would
depend on the texts beside it. Here each token has its own scale, and sums of integers are exact.
"""

import numpy as np
import torch

from altcg_core.runtime.jit import kernel

_WEIGHT_LIMIT = 63  # AVX2 adds pairs of products in 16 bits, and 2 * 255 * 63 is the most that fits.


def quantize_linear_layers(model: torch.nn.Module) -> None:
    """Replace each of the model's linear layers by an `Int8Linear`."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                setattr(parent, name, Int8Linear(child))


class Int8Linear(torch.nn.Module):
    """A linear layer for inference, with a scale for each output's weights and for each token's inputs."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach().float()
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_LIMIT
        steps = (weight / self._scales[:, None]).round()
        self._packed = torch.ops.onednn.qlinear_prepack(steps.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._sums = (steps.sum(dim=1) * self._scales).numpy()
        self._bias = np.zeros(len(weight), np.float32) if layer.bias is None else layer.bias.detach().float().numpy()

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        tokens = values.reshape(-1, values.shape[-1]).contiguous()
        codes, (lows, steps) = torch.empty(tokens.shape, dtype=torch.uint8), np.empty((2, len(tokens)), np.float32)
        _quantize(tokens.numpy(), codes.numpy(), lows, steps)
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        _dequantize(products.numpy(), lows, steps, self._sums, self._bias)
        return products.reshape(*values.shape[:-1], -1)


@kernel
def _quantize(tokens: np.ndarray, codes: np.ndarray, lows: np.ndarray, steps: np.ndarray) -> None:
    """Each value becomes `low + step * code`, with its token's `low` and `step`."""
    bits = tokens.view(np.int32)
    for token in range(len(tokens)):
        # Compared as integers, which the compiler vectorizes. Both bounds include zero.
        highest, lowest = np.int32(0), np.uint32(0x80000000)
        for i in range(tokens.shape[1]):
            highest, lowest = max(highest, bits[token, i]), max(lowest, np.uint32(bits[token, i]))
        low = np.uint32(lowest).view(np.float32)
        step = max(np.int32(highest).view(np.float32) - low, np.float32(1e-20)) / np.float32(255)
        inverse = np.float32(1) / step
        for i in range(tokens.shape[1]):
            codes[token, i] = np.int32((tokens[token, i] - low) * inverse + np.float32(0.5))
        lows[token], steps[token] = low, step


@kernel
def _dequantize(products: np.ndarray, lows: np.ndarray, steps: np.ndarray, sums: np.ndarray, bias: np.ndarray) -> None:
    for token in range(len(products)):
        low, step = lows[token], steps[token]
        for i in range(products.shape[1]):
            products[token, i] = products[token, i] * step + (low * sums[i] + bias[i])
