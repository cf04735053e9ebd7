from typing import ClassVar

from methods.contract import Profiles
from methods.pinn import Pinn


class PreconditionedPinn(Pinn):
    """The PINN on the full stiff system, with its residual preconditioned by the Jacobian."""

    name = "preconditioned-pinn"
    profiles: ClassVar[Profiles] = {"smoke": Pinn.profiles["smoke"]}

    precondition: bool = True
