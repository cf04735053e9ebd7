"""Turns a request into runs. Every mistake in it is found here, before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from harness.case import Case, make_cases
from harness.catalog import Unavailable, load_problems
from harness.options import crossed
from harness.processes import in_parallel
from methods.contract import Method
from methods.plugins import Plugin
from methods.registry import all_methods, find_method
from problems.definition import END, TRACKS
from problems.errors import InputError, located, require_known, unknown_name
from problems.problem import Problem
from problems.system import Conditions

PROFILES = ("smoke", "standard", "paper")
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Request:
    """The options of `run`. No problems, or no methods, means all."""

    problems: Sequence[str] = ()
    methods: Sequence[str] = ()
    track: str | None = None
    seeds: Sequence[int] = (0,)
    profile: str = "standard"
    #: Lists of values by name, as --set and --param give them.
    settings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    changes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    device: str = "auto"
    plugins: Sequence[Plugin] = ()


@dataclass(frozen=True)
class Run:
    case: Case
    method: Method
    #: The settings that --set named.
    chosen: tuple[str, ...]
    profile: str
    seed: int
    device: str
    #: A worker loads these before it unpacks the run.
    plugins: Sequence[Plugin] = ()


@dataclass(frozen=True)
class Plan:
    runs: list[Run]
    profile: str
    #: What cannot run here, as a problem lacks its library.
    skipped: list[tuple[Unavailable, type[Method], int]]


def make_plan(request: Request, jobs: int = 1) -> Plan:
    profile = _choice("profile", request.profile, PROFILES)
    device = _device(request.device)
    kinds = _method_kinds(request)
    choices = _setting_choices(kinds, request)
    problems, unavailable = load_problems(
        request.problems, next(iter(request.changes.get(END, [])), None)
    )
    skipped = [
        (problem, kind, seed)
        for problem in unavailable
        for kind in kinds
        if kind.track in problem.tracks
        for seed in request.seeds
    ]
    variants = _problem_variants(problems, request) if problems else {}
    entries = [
        (problem, method, tuple(chosen))
        for problem in variants
        for kind in kinds
        if kind.track in problem.tracks
        for method, chosen in _configured(kind, problem, profile, choices[kind])
    ]
    if not entries and not skipped:
        wanted = " or ".join(sorted({kind.track for kind in kinds}))
        offered = " and ".join(sorted({track for problem in variants for track in problem.tracks}))
        raise InputError(
            f"nothing to run: the methods are on the track {wanted}, and the problems only on "
            f"{offered}. A [learn] table adds that track; solve needs a value for each parameter."
        )

    # Reference solutions come last, so that a typing mistake is reported at once.
    tracks = {kind.track for kind in kinds}
    calls = [(p, tracks & set(p.tracks), changes) for p, changes in variants.items()]
    cases = dict(zip(variants, in_parallel(make_cases, calls, jobs), strict=True))
    runs = []
    for problem, method, chosen in entries:
        case = cases[problem][method.track]
        with located(f"{method.name} on {problem.name}"):
            method.check(case.task)
        own_device = "cpu" if method.cpu_only else device
        runs += [
            Run(case, method, chosen, profile, seed, own_device, request.plugins)
            for seed in request.seeds
        ]
    # Seed by seed, so that an interrupted command leaves whole tables.
    return Plan(sorted(runs, key=lambda run: run.seed), profile, skipped)


def _choice(kind: str, name: str, valid: Sequence[str]) -> str:
    require_known(kind, [name.lower()], valid)
    return name.lower()


def _device(name: str) -> str:
    device = _choice("device", name, DEVICES)
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: this torch finds no CUDA device; use --device cpu.")
    return device


def _method_kinds(request: Request) -> list[type[Method]]:
    named = dict.fromkeys(find_method(name, request.plugins) for name in request.methods)
    kinds = list(named or all_methods(request.plugins).values())
    if request.track is None:
        return kinds
    track = _choice("track", request.track, TRACKS)
    for kind in kinds if request.methods else ():
        if kind.track != track:
            raise InputError(
                f"{kind.name} is on the {kind.track} track; leave out --track {track}."
            )
    return [kind for kind in kinds if kind.track == track]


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
        require_known("species or parameter", lists, [name for own in names for name in own])
    variants = {}
    for problem, own in zip(problems, names, strict=True):
        for recipe in problem.definition.recipes:
            with located(f"{problem.name}: recipes"):
                require_known("method", recipe.methods, all_methods(request.plugins))
        for changes in crossed({name: values for name, values in lists.items() if name in own}):
            with located(f"--param, for {problem.name}"):
                variant = problem.changed(changes)
            variants[variant.name, variant.fingerprint] = (variant, changes)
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
        configured = [(kind(**base | dict(chosen)), chosen) for chosen in choices]
    return list({pair[0].model_dump_json(): pair for pair in configured}.values())
