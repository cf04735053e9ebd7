"""Builds exported chemistry for your OpenFOAM, and runs a copy of a case with it.

Activate OpenFOAM's environment first. docs/taking-away.md describes the adapter.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
TUTORIAL = "tutorials/combustion/reactingFoam/laminar/counterFlowFlame2D_GRI"
LIBRARY = "libstiffbenchChemistry.so"
THERMO = ("basic", "specie", "reactionThermo", "chemistryModel", "thermophysicalProperties")
HEADERS = [
    *("OpenFOAM", "OSspecific/POSIX", "finiteVolume", "meshTools", "ODE"),
    "transportModels/compressible",
    *(f"thermophysicalModels/{name}" for name in THERMO),
]
SHOWN_LINES = 20


def call(folder: Path, name: str, *command: object) -> None:
    """With its output in the folder's `log.NAME`, whose end is shown if it fails."""
    log = folder / f"log.{name}"
    try:
        with log.open("w") as out:
            done = subprocess.run([*map(str, command)], stdout=out, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        sys.exit(f"{command[0]} was not found; install it, or put it on the PATH.")
    if done.returncode:
        lines = log.read_text(errors="replace").splitlines()[-SHOWN_LINES:]
        sys.exit("\n".join([*lines, f"{name} failed; {log} has all of its output."]))


def build(source: str, folder: Path) -> Path:
    env, root = os.environ, Path(os.environ["WM_PROJECT_DIR"])
    api = re.sub(r"\D", "", env.get("FOAM_API") or env["WM_PROJECT_VERSION"])
    headers = root / "src" if (root / "src").is_dir() else root / f"include/OpenFOAM-{api}/src"
    folder.mkdir()
    call(folder, "export", sys.executable, "-m", "harness", "export", source, "--c", folder)
    code, library = folder / "chemistry.o", folder / LIBRARY
    flags = "-O2", "-march=native", "-fPIC"
    call(folder, "cc", env.get("CC", "cc"), *flags, "-c", folder / "chemistry.c", "-o", code)
    call(
        *(folder, "c++", env.get("CXX", "c++"), "-std=c++17", "-O2", "-fPIC", "-shared"),
        *(f"-DOPENFOAM={api}", f"-DWM_{env['WM_PRECISION_OPTION']}", "-DNoRepository"),
        f"-DWM_LABEL_SIZE={env['WM_LABEL_SIZE']}",
        *(f"-I{folder}", *(f"-I{headers / part / 'lnInclude'}" for part in HEADERS)),
        *(HERE / "stiffbenchChemistry.C", code, "-o", library),
        *(f"-L{env['FOAM_LIBBIN']}", "-lchemistryModel"),
    )
    return library


def entry(file: Path, key: str) -> str:
    """Empty if there is none."""
    command = ["foamDictionary", str(file), "-entry", key, "-value"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def override(file: Path, *entries: str) -> None:
    """A dictionary's later entries replace its earlier ones."""
    with file.open("a") as out:
        out.write("\n".join(["", *entries, ""]))


def select(case: Path, library: Path, rtol: float) -> None:
    control = case / "system/controlDict"
    override(control, f'libs ({entry(control, "libs").strip("()")} "{library}");')
    override(
        case / "constant/chemistryProperties",
        "chemistryType { solver stiffbench; method standard; }",
        f"stiffbenchCoeffs {{ relTol {rtol}; }}",
    )


def mpirun(ranks: int) -> list[str]:
    """conda-forge's build looks for its MPI library in a folder that it lacks."""
    command, libraries = ["mpirun", "-np", str(ranks)], Path(os.environ["FOAM_LIBBIN"])
    if not (libraries / os.environ.get("FOAM_MPI", "")).exists():
        for library in libraries.glob("mpich*/libPstream.so"):
            return [*command, "env", f"LD_PRELOAD={library}"]
    return command


def run(case: Path, ranks: int) -> None:
    application = entry(case / "system/controlDict", "application")
    if (case / "system/blockMeshDict").exists() and not (case / "constant/polyMesh").exists():
        call(case, "blockMesh", "blockMesh", "-case", case)
    if ranks == 1:
        call(case, application, application, "-case", case)
        return
    (case / "system/decomposeParDict").write_text(
        "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
        f"numberOfSubdomains {ranks}; method scotch;\n"
    )
    call(case, "decomposePar", "decomposePar", "-case", case)
    call(case, application, *mpirun(ranks), application, "-case", case, "-parallel")
    call(case, "reconstructPar", "reconstructPar", "-case", case, "-latestTime")


def cpu_seconds(case: Path) -> float:
    """OpenFOAM's own count. In parallel it is that of the first rank."""
    log = case / f"log.{entry(case / 'system/controlDict', 'application')}"
    return float(re.findall(r"ExecutionTime = (\S+)", log.read_text())[-1])


def temperatures(case: Path, time: str) -> np.ndarray:
    field = entry(case / time / "T", "internalField")
    if not field:
        sys.exit(f"{case} has no temperature at t = {time}; run both cases to the same end.")
    return np.array(field.removeprefix("uniform").rpartition("(")[2].strip(")").split(), float)


def compare(case: Path, other: Path) -> None:
    time = max((p.name for p in case.iterdir() if re.fullmatch(r"\d[\d.e+-]*", p.name)), key=float)
    differences = np.abs(temperatures(case, time) - temperatures(other, time))
    print(f"That is {cpu_seconds(other) / cpu_seconds(case):.1f} times as fast as {other}.")
    rms = np.sqrt(np.mean(differences**2))
    print(f"At t = {time}, T differs by at most {differences.max():.2g} K, and {rms:.2g} K in RMS.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a new one, for the copy")
    add("--case", type=Path, help="default: the tutorial counterFlowFlame2D_GRI")
    add("--chemistry", default="ch4-ignition", help="a problem or a run; default: GRI-Mech 3.0")
    add("--library", type=Path, help="one that was built before, in place of --chemistry")
    add("--rtol", type=float, default=0.03, help="default: 0.03")
    add("--end", type=float, help="stop at this time, and write the fields then")
    add("--ranks", type=int, default=1, help="run in parallel")
    add("--as-shipped", action="store_true", help="keep the case's own chemistry solver")
    add("--against", type=Path, help="the folder of an earlier run, to compare with")
    options = parser.parse_args()
    if "WM_PROJECT_DIR" not in os.environ:
        parser.error("OpenFOAM was not found; activate its environment first.")
    case, original = options.folder.resolve(), Path(os.environ["WM_PROJECT_DIR"], TUTORIAL)
    original = options.case or original
    if not (original / "constant/chemistryProperties").is_file():
        parser.error(f"{original} is no case with chemistry; name one with --case.")
    if case.exists() and (case.is_file() or any(case.iterdir())):
        parser.error(f"{case} exists; name a new folder.")

    shutil.copytree(original, case, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if end := options.end:
        timing = f"endTime {end}; writeControl adjustable; writeInterval {end};"
        override(case / "system/controlDict", timing)
    if not options.as_shipped:
        library = options.library or build(options.chemistry, case / "stiffbench")
        select(case, library.resolve(), options.rtol)
    run(case, options.ranks)
    print(f"The run took {cpu_seconds(case):g} CPU seconds. Its fields and logs are in {case}.")
    if options.against:
        compare(case, options.against)


if __name__ == "__main__":
    main()
