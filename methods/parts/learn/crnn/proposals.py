"""Which step to add to a network: those of whole numbers that would help most, to first order.

A step's effect is linear in its coefficients. So for each set of reactants it takes one trajectory
per species, with a small source of that species, to judge every set of products.
"""

import math

import numpy as np

from methods.parts.learn.crnn.fits import Fit
from methods.parts.learn.crnn.misfit import NetworkMisfit
from methods.parts.learn.crnn.network import BIAS
from methods.parts.learn.crnn.whole_steps import WholeSteps

MOST_PROPOSALS, FEWEST_PER_REACTANTS = 64, 4
#: A source is rescaled until it moves the readings by about this share of their size.
PROBE, MOST_RESCALINGS = 3e-3, 4
#: The relative error of an effect that is measured so.
BLUR = 3e-3


def proposals(misfit: NetworkMisfit, whole: WholeSteps, parent: Fit, slot: int) -> np.ndarray:
    """Rows of weights for the empty step `slot`, each with a first estimate of its bias."""
    network, sets, count = misfit.network, whole.reactants, len(misfit.network.species)
    residuals, slopes = parent.linearised(misfit)
    # What the parent's own constants can take up is no gain.
    basis = np.linalg.qr(slopes)[0]
    quota = max(FEWEST_PER_REACTANTS, 2 * MOST_PROPOSALS // len(sets))
    gains, steps = [], []
    for some in np.array_split(sets, math.ceil(len(sets) * count / misfit.rows_per_batch)):
        for orders, effects in zip(some, _effects(misfit, parent, slot, some), strict=True):
            changes = whole.changes(orders)
            blur = BLUR**2 * np.square(effects).sum(axis=1)
            effects = effects - effects @ basis @ basis.T
            pull = -changes @ (effects @ residuals)
            size = (changes @ (effects @ effects.T + np.diag(blur)) * changes).sum(axis=1)
            helpful = np.flatnonzero((pull > 0) & (size > 0))
            gain = pull[helpful] ** 2 / size[helpful]
            # Of steps that look alike, the one with the fewest molecules goes first.
            gain *= 0.98 ** (orders.sum() + np.abs(changes[helpful]).sum(axis=1))
            for best in np.argsort(-gain, kind="stable")[:quota]:
                index = helpful[best]
                gains.append(gain[best])
                steps.append(
                    network.step(np.log(pull[index] / size[index]), orders, changes[index])
                )
    order = np.argsort(np.negative(gains), kind="stable")[:MOST_PROPOSALS]
    return np.reshape(steps, (-1, network.shape[1]))[order]


def _effects(misfit: NetworkMisfit, parent: Fit, slot: int, sets: np.ndarray) -> np.ndarray:
    """The residuals' derivative by a rate, with shape (reactants, species it makes, readings)."""
    network, count = misfit.network, sets.shape[1]
    rows = np.tile(parent.x, (len(sets) * count, 1))
    probes = misfit.steps(rows)[:, slot]
    probes[:, network.reactants] = np.repeat(sets, count, axis=0)
    probes[:, network.changes] = np.tile(np.eye(count), (len(sets), 1))
    probes[:, BIAS] = np.tile(np.log(PROBE * misfit.task.peak / misfit.task.span), len(sets))
    (here,) = misfit.residuals(parent.x[None])
    effects = np.zeros((len(rows), len(here)))
    left = np.flatnonzero(np.tile(network.can_change, len(sets)))
    for _ in range(MOST_RESCALINGS):
        if not len(left):
            break
        moves = misfit.residuals(rows[left]) - here
        sizes = np.hypot.reduce(np.nan_to_num(moves, nan=np.inf), axis=1) / (PROBE * misfit.size)
        is_right = (sizes > 0.1) & (sizes < 10)
        effects[left[is_right]] = (moves * np.exp(-probes[left, BIAS, None]))[is_right]
        probes[left, BIAS] -= np.log(sizes.clip(1e-4, 1e4))
        left = left[~is_right & (sizes > 0)]
    return effects.reshape(len(sets), count, -1)
