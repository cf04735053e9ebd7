"""A network's step as stages of one program, for machine code and for C alike."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import casadi
import numpy as np
from torch import nn

from methods.parts.flow.guarded_stepper import Reason
from methods.parts.guard import Guard
from methods.parts.step.cell_formulas import CellFormulas
from methods.parts.step.compiled_layers import TABLES, through_layers
from methods.parts.step.rate_check import RateCheck, rates_at
from methods.parts.step.short_steps import RateResponse
from problems.compiler.c_code import CCode
from problems.compiler.kernel import RowLoop, compiled
from problems.compiler.program import Formula, Program, Stage
from problems.exports.c_library import rendered
from problems.formulas.libraries import library

#: A fixed parameter may differ by this share, which changes the rates less than the network errs.
SAME_VALUE = 1e-3
#: The witnesses' rates may take this share of the operations of all rates.
WITNESS_SHARE = 0.15


class CellProgram:
    """A verdict is 1 or 0. Each stage takes states, values and dt, unless it says otherwise.

    screen    whether a cell may rest, by the rates of a few species; only if no rates are kept
    survey    the rates, if they are kept, and whether it rests
    step      from those too, and from the guard's limit and the strictness: the state and reason
    settle    from the states before and after the solver alone, the state to hand back
    encode    from the rates too: the network's inputs, and whether they are in range
    network   from its inputs alone, its outputs
    """

    def __init__(
        self, formulas: CellFormulas, network: nn.Module, guard: Guard | None, check: RateCheck
    ) -> None:
        self.formulas, self.guard, task = formulas, guard, formulas.task
        self.program = program = Program()
        count = len(task.species)
        y, values, dt, bars = map(program.variable, (count, len(task.varied), 1, 2))
        # Only the rates are the user's formulas, in which a floor may need an exact quotient.
        find, cell = partial(program.results, is_exact=False), [y, values, dt]
        true_rates = _on_rows(lambda xp, y, values: rates_at(xp, task, y, values))
        settled = _on_rows(formulas.settled)
        self.keeps_rates, self.stages = check.is_on, dict[str, Stage]()

        if not formulas.uses_rates:
            true_rates = _on_rows(lambda xp, y, values: 0 * y)
        elif not self.keeps_rates and (witnesses := self._witnesses(true_rates)).any():
            (few,) = program.results(lambda *cell: true_rates(*cell) * witnesses[None], y, values)
            may_rest = find(_on_rows(formulas.rests), y, few, dt)
            self.stages["screen"] = Stage(program.taken(), cell, may_rest)
        (rates,) = program.results(true_rates, y, values)
        kept, rests = (
            rates[: count * self.keeps_rates],
            find(_on_rows(formulas.rests), y, rates, dt),
        )
        self.stages["survey"] = Stage(program.taken(), cell, [kept, *rests])

        inputs, is_inside = find(_on_rows(formulas.encoded), *cell, rates)
        self.stages["encode"] = Stage(
            encode := program.taken(), [*cell, rates], [inputs, is_inside]
        )
        if isinstance(network, RateResponse):
            outputs = network.in_program(program, inputs)
        else:
            outputs = through_layers(program, network, inputs)  # type: ignore[arg-type]
        self.stages["network"] = Stage(think := program.taken(), [inputs], [outputs])
        new, holds = find(settled, y, *find(_on_rows(formulas.proposed), y, dt, outputs))
        verdicts = {Reason.OUT_OF_RANGE: is_inside, Reason.NOT_CONSERVED: holds}
        if guard:
            error = through_layers(program, guard.network, inputs, outputs)
            (verdicts[Reason.LARGE_ERROR],) = find(operator.le, error, bars[:1])
        if check.is_on:
            (last,) = program.results(true_rates, new, values)
            span = y, new, rates, last, dt, bars[1:]
            (verdicts[Reason.AGAINST_RATES],) = find(_on_rows(check.verdict), *span)
        reason = find(partial(_first_reason, list(verdicts)), *verdicts.values())
        calls = encode + think + program.taken()
        self.stages["step"] = Stage(calls, [*cell, kept, bars], [new, *reason])

        solved = program.variable(count)
        mended = find(_on_rows(self._mended), solved, *find(settled, y, solved))
        self.stages["settle"] = Stage(program.taken(), [y, solved], mended)

    @cached_property
    def loops(self) -> dict[str, RowLoop]:
        loops = compiled(self.program, list(self.stages.values()), TABLES)
        return dict(zip(self.stages, loops, strict=True))

    def judged(
        self, cell: Sequence[np.ndarray], strictness: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next states, and the reasons. judge.c.jinja does the same."""
        loops, (count, species) = self.loops, cell[0].shape
        rates, bars = np.empty((count, species * self.keeps_rates)), np.empty((count, 2))
        after, reasons, rests = np.array(cell[0], float, order="C"), np.zeros(count), np.ones(count)
        bars[:] = self._limit - np.log(strictness), strictness
        if "screen" in loops:
            loops["screen"].fill(np.arange(count), cell, [rests])
        loops["survey"].fill(rests.nonzero()[0], cell, [rates, rests])
        loops["step"].fill((rests == 0).nonzero()[0], [*cell, rates, bars], [after, reasons])
        return after, reasons.astype(int)

    def in_c(self, code: CCode, names: Sequence[str]) -> str:
        """As `CStep.surrogate`."""
        task, used = self.formulas.task, self.stages.keys() & {"screen", "survey", "step", "settle"}
        defaults = dict(zip(task.system.parameter_names, task.system.parameter_values, strict=True))
        values = {
            "stages": {n: code.stage(self.program, self.stages[n], TABLES) for n in sorted(used)},
            "rows": TABLES * self.program.rows,
            "values": [(names.index(n) if n in names else None, defaults[n]) for n in task.varied],
            "fixed": {i: defaults[n] for i, n in enumerate(names) if n not in task.varied},
            "same_value": SAME_VALUE,
            "keeps_rates": self.keeps_rates,
            "limit": self._limit,
            "most_undershoot": self.formulas.most_undershoot,
        }
        return rendered(Path(__file__).with_name("judge.c.jinja"), values)

    @property
    def _limit(self) -> float:
        """As it is now, since it is set at the end of the training."""
        return self.guard.limit.item() if self.guard else np.inf

    def _witnesses(self, true_rates: Formula) -> np.ndarray:
        """The species whose rates cost least. If one of them moves, its cell does not rest."""
        task, moves = self.formulas.task, self.formulas.scales.usual_move
        rates = true_rates(casadi.SX.sym("y", len(moves)), casadi.SX.sym("v", len(task.varied)))
        most, chosen = WITNESS_SHARE * casadi.n_nodes(rates), np.zeros(len(moves))
        cheapest = sorted(np.flatnonzero(moves).tolist(), key=lambda i: casadi.n_nodes(rates[i]))
        for count, species in enumerate(cheapest, 1):
            if casadi.n_nodes(rates[cheapest[:count]]) > most:
                break
            chosen[species] = 1
        return chosen

    def _mended(self, xp: Any, solved: Any, settled: Any, holds: Any) -> Any:
        """The solver keeps the energy only to its tolerance, and may end a little below zero."""
        lifted = xp.where(solved < 0, 0.0, solved)
        return xp.where(holds, settled, xp.blend(self.formulas.is_linear, solved, lifted))


def _on_rows(formula: Callable[..., Any]) -> Formula:
    return lambda *columns: formula(library("casadi"), *(column.T for column in columns))


def _first_reason(reasons: list[Reason], *verdicts: Any) -> Any:
    found: Any = casadi.SX(int(Reason.TRUSTED))
    for reason, passes in zip(reasons[::-1], verdicts[::-1], strict=True):
        found = casadi.if_else(passes, found, int(reason))
    return found
