"""Imported once, in the server that workers are forked from."""

import gc
from importlib import import_module

#: NumPy comes before torch, as conda needs, and torch's optimisers import _dynamo.
MODULES = (
    *("numpy", "torch._dynamo", "torchdiffeq"),
    *("harness.execution.workers", "harness.tracks.registry"),
)

gc.disable()
try:
    for name in MODULES:
        import_module(name)
finally:
    # A collection in a worker would copy all these objects: half a second on a method's clock.
    gc.freeze()
    gc.enable()
