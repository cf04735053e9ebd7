"""Keeps costly arrays on disk between commands."""

import contextlib
import hashlib
import io
import os
import uuid
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import scipy


def cached(
    key: str,
    times: np.ndarray,
    compute: Callable[[], np.ndarray],
    will_do: Callable[[np.ndarray], bool] = lambda kept: True,
) -> np.ndarray:
    """`key` and `times` must settle the result, but for the code, which is added here.

    A result that was cut short is replaced, unless it `will_do`.
    """
    digest = hashlib.sha256(f"{key} {code_version()}".encode() + times.tobytes())
    folder = Path(os.environ.get("STIFFBENCH_CACHE") or platformdirs.user_cache_dir("stiffbench"))
    path = folder / f"{digest.hexdigest()[:32]}.npz"
    # Reading a zip file's member checks its CRC. A damaged directory raises errors of many kinds.
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        if will_do(kept := np.load(io.BytesIO(archive.read("result.npy")))):
            return kept
    result = compute()
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{uuid.uuid4().hex}.npz"
        np.savez(draft, result=result)
        draft.replace(path)
    return result


@cache
def code_version() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{hashlib.sha256(sources).hexdigest()} {scipy.__version__}"
