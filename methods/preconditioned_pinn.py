from typing import ClassVar

from methods.contract import Profiles
from methods.pinn import Pinn


class PreconditionedPinn(Pinn):
    """The PINN on the full stiff system, with its residual preconditioned by the Jacobian.

    A step on 200 species needs 0.8 GB.
    """

    name = "preconditioned-pinn"
    profiles: ClassVar[Profiles] = {"smoke": Pinn.profiles["smoke"]}

    precondition: bool = True
