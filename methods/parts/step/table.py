"""ISAT's table, as buffers that grow up to a bound."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from methods.parts.step import ellipsoids
from methods.parts.step.ellipsoids import Leaves

#: In a new ellipsoid no direction counts as less sensitive than this (Pope 1997).
LEAST_SLOPE = 0.5
#: A check lets an error of so many tolerances pass, and puts a worse point at most so far out.
LENIENCE, MOST_SHRINKING = 2.0, 4.0

#: From a row of the points to its image and the slopes there; None if it has none.
Linearise = Callable[[int], tuple[np.ndarray, np.ndarray] | None]


class IsatTable(torch.nn.Module):
    """It maps points to the changes of their first `outputs` entries, in single precision.

    Where points come with `shares`, each may err by only that share of the tolerance.
    """

    count: Tensor
    tolerance: Tensor

    def __init__(self, inputs: int, outputs: int, most_bytes: float, most_tried: int) -> None:
        super().__init__()
        self.most_tried = most_tried
        shapes = [(inputs,), (outputs,), (outputs, inputs), (inputs, inputs), (inputs,), (), (2,)]
        for name, shape in zip(Leaves._fields, shapes, strict=True):
            kind = torch.int32 if name == "branches" else torch.float32
            self.register_buffer(name, torch.zeros(0, *shape, dtype=kind))
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("tolerance", torch.tensor(1.0, dtype=torch.float64))
        self.numbers_per_leaf = sum(map(math.prod, shapes))
        self.most_leaves = max(int(most_bytes / (4 * self.numbers_per_leaf)), 1)

    def __len__(self) -> int:
        return int(self.count)

    def clear(self, tolerance: float) -> None:
        self.count.zero_()
        self.tolerance.fill_(tolerance)

    def retrieve(
        self, points: np.ndarray, strictness: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The images, and for each point its leaf, which is negative for a miss."""
        leaves = self._leaves
        images = np.zeros((len(points), leaves.images.shape[1]), np.float32)
        return images, ellipsoids.retrieve(leaves, points, self.most_tried, 1 / strictness, images)

    def correct(
        self,
        points: np.ndarray,
        leaves: np.ndarray,
        errors: np.ndarray,
        shares: np.ndarray | float = 1.0,
    ) -> np.ndarray:
        """Shrinks the ellipsoids that grew too far (Lu and Pope 2009), and tells at which points.

        A linear map's error goes with the square of the distance, which says by how much.
        """
        stored, excess = (
            self._leaves,
            np.linalg.norm(errors, axis=1) / (float(self.tolerance) * shares),
        )
        is_wrong = (leaves >= 0) & (excess > LENIENCE)
        for row in np.flatnonzero(is_wrong):
            gap, ellipsoid = (
                points[row] - stored.points[leaves[row]],
                stored.ellipsoids[leaves[row]],
            )
            if np.linalg.norm(ellipsoid @ gap) < 1:
                ellipsoids.rescale(ellipsoid, gap, min(math.sqrt(excess[row]), MOST_SHRINKING))
        return is_wrong

    def learn(
        self,
        points: np.ndarray,
        images: np.ndarray,
        linearise: Linearise,
        most_added: int,
        shares: np.ndarray | float = 1.0,
    ) -> None:
        """From missed points: it grows an ellipsoid, or else adds a leaf."""
        row, before, shares = 0, len(self), shares * np.ones(len(points))
        tolerances = float(self.tolerance) * shares
        for _ in range(len(points)):
            may_add = len(self) < min(self.most_leaves, before + most_added)
            rest = points[row:], images[row:]
            row += ellipsoids.grow(self._leaves, *rest, self.most_tried, tolerances[row:], may_add)
            if row >= len(points):
                break
            if found := linearise(row):
                self._add(points[row], *found, shares[row])
            row += 1

    def leave_room(self, leaves: int) -> None:
        """For so many more, within the bound."""
        size = min(len(self) + leaves, self.most_leaves)
        for name, kept in zip(Leaves._fields, self._leaves, strict=True):
            array = np.zeros((size, *kept.shape[1:]), kept.dtype)
            array[: len(kept)] = kept
            setattr(self, name, torch.from_numpy(array))

    def _add(self, point: np.ndarray, image: np.ndarray, slopes: np.ndarray, share: float) -> None:
        """At first its ellipsoid is where even a constant next state would be accurate."""
        if len(self) == len(self.get_buffer("points")):
            self.leave_room(len(self) + 1)
        self.count += 1
        leaves, sensitivity = self._leaves, slopes / share + np.eye(*slopes.shape)
        _, values, directions = np.linalg.svd(sensitivity)
        values = np.pad(values, (0, len(point) - len(values))).clip(min=LEAST_SLOPE)
        leaves.points[-1], leaves.images[-1], leaves.slopes[-1] = point, image, slopes
        leaves.ellipsoids[-1] = values[:, None] * directions / float(self.tolerance)
        ellipsoids.insert(leaves, len(self) - 1)

    @property
    def _leaves(self) -> Leaves:
        count = len(self)
        return Leaves(*(getattr(self, name).numpy()[:count] for name in Leaves._fields))
