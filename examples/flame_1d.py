"""A flame runs into fresh gas, with an exported step-net as the chemistry of an operator split.

    python flame_1d.py model.onnx h2o2.yaml H2

It needs NumPy, Cantera and ONNX Runtime, but not stiffbench. It runs the flame twice, with the
network and with Cantera alone, and compares the temperatures.
"""

import json
import sys

import cantera
import numpy as np
import onnxruntime

CELLS, STEPS = 40, 60
FRESH_TEMPERATURE, AIR = 300.0, "O2:1, N2:3.76"
#: The eddy diffusivity times dt, over the square of a cell's width.
DIFFUSION = 0.1


def main(model: str, mechanism: str, fuel: str) -> None:
    onnxruntime.set_default_logger_severity(3)  # no remarks on the optional inputs
    session, gas = onnxruntime.InferenceSession(model), cantera.Solution(mechanism)
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert facts["species"] == ["T", *gas.species_names]
    dt, pressure = facts["dt_range"][1], facts["fixed_parameters"]["pressure"]
    in_range = []

    def by_solver(states: np.ndarray) -> np.ndarray:
        after = np.empty_like(states)
        for row, state in enumerate(states):
            gas.TPY = state[0], pressure, state[1:]
            reactor = cantera.IdealGasConstPressureReactor(gas, clone=False)
            cantera.ReactorNet([reactor]).advance(dt)
            after[row] = gas.T, *gas.Y
        return after

    def by_network(states: np.ndarray) -> np.ndarray:
        inputs = {"state": states, "parameters": np.empty((CELLS, 0)), "dt": np.full(CELLS, dt)}
        inputs["fixed_parameters"] = np.array([[gas.P]])  # so that it refuses another pressure
        after, is_sure = session.run(["next_state", "in_range"], inputs)
        after[~is_sure] = by_solver(states[~is_sure])
        in_range.append(is_sure)
        return after

    def diffused(states: np.ndarray) -> np.ndarray:
        """Enthalpy and mass fractions alike, between closed ends."""
        cells = cantera.SolutionArray(gas, CELLS)
        cells.TPY = states[:, 0], pressure, states[:, 1:]
        amounts = np.column_stack([cells.h, cells.Y])
        amounts += DIFFUSION * np.diff(np.pad(amounts, [(1, 1), (0, 0)], "edge"), 2, axis=0)
        cells.HPY = amounts[:, 0], pressure, amounts[:, 1:]
        return np.column_stack([cells.T, cells.Y])

    gas.TP = FRESH_TEMPERATURE, pressure
    gas.set_equivalence_ratio(1.0, fuel, AIR)
    start = np.tile([gas.T, *gas.Y], (CELLS, 1))
    gas.equilibrate("HP")
    start[: CELLS // 4] = gas.T, *gas.Y

    ours, true, errors = start, start, []
    for _ in range(STEPS):
        ours, true = by_network(diffused(ours)), by_solver(diffused(true))
        errors.append(ours[:, 0] - true[:, 0])
    print(f"burnt cells: {CELLS // 4} at first, {np.sum(ours[:, 0] > 1500)} in the end")
    print(f"cells handed to the solver: {1 - np.mean(in_range):.1%}")
    print(f"RMS error of the temperature: {np.sqrt(np.mean(np.square(errors))):.2f} K")


if __name__ == "__main__":
    main(*sys.argv[1:])
