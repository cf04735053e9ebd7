"""The compiled loops of ISAT's table: search the tree, retrieve, grow and insert.

A leaf holds a point, its image, the slopes there, and a matrix G. Its ellipsoid of accuracy is the
x with |G (x - point)| <= 1. Points and images are scaled, so that errors are plain distances.
"""

from typing import NamedTuple

import numba
import numpy as np

#: Sums may be reordered, which lets them use vectors. NaN and infinity stay intact.
compiled = numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
NONE = -1
#: Where growth puts a point, so that rounding leaves it inside.
JUST_INSIDE = 0.999


class Leaves(NamedTuple):
    """A row per leaf. Adding leaf i makes fork i, and fork 0 only leads to the root."""

    points: np.ndarray
    images: np.ndarray
    slopes: np.ndarray
    ellipsoids: np.ndarray
    #: A fork's plane is normal @ x = offset. Its branches are forks, or ~i for leaf i.
    normals: np.ndarray
    offsets: np.ndarray
    branches: np.ndarray


@compiled
def retrieve(
    leaves: Leaves, points: np.ndarray, most_tried: int, share: float, images: np.ndarray
) -> np.ndarray:
    """Fills `images` where an ellipsoid holds the point, and gives that leaf, or else `NONE`.

    Each is shrunk to where the error is this `share` of that at its rim.
    """
    found = np.full(len(points), NONE, np.int32)
    forks, distances = np.empty(most_tried, np.int32), np.empty(most_tried, np.float32)
    gap = np.empty(points.shape[1], np.float32)
    centres, values, slopes, ellipsoids, normals, offsets, branches = leaves
    for row in range(len(points) if len(centres) else 0):
        # Mostly the point's own leaf holds it, which needs no list of the others.
        point = points[row]
        fork, side = _last_fork(normals, offsets, branches, point)
        leaf = ~branches[fork, side]
        _subtract(point, centres[leaf], gap)
        if not _is_inside(ellipsoids[leaf], gap, share):
            waiting = _start(leaves, forks, distances)
            for _ in range(most_tried):
                leaf, waiting = _next_leaf(leaves, point, forks, distances, waiting)
                if leaf == NONE:
                    break
                _subtract(point, centres[leaf], gap)
                if _is_inside(ellipsoids[leaf], gap, share):
                    break
                leaf = NONE
        if leaf != NONE:
            found[row] = leaf
            for i in range(images.shape[1]):
                total = values[leaf, i]
                for j in range(len(gap)):
                    total += slopes[leaf, i, j] * gap[j]
                images[row, i] = total
    return found


@compiled
def grow(
    leaves: Leaves,
    points: np.ndarray,
    images: np.ndarray,
    most_tried: int,
    tolerances: np.ndarray,
    stops: bool,
) -> int:
    """Stretches to each point the nearby ellipsoids whose leaves are accurate there.

    If it `stops`, it does so at the first point that has none, and gives its row.
    """
    forks, distances = np.empty(most_tried, np.int32), np.empty(most_tried, np.float32)
    gap = np.empty(points.shape[1], np.float32)
    for row in range(len(points)):
        point, waiting, is_covered = points[row], _start(leaves, forks, distances), False
        for _ in range(most_tried):
            leaf, waiting = _next_leaf(leaves, point, forks, distances, waiting)
            if leaf == NONE:
                break
            _subtract(point, leaves.points[leaf], gap)
            square = 0.0
            for i in range(images.shape[1]):
                estimate = leaves.images[leaf, i] + _dot(leaves.slopes[leaf, i], gap)
                square += (estimate - images[row, i]) ** 2
                if not square <= tolerances[row] ** 2:
                    break
            else:
                if not _is_inside(leaves.ellipsoids[leaf], gap, 1.0):
                    rescale(leaves.ellipsoids[leaf], gap, JUST_INSIDE)
                is_covered = True
        if stops and not is_covered:
            return row
    return len(points)


@compiled
def rescale(ellipsoid: np.ndarray, gap: np.ndarray, radius: float) -> None:
    """The least change, about the same centre, after which the gap is so many radii long."""
    mapped, along = np.empty_like(gap), np.zeros_like(gap)
    for i in range(len(gap)):
        mapped[i] = _dot(ellipsoid[i], gap)
        for j in range(len(gap)):
            along[j] += mapped[i] * ellipsoid[i, j]
    square = _dot(mapped, mapped)
    if square > 0:
        factor = np.float32((radius / np.sqrt(square) - 1) / square)
        for i in range(len(gap)):
            for j in range(len(gap)):
                ellipsoid[i, j] += factor * mapped[i] * along[j]


@compiled
def insert(leaves: Leaves, new: int) -> None:
    """Parts the cell of the tree that holds the new leaf, halfway to the leaf that was there."""
    if new == 0:
        leaves.branches[0, 0] = ~0
        return
    point = leaves.points[new]
    fork, side = _last_fork(leaves.normals, leaves.offsets, leaves.branches, point)
    old, normal = leaves.branches[fork, side], leaves.normals[new]
    _subtract(point, leaves.points[~old], normal)
    length = np.sqrt(_dot(normal, normal))
    for i in range(len(normal)):
        normal[i] /= max(length, 1e-30)
    leaves.offsets[new] = _dot(normal, point) - length / 2
    leaves.branches[new, 0], leaves.branches[new, 1] = old, ~new
    leaves.branches[fork, side] = new


@compiled
def _last_fork(
    normals: np.ndarray, offsets: np.ndarray, branches: np.ndarray, point: np.ndarray
) -> tuple[int, int]:
    """On the way down to the point's own leaf, and the side on which that hangs."""
    fork = side = 0
    for _ in range(len(branches)):
        if branches[fork, side] < 0:
            break
        fork = branches[fork, side]
        side = int(_dot(normals[fork], point) > offsets[fork])
    return fork, side


@compiled
def _start(leaves: Leaves, forks: np.ndarray, distances: np.ndarray) -> int:
    """A search keeps the branches that it has passed by. At first the root waits, if any."""
    if len(leaves.points) == 0:
        return 0
    forks[0], distances[0] = leaves.branches[0, 0], 0
    return 1


@compiled
def _next_leaf(
    leaves: Leaves, point: np.ndarray, forks: np.ndarray, distances: np.ndarray, waiting: int
) -> tuple[int, int]:
    """Goes down the nearest waiting branch. The others are sorted, the nearest last."""
    if waiting == 0:
        return NONE, 0
    waiting -= 1
    fork, distance = forks[waiting], distances[waiting]
    for _ in range(len(leaves.points)):
        if fork < 0:
            break
        height = _dot(leaves.normals[fork], point) - leaves.offsets[fork]
        side, beyond = int(height > 0), distance + height * height
        if waiting == len(forks) and beyond < distances[0]:
            waiting -= 1
            for i in range(waiting):
                forks[i], distances[i] = forks[i + 1], distances[i + 1]
        if waiting < len(forks):
            place = waiting
            while place > 0 and distances[place - 1] < beyond:
                forks[place], distances[place] = forks[place - 1], distances[place - 1]
                place -= 1
            forks[place], distances[place] = leaves.branches[fork, 1 - side], beyond
            waiting += 1
        fork = leaves.branches[fork, side]
    return ~fork, waiting


@compiled
def _is_inside(ellipsoid: np.ndarray, gap: np.ndarray, share: float) -> bool:
    square = np.float32(0)
    for i in range(len(gap)):
        square += _dot(ellipsoid[i], gap) ** 2
        if not square <= share:
            return False
    return True


@compiled
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _subtract(a: np.ndarray, b: np.ndarray, difference: np.ndarray) -> None:
    for i in range(len(a)):
        difference[i] = a[i] - b[i]
