"""What a window's output weights multiply: functions of x, from -1 to 1, that start at zero."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander

#: Slopes ride along as imaginary parts: g(x + i e) = g(x) + i e g'(x) to the last digit if e is
#: tiny (Squire and Trapp 1998).
TINY = 1e-50
#: A random layer's weights are drawn from this range.
WEIGHT_RANGE = (0.15, 0.75)


def parted(both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and the slopes."""
    return both.real.copy(), both.imag / TINY


@dataclass
class Features:
    """A basis at some points, with a row for each. Here no hidden weight is trained."""

    weights: np.ndarray
    values: np.ndarray
    slopes: np.ndarray

    def moved(self, step: np.ndarray) -> "Features":
        """After a step in the trained weights."""
        return self

    def sensitivities(self, output_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the outputs and of their slopes: the derivatives, by point, output and weight."""
        none = np.empty((len(self.values), output_weights.shape[1], 0))
        return none, none

    def gradient(self, by_values: np.ndarray, by_slopes: np.ndarray) -> np.ndarray:
        """Of a loss by the weights, from its gradients by the features and by their slopes."""
        return np.empty(0)


class Basis(ABC):
    #: How many functions it has, and how many hidden weights that are trained.
    count: int
    trained = 0

    @abstractmethod
    def at(self, weights: np.ndarray, x: np.ndarray) -> Features: ...

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """The first hidden weights."""
        return np.empty(0)

    def size_with(self, outputs: int) -> int:
        return self.trained + self.count * outputs


class Polynomials(Basis):
    """(x + 1) times Chebyshev's."""

    def __init__(self, degree: int) -> None:
        self.count = degree

    def at(self, weights: np.ndarray, x: np.ndarray) -> Features:
        z = x + 1j * TINY
        return Features(weights, *parted((z[:, None] + 1) * chebvander(z, self.count - 1)))


class RandomLayer(Basis):
    """x itself and tanh(weight * x + bias), less their values at the start."""

    def __init__(self, units: int) -> None:
        self.units, self.count = units, units + 1

    def at(self, weights: np.ndarray, x: np.ndarray) -> Features:
        factors, biases = weights
        sums = x[:, None] * factors + biases
        values = np.column_stack([x + 1, np.tanh(sums) - np.tanh(biases - factors)])
        slopes = np.column_stack([np.ones_like(x), factors / np.cosh(sums) ** 2])
        return Features(weights, values, slopes)

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        def spread(low: float, high: float) -> np.ndarray:
            # One draw from each of equal stretches: two like units would waste one.
            stretches = generator.permutation(self.units) + generator.uniform(size=self.units)
            return low + (high - low) * (stretches / self.units)

        return np.stack([spread(*WEIGHT_RANGE), spread(-1, 1)])
