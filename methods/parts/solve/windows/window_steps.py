"""Two ways to correct a window's output weights by its residual at the collocation points.

`values` and `slopes` have a row per point and a column per feature. A residual has a row per point,
a correction has one per feature, and both have a column per species, in units of its scale.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

#: The residual is preconditioned by (I - SHIFT * width * J)^-1.
SHIFT = 0.1

Correction = Callable[[np.ndarray], np.ndarray]


def shifted(jacobians: np.ndarray, width: float | np.ndarray, scale: np.ndarray) -> np.ndarray:
    """SHIFT * width * J, in units of the species' scales."""
    return jacobians * ((SHIFT * width) * scale / scale[:, None])


def preconditioner(shifted: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.eye(shifted.shape[-1]) - shifted)


class NormalEquations:
    """For a residual whose derivative by the weights of one feature is a M + b I at each point.

    M is a matrix of the species. The normal matrix then needs only M^T M, M^T, M and I.
    """

    def __init__(self, a: np.ndarray, b: np.ndarray) -> None:
        self.a, self.b = a, b
        products = [np.einsum("ki,kj->ijk", *pair) for pair in [(a, a), (a, b), (b, a)]]
        self.mixing = np.concatenate([*products, (b.T @ b)[:, :, None]], axis=2)

    def matrix(self, each: np.ndarray) -> np.ndarray:
        features, species = len(self.mixing), each.shape[-1]
        parts = np.concatenate([each.mT @ each, each.mT, each, np.eye(species)[None]])
        blocks = self.mixing.reshape(features**2, -1) @ parts.reshape(len(parts), -1)
        ordered = blocks.reshape(features, features, species, species).transpose(0, 2, 1, 3)
        return ordered.reshape(features * species, -1).T  # symmetric; LAPACK wants columns

    def sides(self, each: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """For residuals that lie along a last axis, a row per weight."""
        points, _, count = residuals.shape
        turned, plain = (each.mT @ residuals).reshape(points, -1), residuals.reshape(points, -1)
        return (self.a.T @ turned + self.b.T @ plain).reshape(-1, count)


def preconditioned_parts(values: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`a` and `b` where M is the preconditioner. Slopes are by x, which spans 2."""
    b = values / (2 * SHIFT)
    return slopes - b, b


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """For LAPACK's `dpotrs`, as a lower factor. It may overwrite the matrix."""
    factor, failed = lapack.dpotrf(matrix, True, False, True)
    if failed:
        raise np.linalg.LinAlgError("the normal matrix is singular")
    return factor


class GaussNewtonStep:
    """Gauss-Newton. It factors one matrix for all features and species together."""

    most_iterations = 12
    #: The Jacobian is kept while each correction is this much smaller than the one before.
    contraction = 0.1
    #: The points at which it needs the Jacobian.
    points = slice(None)

    def __init__(self, values: np.ndarray, slopes: np.ndarray) -> None:
        self.equations = NormalEquations(*preconditioned_parts(values, slopes))

    def linearised(self, shifted: np.ndarray) -> Correction:
        """`shifted` is at each of `points`."""
        inverse = preconditioner(shifted)
        factor = cholesky(self.equations.matrix(inverse))

        def correction(raw: np.ndarray) -> np.ndarray:
            gradient = self.equations.sides(inverse, inverse @ raw[:, :, None])
            return lapack.dpotrs(factor, gradient, True)[0].reshape(-1, raw.shape[1])

        return correction


class Galerkin:
    """Makes the residual orthogonal to the features, by Newton steps with one Jacobian.

    In the right combinations the features are then independent, so it factors a few matrices of the
    species alone. Hairer and Wanner's RADAU5 parts its stages in the same way.
    """

    most_iterations = 30
    contraction = 0.6

    def __init__(self, values: np.ndarray, slopes: np.ndarray) -> None:
        self.points = slice(len(values) // 2, len(values) // 2 + 1)
        projection = np.linalg.solve(values.T @ slopes, values.T)
        factors, modes = np.linalg.eig(projection @ values / (2 * SHIFT))
        # Of two conjugate modes one is enough, counted twice.
        kept = factors.imag >= 0
        self.factors = factors[kept].astype(complex)
        self.to_modes = np.linalg.solve(modes, projection)[kept]
        self.from_modes = modes[:, kept] * np.where(self.factors.imag > 0, 2, 1)

    def linearised(self, shifted: np.ndarray) -> Correction:
        identity = np.eye(shifted.shape[-1])
        parts = [lapack.zgetrf(identity - factor * shifted[0])[:2] for factor in self.factors]

        def correction(raw: np.ndarray) -> np.ndarray:
            sides = zip(parts, self.to_modes @ raw, strict=True)
            return (self.from_modes @ [lapack.zgetrs(*lu, side)[0] for lu, side in sides]).real

        return correction
