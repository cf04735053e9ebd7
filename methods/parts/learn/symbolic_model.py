"""A learned right-hand side in CasADi, for the free runs that need no gradient.

Their steps come one after the other, each on a single state, where torch is ten times slower.
"""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

import casadi
import numpy as np
import torch
from torch import Tensor, nn

ACTIVATIONS: dict[type, Callable[[Any], Any]] = {
    nn.Tanh: casadi.tanh,
    nn.ReLU: lambda x: casadi.fmax(x, 0),
}


class SymbolicInputs:
    """The inputs of a model's rates. States and other vectors are columns."""

    def __init__(self, species: int, parameters: int, weights: Iterable[Tensor]) -> None:
        weights = list(weights)
        ends = [0, *accumulate(weight.numel() for weight in weights)]
        sizes = {"t": 1, "y": species, "known": parameters, "weights": ends[-1]}
        self.inputs: list[Any] = [casadi.MX.sym(name, size) for name, size in sizes.items()]
        self.t, self.y, self.known, flat = self.inputs
        self._weights = dict(zip(weights, casadi.vertsplit(flat, ends), strict=True))

    def weight(self, weight: Tensor) -> Any:
        flat = self._weights[weight]
        return flat if weight.ndim == 1 else self.rows(flat, len(weight))

    def through(self, network: nn.Module, x: Any) -> Any:
        for layer in network.children():
            if isinstance(layer, nn.Linear):
                x = self.weight(layer.weight) @ x + self.weight(layer.bias)
            else:
                x = ACTIVATIONS[type(layer)](x)
        return x

    @staticmethod
    def rows(flat: Any, count: int) -> Any:
        """Filled row by row, as in torch."""
        return casadi.reshape(flat, -1, count).T

    @staticmethod
    def fixed(values: Tensor | np.ndarray) -> Any:
        return casadi.DM(values.tolist())

    def functions(self, rates: Any, jacobian: Any) -> list[casadi.Function]:
        outputs = {"rates": rates, "jacobian": jacobian.T}  # CasADi stores by columns
        return [casadi.Function(n, self.inputs, [casadi.densify(x)]) for n, x in outputs.items()]


class ArrayDynamics:
    """The functions of `SymbolicInputs` at given weights, in the form that the integrators call."""

    def __init__(
        self,
        functions: list[casadi.Function],
        known: np.ndarray,
        weights: Iterable[Tensor],
        autonomous: bool,
    ) -> None:
        self.autonomous, count = autonomous, functions[0].numel_out(0)
        flat = np.concatenate([weight.numpy(force=True).ravel() for weight in weights])
        # CasADi reads and writes these arrays in place, which is far faster than a call.
        self._inputs = [np.empty(1), np.empty(count), np.array(known, float), flat]
        self._outputs = [np.empty(count), np.empty((count, count))]
        self._calls: list[Any] = [function.buffer() for function in functions]
        for (buffer, _), output in zip(self._calls, self._outputs, strict=True):
            for index, values in enumerate(self._inputs):
                buffer.set_arg(index, values.data)
            buffer.set_res(0, output.reshape(-1).data)

    def __call__(self, t: float, y: np.ndarray) -> np.ndarray:
        return self._evaluated(0, t, y)

    def jacobian(self, t: float, y: np.ndarray) -> np.ndarray:
        """A slope that is not finite, as by an exponent at zero, is left out: a W-method copes."""
        slopes = self._evaluated(1, t, y)
        return np.where(np.isfinite(slopes), slopes, 0)

    def of_tensors(self, t: Tensor, y: Tensor) -> Tensor:
        return torch.from_numpy(self(t.item(), y.numpy(force=True))).to(y.device)

    def _evaluated(self, index: int, t: float, y: np.ndarray) -> np.ndarray:
        self._inputs[0][0], self._inputs[1][:] = t, y
        self._calls[index][1]()
        return self._outputs[index].copy()
