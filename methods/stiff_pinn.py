from collections.abc import Sequence

from methods.contract import Monitor
from methods.parts.solve.pinn.trajectory import Trajectory
from methods.parts.solve.qss_setting import (
    chosen_species,
    is_automatic,
    note_choice,
    why_no_reduction,
)
from methods.pinn import Pinn
from problems.tasks import SolveTask


class StiffPinn(Pinn):
    """The PINN on the QSSA-reduced system (Ji, Qiu, Shi, Pan and Deng 2021).

    The network gives the slow species, and the fast ones follow from their steady state.
    """

    name = "stiff-pinn"

    #: The QSS species: `listed` (the file's, or else the automatic choice), `auto`, `none`, or
    #: names as in `OH;HO2`.
    qss: str = "listed"

    def wants_auto_qss(self, listed: Sequence[str]) -> bool:
        return is_automatic(self.qss, listed)

    def qss_species(self, task: SolveTask) -> tuple[str, ...]:
        return chosen_species(self.qss, task)

    def declines(self, task: SolveTask) -> str | None:
        return super().declines(task) or why_no_reduction(self.qss, task)

    def fit(self, task: SolveTask, monitor: Monitor) -> Trajectory:
        note_choice(self.qss, task, monitor)
        return super().fit(task, monitor)
