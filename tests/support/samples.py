"""Problems and runs that several test files use."""

import json
import pickle
import struct
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from harness.race import yardstick
from harness.runs.monitor import RunMonitor
from harness.runs.run import Run, execute
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from problems.problem import catalog_names, load_problem

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
AWKWARD = DATA / "awkward"
CHAIN = DATA / "chain.toml"
DECAY = DATA / "decay.toml"
ENZYME = DATA / "enzyme.toml"
STIRRED = DATA / "stirred.toml"
FAULTY = Path(__file__).with_name("faulty_methods.py")
TROUBLED = Path(__file__).with_name("troubled_methods.py")
INTERMEDIATE = DATA / "intermediate.toml"
#: Large solvers, flames, and a reference for each of many experiments take too long for these.
SLOW_TO_SET_UP = ("cb5", "ch4", "h2-flame", "inhibited-enzyme", "rober-series")
SMALL_PROBLEMS = [name for name in catalog_names() if not name.startswith(SLOW_TO_SET_UP)]


def chain_solution(t, k1=1.0, k2=0.5):
    a = np.exp(-k1 * t)
    b = k1 / (k2 - k1) * (a - np.exp(-k2 * t))
    return np.column_stack([a, b, 1 - a - b])


def one_reaction(reaction, species="A = 1.0\nB = 0.0", top="t_end = 1.0", rest=""):
    return f"{top}\nreactions = [{{ {reaction} }}]\n[species]\n{species}\n{rest}\n"


def hub_mechanism(species, reactions, reach=25):
    """The text of a made-up, stiff problem file, shaped like the oxidation of a fuel.

    A few hub species take part in most reactions. Any other species turns into one that is at most
    `reach` places from it. Every reaction keeps the number of molecules.
    """
    random, hubs = np.random.default_rng(0), [f"H{i}" for i in range(6)]
    others = [f"S{i}" for i in range(species - len(hubs))]
    lines = ["t_end = 100.0", "t_first = 1e-5", "reactions = ["]
    for i in range(reactions):
        source = i % len(others)
        near = [*range(max(source - reach, 0), source), *range(source + 1, len(others))[:reach]]
        left, right = [others[source]], [others[random.choice(near)]]
        if random.random() < 0.8:
            left, right = [*left, random.choice(hubs)], [*right, random.choice(hubs)]
        equation = f"{' + '.join(left)} -> {' + '.join(right)}"
        lines.append(f'{{ equation = "{equation}", k = {10 ** random.uniform(-2, 5):.3g} }},')
    lines += ["]", "[species]", *(f"{name} = 1" for name in hubs)]
    return "\n".join([*lines, *(f"{n} = {int(i % 5 == 0)}" for i, n in enumerate(others)), ""])


def holds(task, value):
    """Whether a float is anywhere inside the task, as a Python or a NumPy number."""
    content = pickle.dumps(task)
    return any(struct.pack(order, value) in content for order in ("<d", ">d"))


def run_here(problem, method, seed=100, device="cpu", profile="standard"):
    """The outcome of one run, in this process, and with no race against the yardstick."""
    problem = load_problem(problem)
    wants = method.wants_auto_qss(problem.definition.qss)
    case = TRACKS[method.track].case(CaseRequest(problem, profile == "smoke", wants))
    with mock.patch.object(yardstick, "SOLVERS", {}):
        return execute(Run(case, method, profile, seed, device))


def exported(cli, folder, path):
    runtime = pytest.importorskip("onnxruntime")
    result = cli("export", folder, "--onnx", path)
    assert result.code == 0, result.err
    assert sys.prefix.encode() not in path.read_bytes()
    session = runtime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    return session, {name: json.loads(text) for name, text in metadata.items()}


def quiet_monitor():
    return RunMonitor(0, torch.device("cpu"), lambda surrogate: 0.0, lambda share: None)
