"""Our packages have common names, which a file beside the user's script can take."""

from importlib.util import find_spec
from pathlib import Path


def require_our_packages() -> None:
    for name in ("harness", "methods", "problems"):
        ours, spec = Path(__file__).resolve().parents[1] / name, find_spec(name)
        if spec and spec.origin and (found := Path(spec.origin).resolve()).parent != ours:
            theirs = found.parent if spec.submodule_search_locations else found
            raise ImportError(
                f"{theirs} hides stiffbench's own package '{name}'. Rename it, as to "
                f"my_{theirs.name}, or work in another folder."
            )
