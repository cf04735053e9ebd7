"""Asks a surrogate for its predictions, and picks what is stored of them for the figures."""

from functools import partial
from typing import Any

import numpy as np

from harness.case import Case
from harness.record import label
from methods.contract import Surrogate
from problems.answer import Answer
from problems.system import Conditions
from problems.tasks import LearnTask

MOST_SHOWN_EXPERIMENTS = 6


def predictions(surrogate: Surrogate, answer: Answer) -> np.ndarray:
    """A row for each row of the answer."""
    return answer.asked_of(partial(_trajectory, surrogate, len(answer.model.species)))


def _trajectory(
    surrogate: Surrogate, species: int, times: np.ndarray, conditions: Conditions | None
) -> np.ndarray:
    predicted = np.asarray(surrogate.predict(times.copy(), conditions), dtype=np.float64)
    if predicted.shape != (len(times), species):
        raise ValueError(f"predict gave shape {predicted.shape}, not {(len(times), species)}")
    return predicted


def curves(case: Case, surrogate: Surrogate, predicted: np.ndarray) -> dict[str, Any]:
    """The arrays of predictions.npz. Several trajectories on the grid stand one below the other."""
    answer, grid = case.answer, case.grid
    shown = answer.conditions[:MOST_SHOWN_EXPERIMENTS]
    rows = slice(len(shown) * len(grid))
    predicted, reference = predicted[rows], answer.states[rows]
    if case.is_measured:
        species = len(answer.model.species)
        predicted = np.concatenate(
            [_trajectory(surrogate, species, grid, c or None) for c in shown]
        )
        reference = np.full_like(predicted, np.nan)
    arrays: dict[str, Any] = {"times": grid, "predicted": predicted, "reference": reference}
    if len(shown) > 1:
        captions = [f"experiment {i} {label(own)}".strip() for i, own in enumerate(shown, 1)]
        arrays["captions"] = np.array(captions)
    if isinstance(case.task, LearnTask):
        arrays |= _readings(case, case.task)
        arrays |= _parameters(case, surrogate, predicted[: len(grid)])
    return arrays


def _readings(case: Case, task: LearnTask) -> dict[str, np.ndarray]:
    """Rows of: the experiment's index, the time, and each species."""
    if case.is_measured:
        parts = {"observed": case.answer, "held_out": case.unseen}
        return {
            n: np.column_stack([a.trajectory, a.times, a.states]) for n, a in parts.items() if a
        }
    if task.is_exact:
        return {}
    tables = [
        np.column_stack([np.full(len(e.times), index), e.times, e.observations])
        for index, e in enumerate(task.experiments)
    ]
    return {"observed": np.concatenate(tables)}


def _parameters(case: Case, surrogate: Surrogate, states: np.ndarray) -> dict[str, np.ndarray]:
    learned = surrogate.learned_parameters(case.grid.copy(), states.copy())
    if not (names := [name for name in case.true_parameters if name in learned]):
        return {}
    return {
        "parameter_names": np.array(names),
        "learned_parameters": np.column_stack([learned[name] for name in names]),
        "true_parameters": np.column_stack([case.true_parameters[name] for name in names]),
    }
