import torch

from harness import monitor


def test_scoring_is_off_the_clock_and_leaves_the_random_numbers_alone(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(monitor.time, "perf_counter", lambda: now[0])

    def slow_score(surrogate):
        now[0] += 1000
        return torch.rand(1).item()

    watcher = monitor.RunMonitor(0, torch.device("cpu"), slow_score, lambda share: None)
    random_state = torch.get_rng_state()
    for step in watcher.steps(1001, torch.nn.Module()):
        now[0] += 1
        watcher.log(step)

    assert monitor.elapsed(watcher)[0] == 1001
    assert [seconds for seconds, _ in monitor.error_history(watcher)][:3] == [30, 100, 200]
    assert torch.equal(torch.get_rng_state(), random_state)
    losses = monitor.loss_history(watcher)
    assert (losses[0], losses[-1]) == ((6, 2.5), (1001, 998))
