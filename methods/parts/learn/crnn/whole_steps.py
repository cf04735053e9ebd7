"""The steps of whole numbers that the search picks from."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from methods.parts.learn.crnn.network import Network

#: Steps of three reactants are listed in systems of up to this many species.
FEW_SPECIES = 6


@dataclass(frozen=True)
class WholeSteps:
    """Each set of reactants with each set of products. A set is a row of counts by species."""

    network: Network
    #: Whether a side may have three molecules, and not just two.
    is_wide: bool = False

    @property
    def reactants(self) -> np.ndarray:
        count = len(self.network.species)
        return _sets(count, 3 if self.is_wide and count <= FEW_SPECIES else 2)

    def changes(self, reactants: np.ndarray) -> np.ndarray:
        """What these reactants can do, leaving out what is a multiple of something else."""
        can_change = self.network.can_change
        products = _sets(len(can_change), 3 if self.is_wide else 2)
        changes = (products[~products[:, ~can_change].any(axis=1)] - reactants) * can_change
        return changes[np.gcd.reduce(changes, axis=1) == 1]


@cache
def _sets(species: int, most: int) -> np.ndarray:
    choices = combinations_with_replacement(range(species + 1), most)
    return np.array([np.bincount(choice, minlength=species + 1)[1:] for choice in choices])
