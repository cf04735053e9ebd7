"""A mechanism whose withheld parameters, and missing reactions, are supplied by networks."""

from typing import Any

import casadi
import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.learn.learned_model import LearnedModel, MakeNetwork
from methods.parts.learn.missing_reactions import Correction
from methods.parts.learn.symbolic_model import SymbolicInputs
from problems.kinetics.system import System
from problems.tasks import LearnTask


class HybridModel(LearnedModel):
    """An unknown is its guess, moved on its scale by offset + network(time or state)."""

    placement: Tensor
    is_known: Tensor

    def __init__(
        self, task: LearnTask, make_network: MakeNetwork | None = None, scaled_inputs: bool = True
    ) -> None:
        super().__init__(task)
        self.scaled_inputs = scaled_inputs
        unknowns = list(task.unknowns.values())
        self.offset = nn.Parameter(torch.zeros(len(unknowns)))
        self.networks = nn.ModuleDict()
        for source, inputs in (("time", 1), ("state", len(task.species))):
            places = [
                index for index, unknown in enumerate(unknowns) if unknown.depends_on == source
            ]
            if places and make_network:
                # From the network's outputs to the unknowns that it supplies.
                supplied = torch.eye(len(unknowns))[places]
                self.register_buffer(f"by_{source}", supplied, persistent=False)
                self.networks[source] = make_network(inputs, len(places))
        self.correction = (
            Correction(task, make_network) if make_network and task.is_incomplete else None
        )
        self.sees_time = "time" in self.networks
        self.sees_state = "state" in self.networks or self.correction is not None

        names = np.array(task.system.parameter_names, str)
        placement = np.array(list(task.unknowns), str)[:, None] == names
        self.register_buffer("placement", torch.tensor(placement * 1.0), persistent=False)
        self.register_buffer(
            "is_known", torch.tensor(1.0 - placement.any(axis=0)), persistent=False
        )
        self.double()
        self.check_stiffness()

    def rates(self, t: Tensor, y: Tensor, seen: Tensor, known: Tensor) -> Tensor:
        rates = self.task.system.rhs(t, y, self.parameter_values(t, seen, known))
        return rates + self.correction(y, self.state_input(seen)) if self.correction else rates

    def held_jacobian(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        jacobian = self.task.system.jacobian(t, y, self.parameter_values(t, y, known))
        if self.correction:
            return jacobian + self.correction.linear_form(self.state_input(y))[0]
        return jacobian

    def symbolic_rates(self, symbols: SymbolicInputs) -> tuple[Any, Any]:
        t, y, known = symbols.t, symbols.y, casadi.MX(symbols.known)
        inputs = {"time": t, "state": y}
        if self.scaled_inputs:
            state = y * symbols.fixed(2 / self.peak) - 1
            inputs = {"time": self.symbolic_time_input(t), "state": state}
        outputs, rows = (part.tolist() for part in self.placement.nonzero().T)
        if rows:
            known[rows] = self._symbolic_unknowns(symbols, inputs)[outputs]
        rows = rows if "state" in self.networks else []
        rates, slopes = _rates_and_slopes(self.task.system, rows)
        rates, (jacobian, by_unknowns) = rates(t, y, known), slopes(t, y, known)
        if rows:
            jacobian += by_unknowns @ casadi.jacobian(known[rows], y)
        if self.correction:
            term = self.correction.symbolic(symbols, inputs["state"])
            return rates + term, jacobian + casadi.jacobian(term, y)
        return rates, jacobian

    def parameter_values(self, t: Tensor, y: Tensor, known: Tensor) -> Tensor:
        return known * self.is_known + self._unknowns(t, y) @ self.placement

    def constants(self) -> Tensor:
        return self._values_at(self.offset)

    @torch.no_grad()
    def learned_parameters(self, times: np.ndarray, states: np.ndarray) -> dict[str, np.ndarray]:
        values = self._unknowns(self.tensor(times), self.tensor(states))
        columns = values.expand(len(times), -1).T.cpu().numpy()
        return dict(zip(self.task.unknowns, columns, strict=True))

    def estimates(self) -> dict[str, tuple[float, float]]:
        pairs = zip(self.task.unknowns.items(), self.constants().tolist(), strict=True)
        return {name: (value, np.nan) for (name, u), value in pairs if u.depends_on == "nothing"}

    def _unknowns(self, t: Tensor, y: Tensor) -> Tensor:
        x: Tensor = self.offset
        for source, network in self.networks.items():
            x = x + network(self._input(source, t, y)) @ getattr(self, f"by_{source}")
        return self._values_at(x)

    def _symbolic_unknowns(self, symbols: SymbolicInputs, inputs: dict[str, Any]) -> Any:
        x, task, fixed = symbols.weight(self.offset), self.task, symbols.fixed
        for source, network in self.networks.items():
            x += fixed(getattr(self, f"by_{source}").T) @ symbols.through(network, inputs[source])
        x = casadi.fmin(casadi.fmax(x, fixed(self.limits[0])), fixed(self.limits[1]))
        growth = casadi.exp(x * fixed(1.0 - task.is_linear))
        return fixed(task.guesses) * growth + x * fixed(task.is_linear * task.sizes)

    def _input(self, source: str, t: Tensor, y: Tensor) -> Tensor:
        if self.scaled_inputs:
            return self.time_input(t, y) if source == "time" else self.state_input(y)
        return t.expand(y.shape[:-1]).unsqueeze(-1) if source == "time" else y


def _rates_and_slopes(system: System, rows: list[int]) -> tuple[Any, Any]:
    """Functions of t, y and the parameters. The slopes are by y, and by these parameters."""
    sizes = 1, len(system.species), len(system.parameter_names)
    inputs: list[Any] = [casadi.SX.sym("input", size) for size in sizes]
    rates = system.symbolic_rhs(*inputs)
    slopes = [casadi.jacobian(rates, by) for by in (inputs[1], inputs[2][rows, :])]
    return casadi.Function("rates", inputs, [rates]), casadi.Function("slopes", inputs, slopes)
