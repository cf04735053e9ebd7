"""The scores of a prediction, in float64. docs/yardstick.md defines each."""

import numpy as np

from problems.answer import Answer

#: Below this share of its peak, a species counts as zero in the logarithmic error.
LOG_FLOOR = 1e-10


def scores(answer: Answer, predicted: np.ndarray) -> dict[str, float]:
    amounts = answer.is_amount if answer.is_amount.any() else answer.scored
    counted = answer.is_known & amounts
    # hypot, because the square of a wild but finite prediction can overflow
    error, size = (np.hypot.reduce(y[counted]) for y in (answer.errors(predicted), answer.states))
    values = {
        "nrmse_major": answer.nrmse_major(predicted),
        "nrmse_all": answer.worst_nrmse(predicted, answer.changing),
        "rmse": abs(error) / counted.sum() ** 0.5,
        "relative_l2": abs(error / size) if size else np.inf,
        "log10_error": _log10_error(answer, predicted),
        "conservation_error": conservation_error(answer, predicted, answer.starts),
        "most_negative": min(predicted[:, : len(answer.model.species)].min(), 0.0),
    }
    return {name: float(value) for name, value in values.items()}


def sum_of_squares(answer: Answer, predicted: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(np.square(answer.errors(predicted)[:, answer.scored]).sum())


def trajectory_errors(answer: Answer, predicted: np.ndarray) -> np.ndarray:
    """On `emulate`: each trajectory's own `nrmse_major`, with the peaks of all."""
    errors = answer.errors(predicted)[:, answer.major] / answer.peak[answer.major]
    by_trajectory = errors.reshape(len(answer.conditions), -1, errors.shape[1])
    return np.hypot.reduce(by_trajectory, axis=1).max(axis=1) / by_trajectory.shape[1] ** 0.5


def emulation_scores(answer: Answer, predicted: np.ndarray) -> dict[str, float]:
    errors = trajectory_errors(answer, predicted)
    found = {"nrmse_p99": np.quantile(errors, 0.99, method="higher"), "nrmse_worst": errors.max()}
    return {name: float(value) for name, value in found.items()}


def _log10_error(answer: Answer, predicted: np.ndarray) -> float:
    floor = LOG_FLOOR * answer.peak[answer.changing]
    ours, true = (np.maximum(y[:, answer.changing], floor) for y in (predicted, answer.states))
    return float(np.sqrt(np.nanmean((np.log10(ours) - np.log10(true)) ** 2)))


def conservation_error(answer: Answer, predicted: np.ndarray, starts: np.ndarray) -> float:
    laws, count = answer.model.system.conservation_laws, len(answer.model.species)
    starts = starts[..., :count]
    drift = np.abs((predicted[:, :count] - starts) @ laws.T).max(axis=0)
    states = np.where(answer.is_known[:, :count], answer.states[:, :count], starts)
    total = (np.abs(states) @ np.abs(laws).T).max(axis=0)
    return float((drift[total > 0] / total[total > 0]).max(initial=0.0))
