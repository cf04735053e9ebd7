"""A chemistry step in an ONNX file, run by ONNX Runtime on one thread."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from methods.parts.flow.cell_stepper import CellStepper, Reacted
from problems.errors import InputError, import_extra, located, require_known
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.tasks import StepTask

STATE, PARAMETERS, DT, NEXT_STATE, IN_RANGE = "state", "parameters", "dt", "next_state", "in_range"
TYPES = {"tensor(double)": np.float64, "tensor(float)": np.float32}
#: For the cells that the model declines. They are those of the built-in network's.
FALLBACK_RTOL, FALLBACK_FIRST_STEP = 1e-2, 0.1
#: ONNX Runtime logs only what is fatal. Its other errors arrive as exceptions.
FATAL = 4


def whole_model(path: Path) -> bytes:
    """With any weights that an exporter put in a file beside it."""
    onnx = import_extra("onnx", "onnx")
    try:
        return onnx.load(path, format="protobuf").SerializeToString()
    except OSError:
        raise
    except Exception as error:  # of protobuf or of onnx, which share no base
        raise InputError(
            "on this track the model runs in the loop, so give a whole ONNX file. This one cannot "
            f"be read: {error!s:.200}"
        ) from None


class OnnxStepper(CellStepper):
    def __init__(self, task: StepTask, model: bytes) -> None:
        super().__init__(task)
        self.session = _session(model)
        self.inputs = {port.name: port for port in self.session.get_inputs()}
        outputs = [port.name for port in self.session.get_outputs()]
        self.outputs = [name for name in (NEXT_STATE, IN_RANGE) if name in outputs]
        self._check_inputs()
        if NEXT_STATE not in outputs:
            raise InputError(f"name its output '{NEXT_STATE}'; it has {', '.join(outputs):.100}.")
        self._check_names("species", task.species)
        self._check_names(PARAMETERS, task.varied)
        for count in (1, len(task.species) + 1):  # in which rows cannot pass for columns
            self._by_model(task.train.cells[[0] * count])

    @cached_property
    def fallback(self) -> CellSolver:
        return self.solver(FALLBACK_RTOL, first_step=FALLBACK_FIRST_STEP)

    def step(self, cells: Cells) -> Reacted:
        after, in_range = self._by_model(cells)
        if (declined := np.flatnonzero(~in_range)).size:
            after[declined] = self.fallback(cells[declined])
        return Reacted(after, ~in_range)

    def _by_model(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        count, columns = len(cells), _columns(cells)
        feed = {
            name: columns[name].astype(TYPES[port.type], copy=False)
            for name, port in self.inputs.items()
        }
        if DT in feed and len(self.inputs[DT].shape) == 2:
            feed[DT] = feed[DT][:, None]
        try:
            after, *flags = map(np.asarray, self.session.run(self.outputs, feed))
        except Exception as error:  # ONNX Runtime's own have no other base
            raise InputError(f"it fails on {count} cell(s): {error!s:.300}") from None
        if after.shape != cells.states.shape or after.dtype.kind != "f":
            raise InputError(
                f"for {count} cell(s), {NEXT_STATE} holds {after.dtype} in the shape "
                f"{after.shape}; give it real numbers in the shape {cells.states.shape}."
            )
        in_range = flags[0].ravel() if flags else np.ones(count, bool)
        if len(in_range) != count or in_range.dtype != bool:
            raise InputError(f"{IN_RANGE} must hold one bool for each cell.")
        return after.astype(np.float64, copy=False), in_range

    def _check_inputs(self) -> None:
        task = self.task
        require_known("input", self.inputs, [STATE, PARAMETERS, DT])
        if STATE not in self.inputs:
            raise InputError(f"it has no input '{STATE}'; add it.")
        widths = {STATE: task.species, PARAMETERS: task.varied, DT: (DT,)}
        for name, port in self.inputs.items():
            with located(f"input {name}"):
                if port.type not in TYPES:
                    raise InputError(f"it is a {port.type}; make it float64 or float32.")
                if port.shape and isinstance(port.shape[0], int):
                    raise InputError("its first axis counts the cells, so export that as dynamic.")
                if any(isinstance(n, int) and n != len(widths[name]) for n in port.shape[1:]):
                    raise InputError(
                        f"it has the shape {port.shape}; give it a row per cell, and "
                        f"{len(widths[name])} column(s): {', '.join(widths[name]):.200}."
                    )

    def _check_names(self, key: str, ours: Sequence[str]) -> None:
        """Where the file's metadata have them, as those of `export` do."""
        text = self.session.get_modelmeta().custom_metadata_map.get(key, json.dumps(ours))
        try:
            is_same = json.loads(text) == list(ours)
        except (ValueError, RecursionError):
            is_same = False
        if not is_same:
            raise InputError(
                f"its metadata give the {key} {text:.200}, and this problem has "
                f"{json.dumps(ours):.200}. Name the problem that it was made for."
            )


def _columns(cells: Cells) -> dict[str, np.ndarray]:
    return {STATE: cells.states, PARAMETERS: cells.values, DT: cells.dt}


def _session(model: bytes) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = FATAL
    try:
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot load it: {error!s:.300}") from None
