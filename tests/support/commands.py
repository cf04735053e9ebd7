"""The command line in real processes."""

import subprocess
import sys
import time

import psutil

#: Only so that a broken test ends. It is far beyond what a busy machine needs.
PATIENCE = 1800


def start(*arguments, module="harness", **options):
    call = [sys.executable, "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(call, text=True, **pipes | options)


def until(condition, *running):
    """It fails at once if one of the processes that should be `running` has ended."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        for process in running:
            assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
