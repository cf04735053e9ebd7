import itertools
import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from methods.contract import Method, Monitor
from methods.parts.emulation.modes import ModalEmulator, PrincipalModes
from problems.tasks import EmulateTask

HIGHEST_DEGREE = 30
#: Widths of the multiquadric kernel, for conditions in [-1, 1].
WIDTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
MOST_TERMS = 4000


class Interpolant(ModalEmulator):
    """Chebyshev polynomials if it has `degrees`, and radial basis functions if it has `centres`."""

    degrees: Tensor
    centres: Tensor
    width: Tensor
    coefficients: Tensor

    def __init__(self, task: EmulateTask) -> None:
        super().__init__(task)
        self.register_buffer("degrees", torch.empty(0, dtype=torch.int64))
        for name in ("centres", "width", "coefficients"):
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))

    def terms(self, x: Tensor) -> Tensor:
        """A column per condition."""
        x = x.double().T
        if len(self.centres):
            offsets = self.centres.square().sum(dim=1, keepdim=True) + self.width**2
            return torch.addmm(x.square().sum(dim=0) + offsets, self.centres, x, alpha=-2).sqrt_()
        table = [torch.ones_like(x), x]
        for _ in range(int(self.degrees.max()) - 1):
            table.append(2 * x * table[-1] - table[-2])
        by_condition = zip(torch.stack(table, dim=1), self.degrees, strict=True)
        return math.prod(values[degrees] for values, degrees in by_condition)  # type: ignore[return-value]

    def mode_weights(self, x: Tensor) -> Tensor:
        return (self.terms(x).T @ self.coefficients).float()

    def parameter_count(self) -> int:
        return self.coefficients.numel() + self.modes.numel()


class Interpolation(Method):
    """No network: polynomials or radial basis functions weight the principal components."""

    name = "interpolation"
    track = "emulate"
    cpu_only = True

    modes: Annotated[int, Field(ge=1, le=2000)] = 128

    def build(self, task: EmulateTask) -> Interpolant:
        return Interpolant(task)

    def fit(self, task: EmulateTask, monitor: Monitor) -> Interpolant:
        """Tries each candidate, and keeps the one with the least validation error."""
        principal, model = PrincipalModes(task, self.modes), self.build(task)
        x, validation = (
            model.scaled(torch.tensor(e.values)) for e in (task.train, task.validation)
        )
        candidates, fits = list(_candidates(x)), []
        for _, (name, buffers) in zip(
            monitor.steps(len(candidates), None), candidates, strict=False
        ):
            model.load(model.state_dict() | buffers)
            terms = model.terms(x).T
            # QR needs no more than a slight ridge, however alike the terms are.
            ridge = 1e-12 * terms.norm() * torch.eye(terms.shape[1], dtype=terms.dtype)
            wanted = torch.nn.functional.pad(principal.train, (0, 0, 0, len(ridge)))
            model.coefficients = torch.linalg.lstsq(
                torch.cat([terms, ridge]), wanted, driver="gels"
            )[0]
            predicted = model.terms(validation).T @ model.coefficients
            error = principal.validation_errors(predicted).sum(dim=0).min().item()
            monitor.log(error)
            kept = model.coefficients[:, : principal.needed(predicted)].contiguous()
            fits.append((error, name, buffers | {"coefficients": kept}))
        _, name, buffers = min(fits, key=lambda fit: fit[0])
        model.load(model.state_dict() | buffers)
        model.set_modes(principal.physical(count := model.coefficients.shape[1]))
        monitor.note("chosen", f"{name}, {count} modes")
        return model


def _candidates(x: Tensor) -> Iterator[tuple[str, dict[str, Tensor]]]:
    count, dimensions = x.shape
    nothing = {"degrees": torch.empty(0, dtype=torch.int64), "centres": torch.empty(0)}
    for degree in range(1, HIGHEST_DEGREE + 1):
        if degree > 1 and math.comb(degree + dimensions, degree) > min(count / 2, MOST_TERMS):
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
