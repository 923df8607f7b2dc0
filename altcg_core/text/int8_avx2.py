"""8-bit linear layers for CPUs that have AVX2 but no instruction for 8-bit dot products.

oneDNN widens every pair of products to 32 bits there, which takes half of the multipliers' time. Here 32 products are
summed in 16 bits first. Such a sum cannot overflow, because it is at most the product of the two factors' lengths
(Cauchy-Schwarz), and both are quantized so that this fits. Each block of 64 of a token's values has its own scale.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from altcg_core.runtime.jit import kernel
from altcg_core.text.int8 import WEIGHT_LIMIT

intrinsic: Any = extending.intrinsic

_STEPS, _BLOCK = 16, 64  # A step multiplies four values. Two of them go to each of an output's two 16-bit sums.
_TOKENS, _VECTORS = 5, 2  # A tile, whose sums stay in registers. A vector holds eight outputs.
_OUTPUTS, _TOKENS_IN_CACHE = 8 * _VECTORS, 24 * _TOKENS
_WEIGHT_LENGTH = 160
_VALUE_LENGTH = (2**15 - 1) // _WEIGHT_LENGTH
_ROUNDING = 3  # Rounding 32 values lengthens them by less.
_ZERO = 128  # The code of 0, since one factor must be unsigned.
_FIRST_SUM = (np.arange(_BLOCK) % 4 < 2).astype(np.float32)


class Avx2Linear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self._outputs, self._more_inputs = layer.out_features, -layer.in_features % _BLOCK
        more_outputs = -self._outputs % _OUTPUTS
        weight = torch.nn.functional.pad(layer.weight.detach().float(), (0, self._more_inputs, 0, more_outputs))
        weight = weight.view(len(weight), -1, _STEPS, 2, 2)
        longest = weight.square().sum((2, 4)).amax((1, 2)).sqrt() / (_WEIGHT_LENGTH - _ROUNDING)
        scales = longest.maximum(weight.abs().amax((1, 2, 3, 4)) / WEIGHT_LIMIT).clamp(min=1e-12)
        steps = (weight / scales.view(-1, 1, 1, 1, 1)).round()
        # Each sum starts so as to cancel `_ZERO`. It may wrap round on the way, and still ends right.
        starts = (-_ZERO * steps.sum((2, 4)).int()).short().view(torch.int8)
        packed = torch.cat([starts[:, :, None], steps.to(torch.int8).flatten(3)], 2).unflatten(0, (-1, _OUTPUTS))
        self._packed, self._scales = packed.permute(0, 2, 3, 1, 4).contiguous().flatten(1).numpy(), scales.numpy()
        bias = torch.zeros(self._outputs) if layer.bias is None else layer.bias.detach().float()
        self._bias = np.pad(bias.numpy(), (0, more_outputs))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        tokens = values.reshape(-1, values.shape[-1])
        tokens = torch.nn.functional.pad(tokens, (0, self._more_inputs)) if self._more_inputs else tokens.contiguous()
        out = torch.empty(len(tokens) + -len(tokens) % _TOKENS, len(self._bias))
        _multiply(tokens.numpy(), self._packed, self._scales, self._bias, out.numpy())
        return out[: len(tokens), : self._outputs].reshape(*values.shape[:-1], -1)


@kernel
def _multiply(tokens: np.ndarray, packed: np.ndarray, scales: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    blocks = tokens.shape[1] // _BLOCK
    codes, steps = (
        np.zeros((_TOKENS_IN_CACHE, blocks * _BLOCK), np.uint8),
        np.zeros((_TOKENS_IN_CACHE, blocks), np.float32),
    )
    for first in range(0, len(tokens), _TOKENS_IN_CACHE):
        count = min(len(tokens) - first, _TOKENS_IN_CACHE)
        _quantize(tokens[first : first + count].reshape(-1, _BLOCK), codes.reshape(-1, _BLOCK), steps.reshape(-1))
        for panel in range(len(packed)):
            for token in range(0, count, _TOKENS):
                _tile(codes, steps, packed, scales, bias, out, token, first + token, panel)


@kernel(fastmath={"reassoc", "contract"})
def _quantize(blocks: np.ndarray, codes: np.ndarray, steps: np.ndarray) -> None:
    bits = blocks.view(np.int32)
    for block in range(len(blocks)):
        # Sizes are compared as integers, which the compiler vectorizes.
        largest, both, first = np.int32(0), np.float32(0), np.float32(0)
        for i in range(blocks.shape[1]):
            largest = max(largest, np.int32(bits[block, i] & np.int32(0x7FFFFFFF)))
            both += blocks[block, i] * blocks[block, i]
            first += blocks[block, i] * blocks[block, i] * _FIRST_SUM[i]
        longest = np.sqrt(max(first, both - first)) * np.float32(1 / (_VALUE_LENGTH - _ROUNDING))
        steps[block] = max(longest, np.int32(largest).view(np.float32) * np.float32(1 / 127), np.float32(1e-15))
    for block in range(len(blocks)):
        inverse = np.float32(1) / steps[block]
        for i in range(blocks.shape[1]):
            codes[block, i] = np.int32(blocks[block, i] * inverse + np.float32(_ZERO + 0.5))


@intrinsic
def _tile(
    _: Any, codes: Any, steps: Any, packed: Any, scales: Any, bias: Any, out: Any, *places: Any
) -> tuple[Any, Callable]:
    """From the tokens that start at `token` in `codes`, write one panel's outputs to the rows that start at `row`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        codes, steps, packed, scales, bias, out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments[:6], strict=False)
        )
        token, row, panel = cgutils.unpack_tuple(builder, arguments[6])
        index, i8, i16, i32, f32 = ir.IntType(64), ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
        bytes32, shorts, ints, floats = (ir.VectorType(*kind) for kind in ((i8, 32), (i16, 16), (i32, 8), (f32, 8)))

        def width(array: Any) -> Any:
            return builder.extract_value(array.shape, 1)

        def moved(pointer: Any, count: Any, size: int = 1, more: int = 0) -> Any:
            return builder.gep(pointer, [builder.add(builder.mul(count, index(size)), index(more))])

        def rows(array: Any, first: Any, count: int) -> list[Any]:
            return [moved(array.data, builder.mul(builder.add(first, index(n)), width(array))) for n in range(count)]

        def load(pointer: Any, kind: Any) -> Any:
            return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)

        def eight_of(value: Any) -> Any:
            vector = builder.insert_element(ir.VectorType(value.type, 8)(None), value, i32(0))
            return builder.shuffle_vector(vector, vector, ints(None))

        def call(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [operand.type for operand in operands])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)

        tile = list(product(range(_TOKENS), range(_VECTORS)))
        totals = {at: cgutils.alloca_once_value(builder, floats(None)) for at in tile}
        sums = {at: cgutils.alloca_once(builder, shorts) for at in tile}
        own_codes, own_steps = rows(codes, token, _TOKENS), rows(steps, token, _TOKENS)
        (weights,), ones = rows(packed, panel, 1), shorts([1] * 16)
        with cgutils.for_range(builder, width(steps)) as block:
            starts = moved(weights, block.index, (_STEPS + 1) * _VECTORS * 32)
            for t, v in tile:
                builder.store(load(moved(starts, index(v), 32), shorts), sums[t, v])
            # A count that the compiler cannot see, or it would unroll this loop and run out of registers.
            with cgutils.for_range(builder, builder.udiv(width(codes), builder.mul(width(steps), index(4)))) as step:
                factors = [
                    load(moved(starts, step.index, _VECTORS * 32, (_VECTORS + v) * 32), bytes32)
                    for v in range(_VECTORS)
                ]
                for t, v in tile:
                    four = eight_of(load(moved(moved(own_codes[t], block.index, _BLOCK), step.index, 4), i32))
                    pairs = call("x86.avx2.pmadd.ub.sw", shorts, builder.bitcast(four, bytes32), factors[v])
                    builder.store(builder.add(builder.load(sums[t, v]), pairs), sums[t, v])
            for t, v in tile:
                widened = builder.sitofp(call("x86.avx2.pmadd.wd", ints, builder.load(sums[t, v]), ones), floats)
                scale = eight_of(load(moved(own_steps[t], block.index), f32))
                builder.store(call("fmuladd.v8f32", floats, widened, scale, builder.load(totals[t, v])), totals[t, v])
        written = rows(out, row, _TOKENS)
        for t, v in tile:
            scale, shift, target = (
                moved(start, panel, _OUTPUTS, 8 * v) for start in (scales.data, bias.data, written[t])
            )
            result = call("fmuladd.v8f32", floats, builder.load(totals[t, v]), load(scale, floats), load(shift, floats))
            builder.store(result, builder.bitcast(target, floats.as_pointer()), align=4)

    return types.void(codes, steps, packed, scales, bias, out, types.StarArgTuple.from_types(places)), generate
