"""The scores of a prediction, in float64. docs/scores.md defines each."""

import numpy as np

from problems.answer import Answer

#: Below this share of its peak, a species counts as zero in the logarithmic error.
LOG_FLOOR = 1e-10


def scores(answer: Answer, predicted: np.ndarray) -> dict[str, float]:
    rmse = np.hypot.reduce(answer.species_rmse(predicted)) / predicted.shape[1] ** 0.5
    values = {
        "nrmse_major": answer.nrmse_major(predicted),
        "nrmse_all": answer.worst_nrmse(predicted, answer.changing),
        "rmse": rmse,
        "relative_l2": rmse / np.sqrt(np.mean(answer.states**2)),
        "log10_error": _log10_error(answer, predicted),
        "conservation_error": _conservation_error(answer, predicted),
        "most_negative": min(predicted.min(), 0.0),
    }
    return {name: float(value) for name, value in values.items()}


def _log10_error(answer: Answer, predicted: np.ndarray) -> float:
    floor = LOG_FLOOR * answer.peak[answer.changing]
    ours, true = (np.maximum(y[:, answer.changing], floor) for y in (predicted, answer.states))
    return float(np.sqrt(np.mean((np.log10(ours) - np.log10(true)) ** 2)))


def _conservation_error(answer: Answer, predicted: np.ndarray) -> float:
    laws = answer.model.system.conservation_laws
    drift = np.abs((predicted - answer.model.initial) @ laws.T).max(axis=0)
    total = (np.abs(answer.states) @ np.abs(laws).T).max(axis=0)
    return float((drift[total > 0] / total[total > 0]).max(initial=0.0))
