"""Stored runs with made-up scores."""

from datetime import UTC, datetime

from harness.store import run_folders
from harness.store.record import Record


def add_runs(folder, method, errors, more=None, **fields):
    """A seed per error, where None is a run that diverged. `more` has further scores."""
    for seed, error in enumerate(errors):
        blank = dict.fromkeys(["command", "problem_hash", "data_hash", "code_hash"], "x")
        setup = {"problem": "p", "track": "solve", "profile": "standard", "device": "cpu"}
        setup |= {"changes": {}, "settings": {}, "chosen": [], "versions": {}, "jobs": 1}
        result = {"status": "diverged", "reason": "NaN"}
        if error is not None:
            scores = {"nrmse_major": error} | (more or {})
            result = {"status": "ok", "scores": scores, "train_seconds": 1}
        values = blank | setup | result | {"hardware": "box"} | fields
        record = Record(created=datetime.now(UTC), method=method, seed=seed, **values)
        run_folders.save_run(folder, record, {})
