"""The `qss` setting: `auto`, `listed`, `none`, or species as in `OH;HO2`."""

from collections.abc import Sequence

from methods.contract import Monitor
from problems.errors import require_known
from problems.qssa.reduction import Reduction
from problems.tasks import SolveTask


def chosen_species(setting: str, task: SolveTask) -> tuple[str, ...]:
    if setting.lower() == "none":
        return ()
    if is_automatic(setting, task.qss):
        return task.auto_qss
    if setting.lower() == "listed":
        return task.qss
    names = tuple(name.strip() for name in setting.split(";"))
    require_known("qss value or species", names, ["auto", "listed", "none", *task.species])
    require_known("species", names, task.species)
    return names


def why_no_reduction(setting: str, task: SolveTask) -> str | None:
    if is_automatic(setting, task.qss) and not task.has_hints:
        return "the automatic choice of QSS species is a hint, so they must be listed"
    if not (species := chosen_species(setting, task)):
        return "no species qualifies as quasi-steady"
    if len(Reduction(task, species).slow) == 0:
        return "the QSS species leave no slow species"
    return None


def note_choice(setting: str, task: SolveTask, monitor: Monitor) -> None:
    if species := chosen_species(setting, task):
        origin = "; the choice took a classical solve" if is_automatic(setting, task.qss) else ""
        monitor.note("qss", " ".join(species) + origin)


def is_automatic(setting: str, listed: Sequence[str]) -> bool:
    return setting.lower() == "auto" or (setting.lower() == "listed" and not listed)
