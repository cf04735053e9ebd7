from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from methods.contract import Monitor, SearchSpace
from methods.parts.emulate.modes import ModalEmulator, ModalMethod, PrincipalModes
from methods.parts.emulate.regression import Regression
from methods.parts.networks import Hidden, perceptron
from problems.tasks import EmulateTask


class BranchAndModes(ModalEmulator):
    def __init__(self, task: EmulateTask, hidden: str, modes: int) -> None:
        super().__init__(task)
        *inner, self.last = perceptron(len(task.box.names), hidden, modes, nn.SiLU)
        self.inner = nn.Sequential(*inner)

    def mode_weights(self, x: Tensor) -> Tensor:
        return self.last(self.inner(x.float()))

    def parameter_count(self) -> int:
        return super().parameter_count() + self.modes.numel()


class DeepOnet(Regression, ModalMethod):
    """A POD-DeepONet (Lu et al. 2022): a network weights the principal components in time.

    The components of whole trajectories stand in for a trained trunk network. The last layer is
    solved exactly, and modes that do not help on the validation set are dropped. It predicts in
    single precision. On the scored grid it works in eight stretches of time, each with only the
    sums of modes that it needs, for about 1.5% more error; so does `interpolation`.
    """

    name = "deeponet"
    search_space: ClassVar[SearchSpace] = {
        **Regression.search_space,
        "hidden": ["32-32-32-128", "32-32-32-32-32-128", "48-48-48-48-128", "64x5", "96x4"],
    }

    #: The hidden layers. The last is wide, as it bounds how many modes can vary independently.
    hidden: Hidden = "32-32-32-32-32-128"
    learning_rate: PositiveFloat = 2e-2
    #: The most principal components.
    modes: Annotated[int, Field(ge=1, le=2000)] = 128

    def build(self, task: EmulateTask) -> BranchAndModes:
        return BranchAndModes(task, self.hidden, self.modes)

    def fit(self, task: EmulateTask, monitor: Monitor) -> BranchAndModes:
        principal = PrincipalModes.in_plain_time(task, self.modes)
        model = self.build(task).to(monitor.device)
        network = nn.Sequential(*model.inner, model.last)
        self.fit_weights(network, model, principal, model.set_modes, monitor)
        model.shorten(principal)
        return model
