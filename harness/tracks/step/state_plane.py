"""Two species by which a figure shows where in state space the errors lie."""

from dataclasses import dataclass

import numpy as np

from harness.tracks.track import Arrays
from problems.kinetics.system import Model

#: A figure has so many cells at random, and so many of the worst.
AT_RANDOM, WORST = 4000, 200


@dataclass(frozen=True)
class StatePlane:
    columns: list[int]
    labels: list[str]
    #: A row per cell.
    points: np.ndarray

    @classmethod
    def of(cls, model: Model, major: np.ndarray, states: np.ndarray) -> "StatePlane":
        """The temperature or the widest spread, and the major species that it explains least."""
        centred, spread = states - states.mean(axis=0), states.std(axis=0)
        first = int(np.argmax(spread * major))
        first = model.species.index(model.temperature) if model.temperature else first
        likeness = np.abs(centred[:, first] @ centred) / np.where(spread > 0, spread, np.nan)
        order = np.lexsort([np.nan_to_num(likeness, nan=np.inf), ~major]).tolist()
        columns = [first, next((other for other in order if other != first), first)]
        names = [model.species[column] for column in columns]
        labels = [f"{name} (K)" if name == model.temperature else name for name in names]
        return cls(columns, labels, states[:, columns])

    def error_map(self, errors: np.ndarray, where: str) -> Arrays:
        """`errors` has one for each of its points."""
        some = np.random.default_rng(0).permutation(len(errors))[:AT_RANDOM]
        rows = np.union1d(some, errors.argsort()[-WORST:])
        with np.errstate(over="ignore"):
            points = np.column_stack([self.points[rows], errors[rows]]).astype(np.float32)
        return {"map_points": points, "map_labels": np.array([*self.labels, where])}
