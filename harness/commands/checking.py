"""The `check` command."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import threadpoolctl
import torch

from harness.commands.contract_check import ContractCheck
from harness.runs.catalog import load_problems
from harness.text import print_table
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.contract import DivergedError, Method, OutOfBudgetError
from methods.plugins import Plugin
from methods.registry import all_methods, find_method, plugin_methods
from problems.errors import located
from problems.problem import Problem


def check_methods(
    names: Sequence[str], sources: Sequence[str], t_end: float | None, plugins: Sequence[Plugin]
) -> bool:
    """Whether no method broke a promise."""
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    known = all_methods(plugins)
    kinds = [find_method(name, plugins) for name in names]
    kinds = kinds or [kind for plugin in plugins for kind in plugin_methods(plugin)]
    problems = load_problems(sources, t_end)[0]
    problems.sort(key=lambda problem: len(problem.declared.species))
    with redirect_stdout(sys.stderr):  # stdout is for results, not for what a method prints
        rows = [row for kind in kinds or known.values() for row in _rows(kind, problems, plugins)]
    print_table("Contract check", ["method", "problem", "promise", "verdict"], rows)
    return not any(verdict.startswith("broken") for *_, verdict in rows)


def _rows(
    kind: type[Method], problems: Sequence[Problem], plugins: Sequence[Plugin]
) -> list[list[str]]:
    """On the smallest problem that the method takes and gets through."""
    verdict = f"not checked: no problem is on the {kind.track} track"
    for problem in (problem for problem in problems if kind.track in problem.tracks):
        with located(f"settings of {kind.name}"):
            method = kind(**kind.profiles.get("smoke", {}))
        wants_auto_qss = method.wants_auto_qss(problem.definition.qss)
        case = TRACKS[kind.track].rehearsal(CaseRequest(problem, with_auto_qss=wants_auto_qss))
        try:
            if reason := case.track.declines(method, case.task):
                verdict = f"not checked: {reason}"
                continue
            breaches = ContractCheck(method, case, plugins).breaches()
        except (DivergedError, OutOfBudgetError) as error:
            verdict = f"not checked: {error}; name an easier --problem"
            continue
        except Exception as error:
            return [[kind.name, problem.name, "runs", f"broken: {type(error).__name__}: {error}"]]
        return [
            [kind.name, problem.name, promise, f"broken: {breach}" if breach else "kept"]
            for promise, breach in breaches.items()
        ]
    return [[kind.name, "", "", verdict]]
