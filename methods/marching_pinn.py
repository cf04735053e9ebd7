from typing import ClassVar

from pydantic import PositiveFloat

from methods.contract import Between, Profiles, SearchSpace
from methods.parts.networks import Hidden, layer_widths
from methods.parts.solve.windows.bases import Basis
from methods.parts.solve.windows.layers import Layers
from methods.parts.solve.windows.marching import Marching


class MarchingPinn(Marching):
    """A deep network on adaptive time windows, with every weight trained by Levenberg-Marquardt.

    It takes no hints and calls no ODE solver.

    In a window, `y = y0 + (x + 1) NN(x)`, where `x` runs from -1 to 1 over the logarithm of time.
    Tanh units are so alike that a close fit has large output weights, which cancel. So the output
    weights follow the hidden ones, as in variable projection (Golub and Pereyra 1973), and the
    damping is proportional to the squared residual (Yamashita and Fukushima 2001).
    """

    name = "marching-pinn"
    profiles: ClassVar[Profiles] = {"smoke": {"hidden": "6x2", "points": 10, "rtol": 1e-2}}
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["8x2", "12x2", "16x2", "10x3"],
        "steepness": Between(0.5, 2.0),
        **Marching.search_space,
    }

    hidden: Hidden = "12x2"
    #: Multiplies the first layer's initial weights.
    steepness: PositiveFloat = 1.0
    #: Whether the hidden weights stay as they were drawn.
    frozen: bool = False

    def basis(self) -> Basis:
        return Layers(layer_widths(self.hidden), self.steepness, self.frozen)
