"""An emulator in NumPy alone: a polynomial in the conditions, for each time and species.

stiffbench data rober --track emulate --out data.npz
python numpy_emulator.py data.npz predictions.npz
stiffbench score rober --track emulate --predictions predictions.npz --name polynomial
"""

import json
import sys
from itertools import combinations_with_replacement
from math import comb

import numpy as np

data = np.load(sys.argv[1])
varied = json.loads(data["about"].tobytes())["varied"]


def features(values, degree):
    """Every product of up to `degree` conditions, each scaled to the range from -1 to 1."""
    scaled = []
    for column, own in zip(values.T, varied, strict=True):
        x, low, high = map(np.log if own["is_log"] else np.array, (column, own["low"], own["high"]))
        scaled.append((2 * x - low - high) / (high - low))
    products = combinations_with_replacement([np.ones(len(values)), *scaled], degree)
    return np.column_stack([np.prod(factors, axis=0) for factors in products])


def predict(values, degree):
    inverse = np.linalg.pinv(features(data["train_values"], degree))
    weights = np.tensordot(inverse, data["train_states"], 1)
    return np.tensordot(features(values, degree), weights, 1)


def validation_error(degree):
    true = data["validation_states"]
    errors = predict(data["validation_values"], degree) - true
    return np.square(errors / np.abs(true).max(axis=(0, 1)).clip(min=1e-300)).mean()


degrees = [d for d in range(2, 9) if 2 * comb(len(varied) + d, d) <= len(data["train_values"])]
degree = min([1, *degrees], key=validation_error)
is_scored = np.isin(data["times"], data["test_times"])
np.savez_compressed(
    sys.argv[2],
    case=data["case"],
    predicted=predict(data["test_values"], degree)[:, is_scored].astype("f"),
    predicted_outside=predict(data["outside_values"], degree)[:, is_scored].astype("f"),
)
