"""Checks a folder of SBML Test Suite cases: python scripts/sbml_suite.py FOLDER.

Each SBML file of Level 2 or 3 in a case is solved as `reference` would solve it. The exit status is
1 if any result is wrong.
"""

import sys
from collections import Counter
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd

from problems.errors import InputError
from problems.kinetics.parameters import Parameters
from problems.problem import load_problem
from problems.readers.sbml.translation import our_name


def verdict(path: Path, case: str) -> tuple[str, str]:
    lines = path.with_name(f"{case}-settings.txt").read_text().splitlines()
    settings = {key.strip(): value for key, _, value in (line.partition(":") for line in lines)}
    variables, amounts = (
        settings[key].replace(",", " ").split() for key in ("variables", "amount")
    )
    expected = pd.read_csv(path.with_name(f"{case}-results.csv"), skipinitialspace=True)
    try:
        problem = load_problem(path, default_end=float(settings["duration"].strip() or 1))
        times = expected.iloc[:, 0].to_numpy(float)
        states = problem.reference(times)
    except InputError as error:
        return "refused", str(error).removeprefix(f"{path}: ")

    document, parameters = libsbml.readSBMLFromFile(str(path)), Parameters(problem.definition)
    model = document.getModel()

    def value(identifier: str) -> np.ndarray:
        if our_name(identifier) not in parameters.symbols:  # a constant that no formula can use
            element = model.getElementBySId(identifier)
            return np.full(
                len(times), (getattr(element, "getStoichiometry", None) or element.getValue)()
            )
        return parameters.along([our_name(identifier)], times, states)[:, 0]

    for name, (_, column) in zip(variables, expected.iloc[:, 1:].items(), strict=True):
        ours = value(name)
        if name in amounts and (species := model.getSpecies(name)):
            ours = ours * value(species.getCompartment())
        tolerances = float(settings["relative"]), float(settings["absolute"])
        if not np.isclose(ours, column.to_numpy(float), *tolerances, equal_nan=True).all():
            return "wrong", f"{name} is off by {np.abs(ours - column).max():.3g}"
    return "passed", ""


def main(folder: Path) -> int:
    files, cases = Counter[str](), dict[str, set[str]]()
    for path in sorted(folder.rglob("*-sbml-l[23]v*.xml")):
        case = path.name.partition("-")[0]
        status, detail = verdict(path, case)
        files[status] += 1
        cases.setdefault(case, set()).add(status)
        if detail:
            print(f"{path.name}: {status}: {detail}")
    order = ("wrong", "refused", "passed")
    worst = Counter(min(statuses, key=order.index) for statuses in cases.values())
    for kind, counts in (("cases", worst), ("files", files)):
        print(f"{counts.total()} {kind}:", ", ".join(f"{counts[s]} {s}" for s in reversed(order)))
    return int(bool(files["wrong"]) or not files)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
