"""Layers of GELU units that carry a derivative along with their values, as one operation.

The values and the slopes stand one above the other, so a layer is a single product. The same
lines run on NumPy arrays, which are far cheaper to call, and on a GPU's tensors.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

#: exp is slow where it underflows, and the density beyond this square is nothing anyway.
LARGEST_SQUARE = 120


class GeluLayers(torch.autograd.Function):
    """From a column of inputs, and each layer's weight and bias, to the outputs and their slopes.

    The last layer is linear.
    """

    @staticmethod
    @np.errstate(all="ignore")
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        count, arrays = len(x), list(map(_array, parameters))
        ctx.weights, ctx.inputs, ctx.derivatives = arrays[::2], [], []
        both = _array(torch.cat([x, torch.ones_like(x)]))
        for weight, bias in zip(ctx.weights, arrays[1::2], strict=True):
            if ctx.inputs:
                ctx.derivatives.append(_activate(both[:count], both[count:]))
            ctx.inputs.append(both)
            both = both @ weight.T
            both[:count] += bias
        return _tensor(both[:count]), _tensor(both[count:])

    @staticmethod
    @torch.autograd.function.once_differentiable
    @np.errstate(all="ignore")
    def backward(ctx: Any, by_value: Tensor, by_slope: Tensor) -> tuple[Tensor | None, ...]:
        count, by_both = len(by_value), _array(torch.cat([by_value, by_slope]))
        backwards = []
        for depth in reversed(range(len(ctx.weights))):
            backwards += [by_both[:count].sum(0), by_both.T @ ctx.inputs[depth]]
            if depth:
                first, second_times_slope = ctx.derivatives[depth - 1]
                by_both = by_both @ ctx.weights[depth]
                upper, lower = by_both[:count], by_both[count:]
                upper *= first
                upper += lower * second_times_slope
                lower *= first
        by_x = _tensor(by_both[:count] @ ctx.weights[0]) if ctx.needs_input_grad[0] else None
        return by_x, *map(_tensor, reversed(backwards))


def _activate(z: Any, slope: Any) -> tuple[Any, Any]:
    """(z, z') becomes (gelu(z), gelu'(z) z') in place. Returns gelu'(z) and gelu''(z) z'."""
    squared, share = z * z, z * math.sqrt(0.5)
    density = squared.clip(None, LARGEST_SQUARE) * -0.5
    _tensor(density).exp_()
    _tensor(share).erf_()
    density *= 1 / math.sqrt(2 * math.pi)
    share += 1
    share *= 0.5
    first, second = share + z * density, (2 - squared) * density * slope
    z *= share
    slope *= first
    return first, second


def _array(tensor: Tensor) -> Any:
    return tensor.numpy() if tensor.is_cpu else tensor


def _tensor(array: Any) -> Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array
