"""The hidden layers of a small tanh network of x, in NumPy, with derivatives written by hand.

One pass in complex numbers gives values and slopes, and one pass back their derivatives.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from methods.parts.solve.windows.bases import TINY, Basis, Features, RandomLayer, parted


class Layers(Basis):
    """The weights are one vector: a matrix per layer, whose last row is the bias."""

    def __init__(self, widths: Sequence[int], steepness: float, is_frozen: bool = False) -> None:
        self.shapes = [(inputs + 1, units) for inputs, units in pairwise([1, *widths])]
        self.ends = np.cumsum([0, *(rows * columns for rows, columns in self.shapes)]).tolist()
        self.steepness, self.count = steepness, widths[-1] + 1
        self.trained = 0 if is_frozen else self.ends[-1]

    def at(self, weights: np.ndarray, x: np.ndarray) -> Features:
        found = Pass(self, weights, x)
        return found if self.trained else Features(weights, found.values, found.slopes)

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        first = self.steepness * RandomLayer(self.shapes[0][1]).draw(generator)
        others = [generator.normal(0, shape[0] ** -0.5, shape) for shape in self.shapes[1:]]
        return np.concatenate([first, *others], axis=None)

    def matrices(self, weights: np.ndarray) -> list[np.ndarray]:
        pairs = zip(pairwise(self.ends), self.shapes, strict=True)
        return [weights[start:end].reshape(shape) for (start, end), shape in pairs]


class Pass(Features):
    """The layers at points x. The features are (x + 1) times the last layer's units, and 1."""

    def __init__(self, layers: Layers, weights: np.ndarray, x: np.ndarray) -> None:
        self.layers, self.x, self.matrices = layers, x, layers.matrices(weights)
        #: Each layer's input, and the last one's output, with a column of ones.
        self.units = [np.ones((len(x), 2), complex)]
        self.units[0][:, 0] = x + 1j * TINY
        for matrix in self.matrices:
            sums = self.units[-1] @ matrix
            self.units.append(np.ones((len(x), matrix.shape[1] + 1), complex))
            self.units[-1].real[:, :-1] = value = np.tanh(sums.real)
            self.units[-1].imag[:, :-1] = (1 - value**2) * sums.imag
        self.gate = self.units[0][:, :1] + 1
        super().__init__(weights, *parted(self.gate * self.units[-1]))

    def moved(self, step: np.ndarray) -> Features:
        return Pass(self.layers, self.weights + step, self.x)

    def sensitivities(self, output_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        blocks = [
            (inputs[:, None, :, None] * pull[:, :, None, :]).reshape(*pull.shape[:2], -1)
            for inputs, pull in self._back(output_weights.T[None])
        ]
        return parted(np.concatenate(blocks[::-1], axis=2))

    def gradient(self, by_values: np.ndarray, by_slopes: np.ndarray) -> np.ndarray:
        pulls = self._back((by_values - 1j / TINY * by_slopes)[:, None])
        return np.concatenate([(inputs.T @ pull[:, 0]).real for inputs, pull in pulls][::-1], None)

    def _back(self, pull: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """From the last layer to the first: its input, and the derivatives by its sums."""
        pull = self.gate[:, None] * pull[:, :, :-1]
        for depth in reversed(range(len(self.matrices))):
            pull = pull * (1 - self.units[depth + 1][:, None, :-1] ** 2)
            yield self.units[depth], pull
            if depth:
                pull = np.tensordot(pull, self.matrices[depth][:-1].T, 1)
