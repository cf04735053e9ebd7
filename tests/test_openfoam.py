"""The adapter in examples/openfoam, on a coarse copy of the tutorial. It needs OpenFOAM."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import ROOT

pytestmark = pytest.mark.skipif("WM_PROJECT_DIR" not in os.environ, reason="needs OpenFOAM")

TUTORIAL = "tutorials/combustion/reactingFoam/laminar/counterFlowFlame2D_GRI"
END = "0.02"


def run(folder, *options, edit=None):
    case = shutil.copytree(Path(os.environ["WM_PROJECT_DIR"], TUTORIAL), folder / "case")
    for name, old, new in filter(None, [("system/blockMeshDict", "(100 40 1)", "(30 2 1)"), edit]):
        text = (case / name).read_text()
        assert old in text
        (case / name).write_text(text.replace(old, new))
    script = ROOT / "examples" / "openfoam" / "run.py"
    call = [sys.executable, script, folder / "run", "--case", case, "--end", END, *options]
    return subprocess.run(call, capture_output=True, text=True)


def field(folder, name):
    text = (folder / "run" / END / name).read_text()
    return np.array(
        re.search(r"\(([^)]*)\)", text[text.index("internalField") :])[1].split(), float
    )


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    done = run(folder := tmp_path_factory.mktemp("serial"))
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def built(serial):
    return "--library", serial / "run" / "stiffbench" / "libstiffbenchChemistry.so"


def test_it_burns_as_with_the_solver_that_is_shipped(serial, tmp_path):
    done = run(tmp_path, "--as-shipped", "--against", serial / "run")
    worst = np.abs(field(serial, "T") - field(tmp_path, "T")).max()
    assert 0 < worst < 5
    assert f"at most {worst:.2g} K" in done.stdout
    for name in ("H2O", "CO", "OH"):
        assert (peak := field(tmp_path, name).max()) > 1e-5
        assert field(serial, name) == pytest.approx(field(tmp_path, name), abs=0.05 * peak)


def test_two_ranks_give_the_same(serial, built, tmp_path):
    done = run(tmp_path, *built, "--ranks", "2")
    assert (tmp_path / "run" / "processor1" / END).is_dir(), done.stderr
    assert field(tmp_path, "T") == pytest.approx(field(serial, "T"), abs=1)


OTHER_RATES = "differ in their reactions or thermodynamic data"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("constant/thermophysicalProperties", "GRI", ""), "Only in the export: H2 H O OH"),
        (("constant/reactionsGRI", " 1.04e+26;", " 1.1e+26;"), OTHER_RATES),
        (("constant/reactionsGRI", "(H2O 15.4)", "(H2O 14)"), OTHER_RATES),
        (("constant/thermo.compressibleGasGRI", " 51536.2 ", " 51736.2 "), OTHER_RATES),
        (("0/p", "uniform 1e5", "uniform -1e5"), "cannot be solved in cell 0"),
    ],
    ids=["species", "rate", "efficiency", "enthalpy", "failed cell"],
)
def test_it_stops_with_a_message(built, tmp_path, edit, message):
    done = run(tmp_path, *built, edit=edit)
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "run" / END).exists()
