"""The `export` command."""

import json
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.commands.loading import load_surrogate
from harness.outputs import Kind, replace_file, require_replaceable
from harness.store import run_folders
from harness.text import message
from harness.tracks.registry import TRACKS
from methods.parts.emulator import Emulator, Export
from methods.plugins import Plugin
from methods.registry import data_paths
from problems.errors import InputError, import_extra, located
from problems.problem import Problem

#: The operations that take a number or a tensor alike, without `__`, `r` for reversed and the like.
ARITHMETIC = re.compile(
    r"_*[ri]?(add|sub|mul|div|truediv|pow|lt|le|gt|ge|eq|ne|clamp|clip|where)_*"
)
#: The output that `--why` keeps.
REASON = "reason"


class _ExactConstants(torch.overrides.TorchFunctionMode):
    """The exporter rounds a Python number to single precision, but keeps a tensor as it is."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def exact(value: Any) -> Any:
            return torch.tensor(value, dtype=torch.float64) if isinstance(value, float) else value

        kwargs = kwargs or {}
        is_double = any(getattr(value, "dtype", None) is torch.float64 for value in args)
        if is_double and ARITHMETIC.fullmatch(func.__name__):
            args, kwargs = map(exact, args), {name: exact(value) for name, value in kwargs.items()}
        return func(*args, **kwargs)


class _WithExactConstants(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *inputs: torch.Tensor) -> Any:
        with _ExactConstants():
            return self.inner(*inputs)


def export_onnx(folder: Path, path: Path, plugins: Sequence[Plugin], why: bool = False) -> None:
    onnx = import_extra("onnx", "onnx")
    optimizer = import_extra("onnxscript.optimizer", "onnx")
    kind = Kind("an exported model", _is_export)
    require_replaceable(path, kind, data_paths(plugins))
    loaded = load_surrogate(folder, plugins)
    problem, surrogate, record = (
        loaded.problem,
        loaded.surrogate,
        run_folders.load_run(folder).record,
    )
    with located(folder):
        if not hasattr(surrogate, "exported"):
            raise InputError(
                f"{record.method} cannot be exported; name a run of a neural emulator, or of a "
                "network on the step track."
            )
        export: Export = surrogate.exported()  # type: ignore[operator]
        if why and REASON not in export.outputs:
            raise InputError(f"{record.method} gives no reasons; leave out --why.")
    examples = tuple(example for example, _ in export.inputs.values())
    export.module(*examples)  # what it keeps from its first call must not be a tracer's tensors
    dimensions = {name: torch.export.Dim(name) for _, name in export.inputs.values()}
    shapes = {key: {0: dimensions[name]} for key, (_, name) in export.inputs.items()}
    for key, default in export.defaults.items():
        if default.size > 1:
            shapes[key][1] = torch.export.Dim.DYNAMIC
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WithExactConstants(export.module).eval(),
            examples,
            input_names=list(export.inputs),
            output_names=export.outputs,
            dynamic_shapes=(tuple(shapes.values()),),
            verbose=False,
            # Its rules round a constant within 1e-8 of 0 or 1, and traces are smaller.
            optimize=False,
        )
    assert program is not None
    if REASON in export.outputs and not why:  # a caller may unpack all outputs
        program.model.graph.outputs.pop(export.outputs.index(REASON))
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    _set_defaults(onnx, model.graph, export.defaults)
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    scores = {name: value for name, value in record.scores.items() if name.startswith("nrmse")}
    facts = {"method": record.method, "scores": scores, **_about(problem), **export.metadata}
    if isinstance(surrogate, Emulator):
        facts |= _range_of(problem)
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    replace_file(path, model.SerializeToString(), kind)
    message(f"Wrote {path}.")


def _set_defaults(onnx: Any, graph: Any, defaults: Mapping[str, np.ndarray]) -> None:
    """An input with an initializer may be left out."""
    for entry in graph.input:
        if entry.name in defaults:
            graph.initializer.append(onnx.numpy_helper.from_array(defaults[entry.name], entry.name))
            for axis in entry.type.tensor_type.shape.dim:
                axis.ClearField("dim_param")
            graph.ClearField("value_info")  # the shapes in between, traced with a row per cell


def _is_export(path: Path) -> bool:
    """Not the copy that `score` keeps of one, which belongs to its run."""
    from google.protobuf.message import DecodeError

    with suppress(DecodeError):
        model = import_extra("onnx", "onnx").load(path, "protobuf", load_external_data=False)
        is_ours = {"method", "scores", "problem"} <= {entry.key for entry in model.metadata_props}
        is_submitted = path.name in {track.exchange().file for track in TRACKS.values()}
        return is_ours and not (is_submitted and run_folders.is_run(path.parent))
    return False


def _about(problem: Problem) -> dict[str, object]:
    definition, model = problem.definition, problem.model
    amounts = definition.unit or ("mass fraction" if definition.cantera else "")
    units = {name: "K" if name == model.temperature else amounts for name in model.species}
    return {
        "problem": problem.name,
        "species": model.species,
        "units": {"t": definition.time_unit} | units,
    }


def _range_of(problem: Problem) -> dict[str, object]:
    return {
        "conditions": list(problem.emulate.vary),
        "valid_range": {name: varied.range for name, varied in problem.emulate.vary.items()},
        "time_range": [problem.model.t_start, problem.model.t_end],
    }
