"""Reference solutions: solved by Radau, confirmed by an independent solver, and cached."""

import contextlib
import hashlib
import os
import uuid
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import scipy
from scipy.integrate import BDF, LSODA, OdeSolver, Radau

from problems.errors import InputError
from problems.solvers import SolverError, integrate
from problems.system import Model

RADAU_RTOL = 1e-10  # its error estimate is of order 3 and its solution of order 5
CHECK_RTOL = 1e-12
#: The two solutions must agree to this share of each species' peak.
AGREEMENT = 1e-6

#: (second solver, absolute tolerance as a share of each species' peak). The first keeps relative
#: accuracy far down a decay. Where rounding noise in a rate rules that out, the second serves.
ATTEMPTS: tuple[tuple[type[OdeSolver], float], ...] = ((LSODA, 1e-25), (BDF, 1e-13))


class NoReferenceError(InputError):
    """No solution that can be trusted, so nothing may be scored."""


def reference_solution(model: Model, times: np.ndarray, key: str) -> np.ndarray:
    """States at `times`, in the order given. `key` identifies the model in the cache."""
    if times.min() < model.t_start:
        raise InputError(f"t = {times.min():g} is before the start, {model.t_start:g}.")
    ordered, position = np.unique(times.astype(float), return_inverse=True)
    digest = hashlib.sha256(f"{key} {_solver_version()}".encode() + ordered.tobytes())
    path = cache_folder() / f"{digest.hexdigest()[:32]}.npy"
    try:
        states = np.load(path)
    except (OSError, ValueError, EOFError):
        states = checked_solution(model, ordered)
        _save(path, states)
    return states[position]


def checked_solution(model: Model, times: np.ndarray) -> np.ndarray:
    for second_solver, depth in ATTEMPTS:
        try:
            return _solve_twice(model, times, second_solver, depth)
        except SolverError as error:
            fault = error
    raise NoReferenceError(
        f"no reference solution: {fault}. Check the rates and initial values, or end earlier: "
        "the solution may blow up or be chaotic. If a rate has short pulses, set max_step."
    )


def _solve_twice(
    model: Model, times: np.ndarray, second_solver: type[OdeSolver], depth: float
) -> np.ndarray:
    rhs = model.system.precise_rhs
    size = np.abs(model.initial).max() or 1.0
    # A rough first pass finds each species' size, for its absolute tolerance.
    survey = model.t_start + (times[-1] - model.t_start) * np.geomspace(1e-12, 1, 200)
    rough = integrate(model, np.union1d(survey, times), second_solver, 1e-6, size * depth, rhs)
    peak = np.maximum(np.abs(rough).max(axis=0), model.initial)
    peak = np.where(peak > 0, np.maximum(peak, size * 1e-100), size)

    check = integrate(model, times, second_solver, CHECK_RTOL, peak * depth, rhs)
    states = integrate(model, times, Radau, RADAU_RTOL, peak * depth, rhs)
    gap = np.abs(states - check) / peak
    if not gap.max() <= AGREEMENT:
        when, which = np.unravel_index(gap.argmax(), gap.shape)
        raise SolverError(
            f"Radau and {second_solver.__name__} disagree on {model.species[which]} at "
            f"t = {times[when]:.6g}, by {gap.max():.1e} of its peak"
        )
    return states


def cache_folder() -> Path:
    return Path(os.environ.get("STIFFBENCH_CACHE") or platformdirs.user_cache_dir("stiffbench"))


@cache
def _solver_version() -> str:
    """Changes with any code that a cached solution depends on."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{hashlib.sha256(sources).hexdigest()} {scipy.__version__}"


def _save(path: Path, states: np.ndarray) -> None:
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.npy")
        np.save(draft, states)
        draft.replace(path)
