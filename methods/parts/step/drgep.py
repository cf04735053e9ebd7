"""The directed relation graph with error propagation (Pepiot-Desjardins and Pitsch 2008).

In a cell, A depends on B by the part of A's net rate that comes from reactions with B, over the
larger of A's production and consumption. Along a path these shares multiply.
"""

from collections.abc import Iterator, Mapping

import casadi
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from problems.kinetics.system import System

#: The length of an edge with a share of 1, which the graph would take for no edge.
SHORTEST = 1e-12


def importances(
    system: System,
    reactions: Mapping[str, frozenset[str]],
    states: np.ndarray,
    parameters: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """For each species: the most that a target depends on it, in any cell, from 0 to 1.

    `reactions` are those of `System.with_multipliers`. A target counts in a cell by its net rate,
    as a share of its largest, so that cells in which nothing happens decide nothing.
    """
    takes_part = sparse.csr_array(
        [[name in needed for name in system.species] for needed in reactions.values()], dtype=float
    )
    activities = np.abs(system.rhs(0.0, states, parameters))[:, targets]
    activities /= activities.max(axis=0).clip(min=1e-300)
    found = np.zeros(len(system.species))
    cells = _contributions(system, list(reactions), states, parameters)
    for parts, activity in zip(cells, activities, strict=True):
        turnover = (abs(parts).sum(axis=1) + np.abs(parts.sum(axis=1))) / 2
        graph = abs(sparse.diags_array(1 / turnover.clip(min=1e-300)) @ (parts @ takes_part))
        graph.eliminate_zeros()
        graph.data = np.maximum(-np.log(graph.data), SHORTEST)
        paths = np.exp(-dijkstra(graph, indices=np.flatnonzero(targets)))
        found = np.fmax(found, (activity[:, None] * paths).max(axis=0, initial=0))
    return found


def _contributions(
    system: System, multipliers: list[str], states: np.ndarray, parameters: np.ndarray
) -> Iterator[sparse.csr_array]:
    """For each cell: what each reaction adds to each species' rate."""
    y, p = casadi.SX.sym("y", states.shape[1]), casadi.SX.sym("p", parameters.shape[1])
    factors = p[list(map(system.parameter_names.index, multipliers))]
    parts = casadi.jacobian(system.symbolic_rhs(casadi.SX(0), y, p), factors) @ casadi.diag(factors)
    evaluate = casadi.Function("parts", [y, p], [parts])
    for cell in zip(states, parameters, strict=True):
        yield sparse.csr_array(evaluate(*cell).sparse())
