"""Turns a request into runs. Every mistake in it is found here, before any training."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import torch

from harness.runs.cases import make_cases
from harness.runs.catalog import Unavailable, load_problems
from harness.runs.code_hash import code_hash
from harness.runs.environment import versions
from harness.runs.options import crossed
from harness.runs.request import Request
from harness.runs.run import Run
from harness.tracks.registry import TRACKS, track_order
from harness.tracks.track import Case, CaseRequest
from methods.contract import Method
from methods.registry import all_methods, find_method
from problems.errors import InputError, located, require_known, unknown_name
from problems.problem import Problem
from problems.schema.definition import END
from problems.schema.values import Conditions

PROFILES = ("smoke", "standard", "paper")
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Tuned:
    """What a search found, and what it spent."""

    settings: Mapping[str, Any]
    validation_error: float
    trials: int
    seconds: float


@dataclass(frozen=True)
class Entry:
    """A run that is wanted."""

    problem: Problem
    #: What --param changed; the problem already has it.
    changes: Conditions
    method: Method
    #: The settings that --set named.
    chosen: tuple[str, ...]
    profile: str
    seed: int
    device: str
    max_seconds: float | None
    code_hash: str
    tuned: Tuned | None = None

    @cached_property
    def problem_hash(self) -> str:
        return self.problem.definition.hash_on(self.method.track)

    @cached_property
    def key(self) -> str:
        parts = [
            self.problem.name,
            self.problem_hash,
            self.method.name,
            self.method.model_dump_json(),
        ]
        rest = self.profile, self.seed, self.device, self.max_seconds, self.code_hash, versions()
        tuning = [self.tuned.trials] if self.tuned else []
        return hashlib.sha256(json.dumps([*parts, *rest, *tuning]).encode()).hexdigest()[:24]

    @property
    def setup_key(self) -> str:
        """The same for all seeds. It tells a setting that --set fixed from one that it did not."""
        return f"{replace(self, seed=0).key} {sorted(self.chosen)}"

    def with_tuned(self, tuned: Tuned) -> "Entry":
        method = with_settings(self.method, tuned.settings)
        return replace(self, method=method, chosen=(*self.chosen, *tuned.settings), tuned=tuned)

    def run_on(self, case: Case, is_trial: bool = False) -> Run:
        with located(f"{self.method.name} on {self.problem.name}"):
            self.method.check(case.task)
        setup = self.profile, self.seed, self.device, self.max_seconds
        return Run(case, self.method, *setup, is_trial)

    def recorded(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of its outcome, with what the search has to say."""
        if not self.tuned:
            return dict(fields)
        scores = {"validation_error": self.tuned.validation_error} | fields.get("scores", {})
        spent = {"tuning_trials": self.tuned.trials, "tuning_seconds": self.tuned.seconds}
        return {**fields, **spent, "scores": scores}


@dataclass(frozen=True)
class Plan:
    entries: list[Entry]
    profile: str
    #: What cannot run here, as a problem lacks its library.
    skipped: list[tuple[Unavailable, type[Method], int]]


def with_settings(method: Method, settings: Mapping[str, Any]) -> Method:
    """As `--set` would make it: a setting may bring defaults for others."""
    return type(method)(**method.model_dump(exclude_unset=True) | dict(settings))


def make_plan(request: Request, tuned: Mapping[str, Tuned] | None = None) -> Plan:
    """`tuned` is by `Entry.setup_key`. Each adds tuned runs beside those of its setup."""
    profile = _choice("profile", request.profile, PROFILES)
    device = resolve_device(request.device, is_remote=bool(request.scheduler))
    kinds = _method_kinds(request)
    choices = _setting_choices(kinds, request)
    t_end = next(iter(request.changes.get(END, [])), None)
    problems, unavailable = load_problems(request.problems, t_end)
    variants = _problem_variants(problems, request) if problems else {}
    # Hashed now: the code may be edited while the runs go on.
    hashes = {kind: code_hash(kind, request.plugins) for kind in kinds}
    kinds.sort(key=lambda kind: track_order(kind.track))
    setups = [
        (problem, changes, method, tuple(chosen))
        for problem, changes in variants.items()
        for kind in kinds
        if kind.track in problem.tracks
        for method, chosen in _configured(kind, problem, profile, choices[kind])
    ]
    # Seed by seed and table by table, so that an interrupted command leaves whole tables.
    entries = [
        Entry(
            *setup,
            profile,
            seed,
            "cpu" if setup[2].cpu_only else device,
            request.max_seconds,
            hashes[type(setup[2])],
        )
        for seed in request.seeds
        for setup in setups
    ]
    if tuned:
        entries = [twin for entry in entries for twin in _with_tuned_twin(entry, tuned)]
    triples = itertools.product(unavailable, kinds, request.seeds)
    skipped = [
        (problem, kind, seed) for problem, kind, seed in triples if kind.track in problem.tracks
    ]
    if not entries and not skipped:
        wanted = " or ".join(sorted({kind.track for kind in kinds}))
        offered = " and ".join(sorted({track for problem in variants for track in problem.tracks}))
        raise InputError(
            f"nothing to run: the methods are on the track {wanted}, and the problems only on "
            f"{offered}. A table such as [learn] adds its track; solve needs a value for "
            "each parameter."
        )
    return Plan(entries, profile, skipped)


def prepare_runs(entries: Sequence[Entry], jobs: int) -> list[Run]:
    """Solves what the runs are scored against, which is the costly part of a plan."""
    choosing = {e.problem for e in entries if e.method.wants_auto_qss(e.problem.definition.qss)}
    wanted = [
        (
            TRACKS[e.method.track],
            CaseRequest(e.problem, e.profile == "smoke", e.problem in choosing),
        )
        for e in entries
    ]
    return [e.run_on(case) for e, case in zip(entries, make_cases(wanted, jobs), strict=True)]


def _with_tuned_twin(entry: Entry, tuned: Mapping[str, Tuned]) -> list[Entry]:
    found = tuned.get(entry.setup_key)
    return [entry, entry.with_tuned(found)] if found else [entry]


def _choice(kind: str, name: str, valid: Sequence[str]) -> str:
    require_known(kind, [name.lower()], valid)
    return name.lower()


def resolve_device(name: str, is_remote: bool = False) -> str:
    device = _choice("device", name, DEVICES)
    if is_remote:  # this machine's devices say nothing about the workers'
        return "cpu" if device == "auto" else device
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("this torch finds no CUDA device; use --device cpu.")
    return device


def _method_kinds(request: Request) -> list[type[Method]]:
    named = dict.fromkeys(find_method(name, request.plugins) for name in request.methods)
    kinds = list(named or all_methods(request.plugins).values())
    require_known("track", tracks := request.tracks or list(TRACKS), list(TRACKS))
    for kind in kinds if request.methods else ():
        if kind.track not in tracks:
            raise InputError(f"{kind.name} is on the {kind.track} track; leave out --track.")
    return [kind for kind in kinds if kind.track in tracks]


def _setting_choices(
    kinds: Sequence[type[Method]], request: Request
) -> dict[type[Method], list[dict[str, str]]]:
    lists: dict[type[Method], dict[str, Sequence[str]]] = {kind: {} for kind in kinds}
    # METHOD.KEY comes last, and so wins over KEY.
    for key, values in sorted(request.settings.items(), key=lambda item: "." in item[0]):
        owner, _, setting = key.rpartition(".")
        setting = setting.lower().replace("-", "_")
        targets = [find_method(owner, request.plugins)] if owner else kinds
        if targets[0] not in kinds:
            raise InputError(f"--set {key}: {owner} is not selected; add --method {owner}.")
        having = [kind for kind in targets if setting in kind.model_fields]
        if not having:
            valid = dict.fromkeys(name for kind in targets for name in kind.model_fields)
            where = f"for {owner}" if owner else "for the selected methods"
            raise InputError(f"--set, {where}: {unknown_name('setting', setting, valid)}")
        for kind in having:
            lists[kind][setting] = values
    return {kind: crossed(values) for kind, values in lists.items()}


def _problem_variants(problems: Sequence[Problem], request: Request) -> dict[Problem, Conditions]:
    lists, names = request.changes, [problem.definition.changeable for problem in problems]
    with located("--param"):
        require_known("species or parameter", lists, list(itertools.chain(*names)))
    variants = {}
    for problem, changeable in zip(problems, names, strict=True):
        for recipe in problem.definition.recipes:
            with located(f"{problem.name}: recipes"):
                require_known("method", recipe.methods, all_methods(request.plugins))
        for changes in crossed({name: lists[name] for name in lists if name in changeable}):
            with located(f"--param, for {problem.name}"):
                variant = problem.changed(changes)
            variants[variant.name, *map(variant.definition.hash_on, variant.tracks)] = (
                variant,
                changes,
            )
    return dict(variants.values())


def _configured(
    kind: type[Method], problem: Problem, profile: str, choices: Sequence[Mapping[str, str]]
) -> list[tuple[Method, Mapping[str, str]]]:
    base: dict[str, Any] = dict(kind.profiles.get(profile, {}))
    for recipe in problem.definition.recipes:
        if recipe.profile == profile and kind.name in recipe.methods:
            with located(f"{problem.name}: recipes"):
                require_known("setting", recipe.settings, kind.model_fields)
            base |= recipe.settings
    with located(f"settings of {kind.name}"):
        configured = [(kind(**base | _typed(kind, chosen)), chosen) for chosen in choices]
    return list({pair[0].model_dump_json(): pair for pair in configured}.values())


def _typed(kind: type[Method], texts: Mapping[str, str]) -> dict[str, str | None]:
    """Pydantic reads every value from text but None, which a tuned row's label may hold."""
    optional = [n for n, f in kind.model_fields.items() if type(None) in get_args(f.annotation)]
    return {n: None if n in optional and t.lower() == "none" else t for n, t in texts.items()}
