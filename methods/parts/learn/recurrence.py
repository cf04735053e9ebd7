"""Carries errors along a chain of intervals, differentiably."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor


class Recurrence:
    """e[k] = transitions[k] @ e[k - 1] + r[k], as one sparse solve rather than a loop."""

    def __init__(self, transitions: np.ndarray) -> None:
        count, size, _ = transitions.shape
        below_diagonal = sparse.bsr_array(
            (transitions[1:], np.arange(count - 1), np.append(0, np.arange(count))),
            shape=(count * size, count * size),
        )
        matrix = (sparse.eye_array(count * size) - below_diagonal).tocsc()
        self.factors = splu(matrix, permc_spec="NATURAL", diag_pivot_thresh=0)

    def __call__(self, r: Tensor) -> Tensor:
        return _Solve.apply(r, self.factors)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, r: Tensor, factors: Any) -> Tensor:
        ctx.factors = factors
        return r.new_tensor(factors.solve(r.cpu().numpy().ravel())).reshape(r.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        solved = ctx.factors.solve(gradient.cpu().numpy().ravel(), trans="T")
        return gradient.new_tensor(solved).reshape(gradient.shape), None
