"""Grows and prunes a network, one step at a time, for as long as the data pay for it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from methods.parts.learn.crnn.fits import Fit, descend
from methods.parts.learn.crnn.misfit import NetworkMisfit
from methods.parts.learn.crnn.network import BIAS
from methods.parts.learn.crnn.proposals import proposals
from methods.parts.learn.crnn.pruning import freed, pruned
from methods.parts.learn.crnn.whole_steps import WholeSteps

#: A new step's rate is tried at these powers of ten from its first estimate, which is too low
#: where the step is fast.
DECADES = np.array([-1, -0.5, 0, 0.5, 1, 2, 3, 4, 6, 8])
#: So many new steps are fitted for so many iterations, and then the best of them for longer.
HEATS = ((32, 2), (10, 3), (4, 25))
#: Beside the best network, so many runners-up are grown.
RUNNERS_UP = 2
MOST_MOVES = 60
#: Among so many steps, one always fits the noise a little. It must be 20 times likelier than that.
PER_STEP = math.log(20)
#: A network that costs no more than this above the best is its rival.
RIVALRY, MOST_RIVALS = 3.0, 3

#: A network's steps, with infinity for each weight that is free.
Structure = tuple[tuple[float, ...], ...]


class NetworkSearch:
    def __init__(self, misfit: NetworkMisfit, is_wide: bool) -> None:
        """A narrow search keeps to steps of two molecules a side, and to whole numbers."""
        self.whole = WholeSteps(misfit.network, is_wide)
        self.misfit, self.network = misfit, misfit.network
        #: The best fit of each structure that has been tried.
        self.found: dict[Structure, Fit] = {}
        self._done: set[tuple[str, Structure]] = set()
        # Schwarz's price of a constant, and that of picking one species among all.
        self._per_constant = math.log(misfit.count) / 2
        self._per_molecule = math.log(len(self.network.species) + 1)

    @property
    def ranked(self) -> list[Fit]:
        return sorted(self.found.values(), key=self.cost)

    def cost(self, fit: Fit) -> float:
        """The misfit, and the price of describing the network."""
        network, steps = self.network, self.misfit.steps(fit.x)
        is_free = self.misfit.steps(fit.is_free)
        whole = np.where(is_free, 2, np.abs(steps))
        made = np.where(is_free[:, network.changes], 2, steps[:, network.changes].clip(min=0))
        molecules = whole[:, network.reactants].sum() + made.sum()
        # A catalyst is a second guess about a step: it stands on both sides.
        kept = steps[:, network.reactants] + steps[:, network.changes].clip(max=0)
        molecules += kept.clip(min=0).sum() / 2
        price = self._per_constant * is_free.sum() + self._per_molecule * molecules
        return fit.misfit + price + PER_STEP * len(self.active(fit))

    def run(self, starts: Iterable[Fit]) -> Iterator[Fit]:
        """Gives the best network so far, after each move."""
        self._keep(descend(self.misfit, list(starts), HEATS[-1][1]))
        for moves in range(MOST_MOVES + 1 if self.found else 0):
            yield self.ranked[0]
            if moves == MOST_MOVES or not any(self._moves()):
                return

    def rivals(self) -> list[str]:
        """Steps that could stand in place of the best network's."""
        best, *others = self.ranked
        found: dict[str, None] = {}
        for fit in others:
            ours, theirs = self._equations(best), self._equations(fit)
            if self.cost(fit) < self.cost(best) + RIVALRY and (gone := sorted(ours - theirs)):
                instead = ", ".join(sorted(theirs - ours)) or "nothing"
                found[f"{instead} in place of {', '.join(gone)}"] = None
        return list(found)[:MOST_RIVALS]

    def _equations(self, fit: Fit) -> set[str]:
        return set(map(self.network.equation, self.misfit.steps(fit.x)[self.active(fit)]))

    def active(self, fit: Fit) -> np.ndarray:
        return np.flatnonzero(self.network.is_active(self.misfit.steps(fit.x)))

    def _moves(self) -> Iterator[bool]:
        """In order of promise; each says whether it was still to be made."""
        ranked = self.ranked
        yield self._shrink(ranked[0])
        if self.misfit.is_perfect(ranked[0].misfit) and self._is_whole(ranked[0]):
            return
        yield self._grow(ranked[0])
        # To grow the best network without one of its steps is to swap that step for another.
        for smaller in self._without_each(ranked[0]):
            yield self._grow(self.found.get(self.structure(smaller)))
        # Several whole steps may be standing in for one with a fractional order.
        for best in {len(self.active(fit)): fit for fit in ranked[::-1]}.values():
            yield self._loosen(best)
        for fit in ranked[1 : 1 + RUNNERS_UP]:
            yield self._shrink(fit)
            yield self._grow(fit)

    def _grow(self, parent: Fit | None) -> bool:
        misfit, network = self.misfit, self.network
        if not parent or len(self.active(parent)) == network.shape[0] or self._had("grow", parent):
            return False
        slot = int(network.is_active(misfit.steps(parent.x)).argmin())
        if not len(steps := proposals(misfit, self.whole, parent, slot)):
            return True
        rows = np.tile(parent.x, (len(steps), len(DECADES), 1))
        misfit.steps(rows)[:, :, slot] = steps[:, None]
        misfit.steps(rows)[:, :, slot, BIAS] += DECADES * math.log(10)
        values = misfit.cost(rows)
        is_free = parent.is_free.copy()
        misfit.steps(is_free)[slot] = network.in_constant
        fits = [Fit(x[v.argmin()], is_free, v.min()) for x, v in zip(rows, values, strict=True)]
        for count, iterations in HEATS:
            fits = sorted(fits, key=self.cost)[:count]
            if count == HEATS[1][0]:
                fits += self._from_guesses(fits)
            fits = descend(misfit, fits, iterations)
        self._keep(fits)
        return True

    def _from_guesses(self, fits: list[Fit]) -> list[Fit]:
        """To make up for a missing step, an unknown may have gone where it has no effect."""
        is_weight = np.arange(len(self.misfit.low)) >= len(self.misfit.task.unknowns)
        return [replace(fit, x=fit.x * is_weight) for fit in fits if fit.x[~is_weight].any()]

    def _shrink(self, fit: Fit) -> bool:
        if self._had("shrink", fit):
            return False
        self._keep(descend(self.misfit, self._without_each(fit), HEATS[-1][1]))
        return True

    def _loosen(self, fit: Fit) -> bool:
        if not self.whole.is_wide or self._had("loosen", fit):
            return False
        starts = [fit, *(freed(self.misfit, fit, slot) for slot in self.active(fit))]
        self._keep(pruned(self.misfit, starts, self._per_constant + 2 * self._per_molecule))
        return True

    def _without_each(self, fit: Fit) -> list[Fit]:
        smaller = [Fit(fit.x.copy(), fit.is_free.copy()) for _ in self.active(fit)]
        for copy, slot in zip(smaller, self.active(fit), strict=True):
            self.misfit.steps(copy.x)[slot] = self.misfit.steps(copy.is_free)[slot] = 0
        return smaller

    def _keep(self, fits: Iterable[Fit]) -> None:
        for fit in fits:
            steps = self.misfit.steps(fit.x)
            # A step that goes on without what it uses up would take that below zero.
            is_used = steps[:, self.network.changes] < 0
            if fit.misfit < math.inf and steps[:, self.network.reactants][is_used].all():
                rival = self.found.setdefault(structure := self.structure(fit), fit)
                self.found[structure] = fit if fit.misfit < rival.misfit else rival

    def _had(self, move: str, fit: Fit) -> bool:
        """Whether the move has been made from this structure. From here on, it has."""
        before = len(self._done)
        self._done.add((move, self.structure(fit)))
        return len(self._done) == before

    def _is_whole(self, fit: Fit) -> bool:
        return not self.misfit.steps(fit.is_free)[:, BIAS + 1 :].any()

    def structure(self, fit: Fit) -> Structure:
        steps = self.misfit.steps(np.where(fit.is_free, np.inf, fit.x))[self.active(fit)]
        return tuple(sorted(map(tuple, steps.tolist())))
