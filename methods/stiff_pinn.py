from methods.pinn import Pinn
from problems.qssa import Reduction
from problems.tasks import SolveTask


class StiffPinn(Pinn):
    """The PINN on the QSSA-reduced system (Ji, Qiu, Shi, Pan and Deng 2021).

    The network gives the slow species, and the fast ones follow from their steady state.
    """

    name = "stiff-pinn"

    def declines(self, task: SolveTask) -> str | None:
        if not task.qss:
            return "the problem lists no QSS species"
        if len(self.reduction(task).slow) == 0:
            return "the QSS species leave no slow species"
        return None

    def reduction(self, task: SolveTask) -> Reduction:
        return Reduction(task, task.qss)
