"""Turns SBML's events into entries of `events`."""

from collections.abc import Callable
from typing import Any

from problems.errors import located
from problems.formulas.expressions import parse_expression
from problems.kinetics.events import WAITING
from problems.readers.sbml.mathml import MathWriter, truth, unsupported


def assignments(event: Any) -> dict[str, Any]:
    """By id, the formulas that it sets. Without a trigger it never fires."""
    if not _has_math(event.getTrigger()):
        return {}
    return {a.getVariable(): a.getMath() for a in event.getListOfEventAssignments() if _has_math(a)}


def event_entries(
    model: Any,
    math: MathWriter,
    setting: Callable[[str, Any], tuple[str, str]],
    parameters: dict[str, float | str],
) -> list[dict[str, Any]]:
    """In the order of their priorities. `setting` gives our name and text for an assignment.

    What a delayed event must remember is added to `parameters`.
    """
    ranked = []
    for position, event in enumerate(model.getListOfEvents(), 1):
        if not (values := assignments(event)):
            continue
        with located(f"event {event.getId() or position}, line {event.getLine()}"):
            trigger = event.getTrigger()
            entry = {
                "when": truth(math.text(trigger.getMath(), {})),
                "set": dict(setting(*assignment) for assignment in values.items()),
                "also_at_start": not trigger.getInitialValue(),
                "values_when_triggered": event.getUseValuesFromTriggerTime(),
                "persistent": trigger.getPersistent(),
            }
            if _has_math(delay := event.getDelay()):
                name = str(event.getId() or position)
                *timers, entry = _delayed(entry, math.text(delay.getMath(), {}), name)
                parameters |= dict.fromkeys(timers[0]["set"], 0.0)
                ranked += [(float("inf"), timer) for timer in timers]
            ranked.append((_priority(event, math), entry))
    return [entry for _, entry in sorted(ranked, key=lambda pair: -pair[0])]


def _delayed(entry: dict[str, Any], delay: str, name: str) -> list[dict[str, Any]]:
    """An event that sets a timer, one that may cancel it, and one for when it runs out."""
    runs, ends, values = name + WAITING, f"{name}.delay.ends", entry["set"]
    # There is one timer, so a second trigger during the delay ends the solve rather than get lost.
    remembered = {runs: f"where([{runs}], undefined(t), 1)", ends: f"t + {delay}"}
    if entry["values_when_triggered"]:
        remembered |= {f"{name}.delay.new.{target}": text for target, text in values.items()}
        values = {target: f"[{name}.delay.new.{target}]" for target in values}
    start = entry | {"set": remembered, "values_when_triggered": True}
    cancel = [] if entry["persistent"] else [{"when": f"1 - {entry['when']}", "set": {runs: "0"}}]
    finish = {"when": f"[{runs}] * (1 - step([{ends}] - t))", "set": values | {runs: "0"}}
    return [start, *cancel, finish]


def _priority(event: Any, math: MathWriter) -> float:
    if not _has_math(priority := event.getPriority()):
        return 0.0
    if priority.getMath().isNumber():  # it may be infinite
        return priority.getMath().getValue()
    text = math.text(priority.getMath(), {})
    if "[" in text or not (value := parse_expression(text, {})).is_number:
        raise unsupported("a priority that depends on a name or on time")
    return float(value)


def _has_math(element: Any) -> bool:
    return element is not None and element.isSetMath()
