"""An entry of a constant array, as an operation in CasADi's formulas."""

import hashlib
import math
from functools import lru_cache
from typing import Any

import casadi
import numpy as np


def entry(values: np.ndarray, index: Any) -> Any:
    """`index` is a whole number within the array. The result has no derivative."""
    # CasADi would carry a derivative of the call through every column of a Jacobian, but it knows
    # that of a floor to be zero. Scaled up by a power of two, the values are whole, and so exact.
    scale = 2.0 ** min(500 - math.frexp(np.abs(values).max())[1], 1000)
    call = _function(np.floor(scale * values).tobytes())(casadi.SX(index))
    return casadi.floor(call) * (1 / scale)


def arrays_read(traced: casadi.Function) -> dict[int, np.ndarray]:
    """By the position of each instruction that looks up an entry."""
    calls = [
        i for i in range(traced.n_instructions()) if traced.instruction_id(i) == casadi.OP_CALL
    ]
    nodes: Any = traced.instructions_sx() if calls else []
    functions = {i: nodes[i].which_function() for i in calls}
    distinct = {function.name(): function for function in functions.values()}
    arrays = {
        name: function(np.arange(int(name.split("_")[1]))[None]).full().ravel()
        for name, function in distinct.items()
    }
    return {i: arrays[function.name()] for i, function in functions.items()}


@lru_cache(maxsize=4096)
def _function(content: bytes) -> casadi.Function:
    """Its name tells its length."""
    values = np.frombuffer(content)
    name = f"entry_{len(values)}_{hashlib.sha256(content).hexdigest()[:32]}"
    options: dict[str, Any] = {"lookup_mode": ["exact"], "never_inline": True}
    return casadi.interpolant(name, "linear", [np.arange(float(len(values)))], values, options)
