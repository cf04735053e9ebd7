"""Evaluates a network of one input at thousands of points for the cost of a hundred.

A smooth function equals its polynomial through enough Chebyshev nodes, up to rounding. Each
hundredth call checks that against the network itself, and takes more nodes if it must.
"""

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebpts1, chebvander
from torch import Tensor

from methods.parts.networks import Curve

FIRST_NODES, CALLS_BETWEEN_CHECKS = 64, 100
#: As a share of an output's largest value.
TOLERANCE = 1e-12


class ThroughNodes:
    def __init__(self, network: Curve, inputs: Tensor) -> None:
        self.network, self.inputs, self.calls = network, inputs, 0
        self._place(FIRST_NODES)

    def with_slope(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """At these rows of the inputs."""
        if self.calls % CALLS_BETWEEN_CHECKS == 0:
            while self.matrix is not None and not self._is_exact():
                self._place(len(self.nodes) * 3 // 2)
        self.calls += 1
        if self.matrix is None:
            return self.network.with_slope(self.inputs[points])
        value, slope = self._interpolated()[points].chunk(2, dim=1)
        return value, slope

    def _place(self, count: int) -> None:
        """The matrix leads from the nodes to the inputs. There is none if it would save little."""
        self.matrix: Tensor | None = None
        x = self.inputs[:, 0].cpu().numpy()
        if 2 * count < len(x):
            nodes, middle, half = chebpts1(count), (x.max() + x.min()) / 2, np.ptp(x) / 2
            at_inputs, at_nodes = (chebvander(u, count - 1) for u in ((x - middle) / half, nodes))
            self.matrix = self.inputs.new_tensor(at_inputs @ np.linalg.inv(at_nodes))
            self.nodes = self.inputs.new_tensor(middle + half * nodes)[:, None]

    def _interpolated(self) -> Tensor:
        assert self.matrix is not None
        return self.matrix @ torch.cat(self.network.with_slope(self.nodes), dim=1)

    @torch.no_grad()
    def _is_exact(self) -> bool:
        exact = torch.cat(self.network.with_slope(self.inputs), dim=1)
        errors = (self._interpolated() - exact).abs()
        return bool((errors <= TOLERANCE * exact.abs().amax(dim=0)).all())
