"""Where a request's runs take place: on this machine, or on a cluster."""

from collections.abc import Sequence
from contextlib import ExitStack

from harness.runs import cluster, workers
from harness.runs.plan import Entry
from harness.runs.request import Request
from harness.runs.run import Run

HANG_SECONDS = 1800.0
#: With --max-seconds, a run may be silent for this much longer than its budget.
GRACE_SECONDS = 15.0


class Pool:
    def __init__(self, request: Request, entries: Sequence[Entry], stack: ExitStack) -> None:
        """`stack` closes any connection."""
        self.request, self.client = request, None
        #: The one whose memory limits how many run at a time.
        self.device = "cuda" if any(entry.device == "cuda" for entry in entries) else "cpu"
        if request.scheduler and entries:
            self.client = stack.enter_context(cluster.connect(request.scheduler))

    @property
    def jobs(self) -> int:
        """Runs at a time. A cluster's workers may come and go."""
        if self.client:
            return cluster.threads(self.client) or 1
        return self.request.jobs_on(self.device)

    def run_all(self, runs: Sequence[Run]) -> workers.Events:
        request = self.request
        usual = request.max_seconds + GRACE_SECONDS if request.max_seconds else HANG_SECONDS
        limits = workers.Limits(request.hang_seconds or usual, request.max_memory)
        if self.client:
            return cluster.run_all(self.client, runs, request.plugins, limits)
        return workers.run_all(runs, self.jobs, request.plugins, limits)
