"""Asks a surrogate for its predictions, and picks what is stored of them for the figures."""

import textwrap
from functools import partial
from typing import Any

import numpy as np

from harness.case import Case
from harness.metrics import trajectory_errors
from harness.record import label
from methods.contract import Surrogate
from methods.parts.emulator import Emulator
from problems.answer import Answer
from problems.schema.values import Conditions
from problems.tasks import EmulateTask, LearnTask

MOST_SHOWN_EXPERIMENTS = 6


def predictions(surrogate: Surrogate, answer: Answer) -> np.ndarray:
    """A row for each row of the answer."""
    if isinstance(surrogate, Emulator):
        values = values_of(answer)
        grid = answer.times[: len(answer.times) // len(values)]
        predicted = np.asarray(surrogate.predict_many(grid.copy(), values), dtype=np.float64)
        if predicted.shape != (wanted := (len(values), len(grid), len(answer.model.species))):
            raise ValueError(f"predict_many gave shape {predicted.shape}, not {wanted}")
        return predicted.reshape(answer.states.shape)
    return answer.asked_of(partial(_trajectory, surrogate, len(answer.model.species)))


def values_of(answer: Answer) -> np.ndarray:
    """On `emulate`: a row of conditions per trajectory."""
    return np.array([list(conditions.values()) for conditions in answer.conditions])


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
    if isinstance(case.task, EmulateTask):
        return _typical_and_worst(answer, grid, predicted)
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


def _typical_and_worst(answer: Answer, grid: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Every row shows the same trajectory, the first; its own worst one is stored beside it."""
    worst = int(np.nan_to_num(trajectory_errors(answer, predicted), nan=np.inf).argmax())
    first, own = slice(len(grid)), slice(worst * len(grid), (worst + 1) * len(grid))
    return {
        "times": grid,
        "predicted": predicted[first],
        "reference": answer.states[first],
        "captions": np.array([_rounded(answer.conditions[0])]),
        "worst_predicted": predicted[own],
        "worst_reference": answer.states[own],
        "worst_caption": np.array(_rounded(answer.conditions[worst])),
    }


def _rounded(conditions: Conditions) -> str:
    return textwrap.shorten(label({n: float(f"{v:.3g}") for n, v in conditions.items()}), 80)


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
