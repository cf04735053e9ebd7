"""Fully connected networks."""

import re
from itertools import pairwise
from typing import Annotated, Self, cast

import torch
from pydantic import AfterValidator, BeforeValidator
from torch import Tensor, nn

from methods.parts.gelu_layers import GeluLayers

MAX_WIDTH = 4096
MAX_LAYERS = 64


def layer_widths(text: str) -> list[int]:
    """`128x3` is three layers of 128 units; `16-32` is one of 16, then one of 32."""
    widths = []
    if match := re.fullmatch(r"(\d+)\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d{1,3})", text):
        widths = [int(match[1])] * int(match[2])
    elif re.fullmatch(r"\d+(-\d+)*", text):
        widths = [int(width) for width in text.split("-")]
    if not 0 < len(widths) <= MAX_LAYERS or not all(0 < width <= MAX_WIDTH for width in widths):
        raise ValueError(
            f"'{text}' is not a network size; write 128x3 or 16-32, with at most {MAX_LAYERS} "
            f"layers of {MAX_WIDTH} units."
        )
    return widths


def _canonical(text: str) -> str:
    widths = layer_widths(text)
    return f"{widths[0]}x{len(widths)}" if len(set(widths)) == 1 else "-".join(map(str, widths))


Hidden = Annotated[str, BeforeValidator(str), AfterValidator(_canonical)]


def linear_layers(inputs: int, hidden: str, outputs: int) -> list[nn.Linear]:
    return [nn.Linear(a, b) for a, b in pairwise([inputs, *layer_widths(hidden), outputs])]


def perceptron(
    inputs: int, hidden: str, outputs: int, activation: type[nn.Module]
) -> nn.Sequential:
    *inner, last = linear_layers(inputs, hidden, outputs)
    return nn.Sequential(*(part for layer in inner for part in (layer, activation())), last)


@torch.no_grad()
def spread_units(layer: nn.Linear, reach: float, steepness: float) -> None:
    """Let the units of a one-input layer bend all over [-reach, reach], and not just at zero."""
    nn.init.normal_(layer.weight, std=steepness)
    layer.bias.uniform_(-reach, reach).mul_(layer.weight[:, 0])


class Curve(nn.Module):
    """A network of one input, with shape (points, 1). A subclass needs only `forward`."""

    def with_slope(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and their derivatives by the input."""
        value, slope, *_ = torch.func.jvp(self, (x,), (torch.ones_like(x),))
        return value, slope


class GeluCurve(Curve):
    """The Stiff-PINN paper's network: GELU units and Xavier weights."""

    def __init__(self, hidden: str, outputs: int, learned_slope: bool = False) -> None:
        super().__init__()
        *inner, last = linear_layers(1, hidden, outputs)
        for layer in [*inner, last]:
            nn.init.xavier_normal_(layer.weight)
        self.inner = nn.ModuleList(inner)
        self.last = last
        self.steepness = nn.Parameter(torch.ones(len(inner))) if learned_slope else None

    @torch.no_grad()
    def start_gently(self) -> Self:
        """For inputs from -2 to 2. The outputs start small and positive."""
        for layer in self.inner:
            nn.init.zeros_(cast(Tensor, layer.bias))
        spread_units(cast(nn.Linear, self.inner[0]), reach=2, steepness=1)
        self.last.weight.mul_(0.01)
        self.last.bias.fill_(0.1)
        return self

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.inner):
            x = nn.functional.gelu(self._steepen(layer(x), depth))
        return self.last(x)

    def with_slope(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Carries the derivative forward, in place of one backward pass per output."""
        parameters = [
            self._steepen(parameter, depth)
            for depth, layer in enumerate(self.inner)
            for parameter in cast("tuple[Tensor, Tensor]", (layer.weight, layer.bias))
        ]
        return GeluLayers.apply(x, *parameters, self.last.weight, self.last.bias)

    def _steepen(self, x: Tensor, depth: int) -> Tensor:
        return x if self.steepness is None else self.steepness[depth] * x
