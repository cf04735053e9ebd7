import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from methods.contract import Between, Monitor, SearchSpace
from methods.parts.emulate.modes import (
    AFFORDABLE_LOSS,
    ModalEmulator,
    ModalMethod,
    PrincipalModes,
)
from methods.parts.emulator import Emulator
from problems.tasks import EmulateTask

#: Widths of the multiquadric kernel, for conditions in [-1, 1].
WIDTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
MOST_TERMS = 4000
#: The best polynomials are tried again with these shares of their terms.
THINNED_TO = (0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.1)
#: Under a budget, each of the two searches takes at most this share of the time that is left.
SEARCH_SHARE = 0.85

#: A description, and the buffers that give the terms.
Candidate = tuple[str, dict[str, Tensor]]


class PolynomialFit(NamedTuple):
    error: float
    cost: int
    name: str
    buffers: dict[str, Tensor]


class Interpolant(ModalEmulator):
    """Chebyshev polynomials if it has `degrees`, and radial basis functions if it has `centres`."""

    degrees: Tensor
    centres: Tensor
    width: Tensor
    coefficients: Tensor
    exported = Emulator.exported

    def __init__(self, task: EmulateTask) -> None:
        super().__init__(task)
        self.register_buffer("degrees", torch.empty(0, dtype=torch.int64))
        for name in ("centres", "width", "coefficients"):
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))

    def load(self, weights: Mapping[str, Tensor]) -> None:
        """It computes in the precision of its coefficients."""
        self.coefficients = self.coefficients.to(weights["coefficients"].dtype)
        super().load(weights)
        # A polynomial is one of the first conditions times one of the others, and many share those.
        halves = self.degrees.chunk(2) if len(self.degrees) else ()
        self.halves = [half.unique(dim=1, return_inverse=True) for half in halves]

    def terms(self, x: Tensor) -> Tensor:
        """A column per condition."""
        x = x.T.contiguous()
        if len(self.centres):
            one, centres = torch.ones_like(x[:1]), self.centres
            offsets = centres.square().sum(dim=1, keepdim=True) + self.width**2
            left = torch.cat([-2 * centres, offsets, torch.ones_like(offsets)], dim=1).to(x)
            squares = left @ torch.cat([x, one, x.square().sum(dim=0, keepdim=True)])
            return squares.sqrt_()
        table, twice = [torch.ones_like(x), x], 2 * x
        for _ in range(int(self.degrees.max()) - 1):
            table.append(twice * table[-1] - table[-2])
        by_condition = iter(torch.stack(table, dim=1))
        halves = (
            _product((next(by_condition), degree) for degree in degrees)
            for degrees, _ in self.halves
        )
        return _product(zip(halves, (rows for _, rows in self.halves), strict=True))

    def mode_weights(self, x: Tensor) -> Tensor:
        return (self.coefficients.T @ self.terms(x.to(self.coefficients))).T

    def parameter_count(self) -> int:
        return self.coefficients.numel() + self.modes.numel()


class Interpolation(ModalMethod):
    """No network: polynomials or radial basis functions weight the principal components.

    The validation error picks the degree or the width, drops the polynomials that add nothing, and
    allows single precision where that does as well.
    """

    name = "interpolation"
    cpu_only = True
    search_space: ClassVar[SearchSpace] = {
        "modes": Between(32, 256),
        "highest_degree": Between(10, 45),
        "examples_per_term": Between(1.2, 6.0),
        "ridge": Between(1e-14, 1e-6),
    }

    #: The most principal components.
    modes: Annotated[int, Field(ge=1, le=2000)] = 128
    #: The highest degree of the Chebyshev polynomials.
    highest_degree: Annotated[int, Field(ge=1, le=100)] = 30
    #: Polynomials are tried while there are so many examples to each.
    examples_per_term: Annotated[float, Field(ge=1)] = 2.0
    #: The ridge penalty, as a share of the terms' norm.
    ridge: PositiveFloat = 1e-12

    def build(self, task: EmulateTask) -> Interpolant:
        return Interpolant(task)

    def fit(self, task: EmulateTask, monitor: Monitor) -> Interpolant:
        """Of the candidates whose validation error is near the least, it keeps the quickest."""
        principal, model = PrincipalModes.in_plain_time(task, self.modes), self.build(task)
        x, validation = model.inputs(task.train), model.inputs(task.validation)

        def fitted(candidates: list[Candidate], share_of_time: float) -> Iterator[PolynomialFit]:
            for step in monitor.steps(len(candidates), None, share_of_time):
                name, buffers = candidates[step]
                model.load(model.state_dict() | buffers)
                coefficients = _coefficients(model, x, principal.train, self.ridge)
                for dtype in (torch.float32, torch.float64):
                    model.coefficients = coefficients.to(dtype)
                    predicted = model.mode_weights(validation).double()
                    error = principal.validation_errors(predicted)[-1].min().item()
                    kept = model.coefficients[:, : principal.needed(predicted)].contiguous()
                    yield PolynomialFit(error, kept.nbytes, name, buffers | {"coefficients": kept})
                monitor.log(error)

        candidates = _candidates(x, self.highest_degree, len(x) / self.examples_per_term)
        fits = list(fitted(list(candidates), SEARCH_SHARE))
        fits += fitted(list(_thinned(min(fits, key=lambda fit: fit.error))), SEARCH_SHARE)
        enough = (1 + AFFORDABLE_LOSS) ** 2 * min(fit.error for fit in fits)
        best = min((fit for fit in fits if fit.error <= enough), key=lambda fit: fit.cost)
        model.load(model.state_dict() | best.buffers)
        terms, count = model.coefficients.shape
        model.set_modes(principal.physical(count))
        model.shorten(principal)
        monitor.note("chosen", f"{terms} {best.name}, {count} modes")
        return model


def _product(factors: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Of the given rows of each table."""
    return reduce(Tensor.mul_, (table.index_select(0, rows) for table, rows in factors))


def _coefficients(model: Interpolant, x: Tensor, wanted: Tensor, share: float) -> Tensor:
    """QR needs no more than a slight ridge, however alike the terms are."""
    terms = model.terms(x).T
    ridge = share * terms.norm() * torch.eye(terms.shape[1], dtype=terms.dtype)
    if len(model.centres) == len(x):
        # A square system, which LU solves far sooner. All but one of its eigenvalues are negative.
        return torch.linalg.solve(terms - ridge, wanted)
    wanted = torch.nn.functional.pad(wanted, (0, 0, 0, len(ridge)))
    return torch.linalg.lstsq(torch.cat([terms, ridge]), wanted, driver="gels")[0]


def _thinned(fit: PolynomialFit) -> Iterator[Candidate]:
    """Its polynomials with the largest coefficients."""
    if len(degrees := fit.buffers["degrees"]):
        order = fit.buffers["coefficients"].norm(dim=1).argsort(descending=True)
        for share in THINNED_TO:
            kept = order[: math.ceil(share * len(order))].flip(0)
            yield fit.name, fit.buffers | {"degrees": degrees[:, kept]}


def _candidates(x: Tensor, highest_degree: int, most_terms: float) -> Iterator[Candidate]:
    dimensions = x.shape[1]
    nothing = {"degrees": torch.empty(0, dtype=torch.int64), "centres": torch.empty(0)}
    for degree in range(1, highest_degree + 1):
        if degree > 1 and math.comb(degree + dimensions, degree) > min(most_terms, MOST_TERMS):
            break
        picks = itertools.combinations_with_replacement(range(dimensions + 1), degree)
        degrees = np.array([np.bincount(pick, minlength=dimensions + 1)[1:] for pick in picks])
        yield (
            f"polynomials of degree {degree}",
            nothing | {"degrees": torch.tensor(degrees.T.copy())},
        )
    for width in WIDTHS:
        kernel = {"centres": x[:MOST_TERMS], "width": torch.tensor([width], dtype=torch.float64)}
        yield f"multiquadrics of width {width:g}", nothing | kernel
