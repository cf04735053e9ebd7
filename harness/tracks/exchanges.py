"""Each track's exchange, by the track's name. They need torch, so no track imports them."""

from harness.store.run_folders import StoredRun
from harness.tracks.emulate.exchange import EmulateExchange
from harness.tracks.learn.exchange import LearnExchange
from harness.tracks.outside.exchange import Exchange
from harness.tracks.solve.exchange import SolveExchange
from harness.tracks.step.exchange import StepExchange
from problems.errors import InputError

EXCHANGES: dict[str, Exchange] = {
    "solve": SolveExchange(),
    "learn": LearnExchange(),
    "emulate": EmulateExchange(),
    "step": StepExchange(),
}


def submitted(run: StoredRun) -> bytes:
    """The file that an outside run was scored on."""
    file = EXCHANGES[run.record.track].file
    if (content := run.read(file)) is None:
        raise InputError(f"it was made outside, and is stored without its {file}.")
    return content
