"""Evaluates a sparse linear combination of products, in a handful of array operations.

A right-hand side and its Jacobian both have this form. Gathering all factors at once keeps the
number of operations, and so the size of torch's graph, the same for 3 reactions and for 3,000.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from scipy import sparse

from problems.formulas.codegen import generate
from problems.formulas.functions import TIME
from problems.formulas.overflow import without_overflow

if TYPE_CHECKING:
    import torch

#: Up to this many entries, a dense matrix multiplies faster than a sparse one.
MOST_DENSE_ENTRIES = 5_000

Product = Sequence[sympy.Expr]


class SumsOfProducts:
    """weights @ [product(factors) for factors in products], as a function of (t, y, parameters)."""

    def __init__(
        self,
        products: Sequence[Product],
        weights: sparse.csr_array,
        species: Sequence[sympy.Symbol],
        parameters: Sequence[sympy.Symbol],
    ) -> None:
        width = max(map(len, products), default=1)
        padded = [[*factors, *[sympy.S.One] * (width - len(factors))] for factors in products]
        distinct = dict.fromkeys(factor for factors in padded for factor in factors)
        constants = [factor for factor in distinct if factor.is_number]
        symbols = {*species, *parameters}
        formulas = [f for f in distinct if not f.is_number and f not in symbols]
        # Those of parameters alone, as Arrhenius' law at a given temperature, come first.
        moving = {TIME, *species}
        self.steady = [f for f in formulas if f.free_symbols.isdisjoint(moving)]
        self.moving = [f for f in formulas if not f.free_symbols.isdisjoint(moving)]

        # Every factor is a row of one table: species, parameters, constants, formulas.
        table = [*species, *parameters, *constants, *self.steady, *self.moving]
        row = {factor: index for index, factor in enumerate(table)}
        rows = np.array([[row[factor] for factor in factors] for factors in padded], np.int64)
        self.factor_rows = np.ascontiguousarray(rows.reshape(-1, width).T)
        self.table_length = len(table)
        self.constants = np.array(constants, float)
        self.bounds = np.cumsum([len(species), len(parameters), len(constants)]).tolist()

        used = {symbol for formula in formulas for symbol in formula.free_symbols}
        self.input_rows = sorted(row[symbol] for symbol in used - {TIME})
        self.inputs = [TIME, *(table[index] for index in self.input_rows)]

        self.sparse_weights = weights
        is_small = math.prod(weights.shape) <= MOST_DENSE_ENTRIES
        self.weights = weights.toarray() if is_small else weights
        self._code: dict[tuple[str, str], Callable[..., list[Any]]] = {}
        #: The last parameters that came as one row, and the steady formulas' values with them.
        self._kept: tuple[bytes | None, np.ndarray] = None, np.empty(0)
        self._tensors: dict[torch.device, tuple[torch.Tensor, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Generated code cannot travel to a worker process, which generates its own."""
        return self.__dict__ | {"_code": {}, "_tensors": {}}

    def of_arrays(self, t: Any, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        products = self._products(t, y, parameters)
        if y.ndim == 1:
            return self.weights @ products
        sums = self.weights @ products.reshape(len(products), math.prod(y.shape[:-1]))
        return sums.T.reshape(*y.shape[:-1], len(sums))

    def summed_exactly(self, t: float, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """For one state, with no rounding between the terms of a sum."""
        weights = self.sparse_weights
        terms = weights.data * self._products(t, y, parameters)[weights.indices]
        if not np.isfinite(terms).all():
            return np.full(weights.shape[0], np.nan)
        values = terms.tolist()
        return np.array([math.fsum(values[a:b]) for a, b in pairwise(weights.indptr.tolist())])

    def _products(self, t: Any, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        table = np.empty((self.table_length, *y.shape[:-1]))
        by_state = table.transpose(*range(1, table.ndim), 0)
        species_end, parameters_end, constants_end = self.bounds
        by_state[..., :species_end] = y
        by_state[..., species_end:parameters_end] = parameters
        by_state[..., parameters_end:constants_end] = self.constants
        steady_end = constants_end + len(self.steady)
        if self.steady:
            by_state[..., constants_end:steady_end] = self.steady_values(parameters)
        if self.moving:
            with np.errstate(all="ignore"):  # as in a branch that is not taken
                values = self._formulas("moving", "numpy")(np.float64(t), *table[self.input_rows])
            for index, value in enumerate(values, steady_end):
                table[index] = value
        return reduce(mul, table.take(self.factor_rows, axis=0))

    def steady_values(self, parameters: np.ndarray) -> np.ndarray:
        key = parameters.tobytes() if parameters.ndim == 1 else None
        if key is None or key != self._kept[0]:
            first = self.bounds[0]
            inputs = [
                parameters[..., row - first] if row >= first else 0 for row in self.input_rows
            ]
            with np.errstate(all="ignore"):
                self._kept = key, np.stack(self._formulas("steady", "numpy")(0, *inputs), axis=-1)
        return self._kept[1]

    def of_tensors(self, t: Any, y: "torch.Tensor", parameters: Any) -> "torch.Tensor":
        import torch  # here, so that commands which need no tensors start fast

        factor_rows, constants, weights = self._on(y.device)
        if torch.compiler.is_exporting():  # ONNX has no sparse products
            weights = torch.tensor(self.sparse_weights.toarray())
        batch = y.shape[:-1]
        is_given = isinstance(parameters, np.ndarray)  # and so not being fitted
        steady = [y.new_tensor(self.steady_values(parameters))] if is_given and self.steady else []
        parameters = torch.as_tensor(parameters, dtype=y.dtype, device=y.device)
        parts = [y, *(part.expand(*batch, -1) for part in (parameters, constants, *steady))]
        table = torch.cat([part.movedim(-1, 0) for part in parts])
        if len(table) < self.table_length:
            t = torch.as_tensor(t, dtype=y.dtype, device=y.device).expand(batch)
            inputs = t, *table[self.input_rows]
            kinds = ["moving"] if is_given else ["steady", "moving"]
            values = [value for kind in kinds for value in self._formulas(kind, "torch")(*inputs)]
            table = torch.cat([table, torch.stack(values)])
        size = math.prod(batch)
        factors = table.index_select(0, factor_rows).reshape(*self.factor_rows.shape, size)
        sums = weights @ reduce(mul, factors.unbind())
        return sums.T.reshape(*batch, len(sums))

    def of_symbols(
        self, t: Any, y: Any, parameters: Any, given: Mapping[sympy.Expr, Any] | None = None
    ) -> Any:
        """As a column of CasADi expressions. Those that are `given` stand in for moving factors."""
        import casadi

        table = [*y.nonzeros(), *parameters.nonzeros(), *self.constants.tolist()]
        for kind in ("steady", "moving"):
            table += self._formulas(kind, "casadi")(t, *(table[row] for row in self.input_rows))
        for factor, symbol in (given or {}).items():
            table[self.moving.index(factor) - len(self.moving)] = symbol
        products = [reduce(mul, (table[row] for row in rows)) for rows in self.factor_rows.T]
        return casadi.DM(sparse.csc_matrix(self.sparse_weights)) @ casadi.vertcat(*products)

    def _formulas(self, kind: str, library: str) -> Callable[..., list[Any]]:
        if (kind, library) not in self._code:
            self._code[kind, library] = generate(getattr(self, kind), self.inputs, library)
        return self._code[kind, library]

    def _on(self, device: "torch.device") -> "tuple[torch.Tensor, ...]":
        import torch

        if device not in self._tensors:
            if isinstance(self.weights, np.ndarray):
                weights = torch.tensor(self.weights)
            else:
                entries = self.weights.tocoo()
                weights = torch.sparse_coo_tensor(
                    torch.tensor(np.stack(entries.coords)),
                    torch.tensor(entries.data),
                    entries.shape,
                    check_invariants=True,
                ).coalesce()
            parts = (torch.tensor(self.factor_rows.ravel()), torch.tensor(self.constants), weights)
            self._tensors[device] = tuple(part.to(device) for part in parts)
        return self._tensors[device]


def columns(
    formulas: Sequence[sympy.Expr],
    species: Sequence[sympy.Symbol],
    parameters: Sequence[sympy.Symbol],
) -> SumsOfProducts:
    """An output for each formula. The weights stay sparse, or one infinity would spoil them all."""
    sums = SumsOfProducts(
        [without_overflow([formula], {}) for formula in formulas],
        sparse.eye_array(len(formulas), format="csr"),
        species,
        parameters,
    )
    sums.weights = sums.sparse_weights
    return sums
