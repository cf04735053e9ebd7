"""Imported once, in the server that workers are forked from."""

import gc
import pkgutil
from contextlib import suppress
from importlib import import_module

import methods
from problems.cache import code_version

#: NumPy comes before torch, as conda needs. Torch's optimisers import _dynamo, and SymPy its
#: tensors, at their first use.
MODULES = (
    *("numpy", "torch._dynamo", "torchdiffeq", "sympy.tensor.tensor", "cantera"),
    *("harness.runs.workers", "harness.tracks.registry"),
    *(module.name for module in pkgutil.iter_modules(methods.__path__, "methods.")),
)

gc.disable()
for name in MODULES:
    with suppress(Exception):  # a run that needs it will meet the error, and report it
        import_module(name)
code_version()
# A collection in a worker would copy all these objects: half a second on a method's clock.
gc.freeze()
gc.enable()
