from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from methods.contract import Between, Profiles, SearchSpace
from methods.parts.solve.windows.bases import Basis, Polynomials
from methods.parts.solve.windows.marching import Marching


class PolynomialCollocation(Marching):
    """The windows and optimiser of marching-pinn, with polynomials in the network's place.

    Its time includes its fit, and it draws no random numbers.
    """

    name = "collocation"
    is_baseline = True
    profiles: ClassVar[Profiles] = {"smoke": {"degree": 7, "points": 10, "rtol": 1e-2}}
    search_space: ClassVar[SearchSpace] = {
        "degree": Between(8, 18, log=False),
        **Marching.search_space,
    }

    #: The degree of a window's polynomial, at most `points`. The default has as many output weights
    #: as `marching-pinn`'s network.
    degree: Annotated[int, Field(ge=2, le=100)] = 13

    @model_validator(mode="after")
    def _enough_points(self) -> Self:
        if self.points < self.degree:
            raise ValueError(f"points must be at least the degree, which is {self.degree}.")
        return self

    def basis(self) -> Basis:
        return Polynomials(self.degree)
