from methods.pinn import Pinn


class PreconditionedPinn(Pinn):
    """The PINN on the full stiff system, with its residual preconditioned by the Jacobian."""

    name = "preconditioned-pinn"

    precondition: bool = True
