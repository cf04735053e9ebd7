"""The learn track from outside: the states of each set-up, at the times that scoring needs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import chain

import casadi
import numpy as np

from harness.tracks.learn.case import MOST_SHOWN_EXPERIMENTS, LearnCase
from harness.tracks.outside.arrays import PREDICTED, SPECIES, Shape
from harness.tracks.outside.exchange import PredictionsExchange
from harness.tracks.outside.formulas import FormulaWriter, numbered, program
from harness.tracks.track import Arrays, Facts, NotGivenError
from methods.contract import Surrogate
from problems.answer import Answer
from problems.data.observations import ExperimentsAnswer
from problems.data.replay import Replay
from problems.errors import InputError
from problems.schema.values import Conditions
from problems.tasks import Experiment, LearnTask
from problems.tasks.likelihood import pooled

ESTIMATES, FITTED = "estimates", f"{PREDICTED}_fitted"
#: What the data file calls the rows of each array of states.
ROWS = {FITTED: "fitted", PREDICTED: "test"}


class SetUps:
    """The distinct ways in which a case starts a trajectory. Replicates share one."""

    def __init__(self, case: LearnCase) -> None:
        #: One that another starts from comes before it.
        self.experiments: list[Experiment] = []
        #: With the replicates, and the held-out parts.
        self.asked: list[Experiment] = []
        self._places: dict[Hashable, int] = {}
        shown = case.fitted.experiments[:MOST_SHOWN_EXPERIMENTS]
        fitted = self._rows(
            *((e, np.append(e.times, case.task.t_start)) for e in case.fitted.experiments),
            *((e, e.times) for e in case.answer.task.experiments),
            *((e, case.grid) for e in shown),
        )
        #: For each array of states: the set-up and the time of each row.
        self.rows = {PREDICTED: fitted}
        if case.unseen:
            unseen = self._rows(*((e, e.times) for e in _experiments_of(case.unseen)))
            self.rows = {FITTED: fitted, PREDICTED: unseen}

    def place(self, experiment: Experiment) -> int:
        before = self.place(experiment.before) if experiment.before else None
        rules = experiment.rules and tuple(experiment.rules.formulas.items())
        key = _key(experiment.conditions), experiment.linked, rules, before
        if key not in self._places:
            self._places[key] = len(self.experiments)
            self.experiments.append(experiment)
        return self._places[key]

    def _rows(self, *asked: tuple[Experiment, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        self.asked += [experiment for experiment, _ in asked]
        steady = [(e.before, e.before.times) for e, _ in asked if e.before]
        pairs = [
            np.column_stack([np.full(len(times), self.place(experiment)), times])
            for experiment, times in (*steady, *asked)
        ]
        places, times = np.unique(np.concatenate(pairs), axis=0).T
        return places.astype(np.int64), times


class GivenExperiments(Surrogate):
    def __init__(self, estimates: Mapping[str, float]) -> None:
        super().__init__()
        self.constants = estimates
        #: By conditions, and then by time.
        self.states: dict[Hashable, dict[float, np.ndarray]] = defaultdict(dict)

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        by_time = self.states[_key(conditions or {})]
        try:
            return np.array([by_time[time] for time in times.tolist()])
        except KeyError:
            raise NotGivenError from None

    def estimates(self) -> dict[str, tuple[float, float]]:
        return {name: (value, np.nan) for name, value in self.constants.items()}


class LearnExchange(PredictionsExchange[LearnCase]):
    def arrays(self, case: LearnCase) -> Arrays:
        task, setups = case.task, SetUps(case)
        starts = zip(*(task.setup(e, task.guesses) for e in setups.experiments), strict=True)
        arrays = dict(
            zip(("setup_initial", "setup_parameters"), map(np.array, starts), strict=True)
        )
        for name, rows in setups.rows.items():
            arrays[f"{ROWS[name]}_setup"], arrays[f"{ROWS[name]}_times"] = rows
        places = np.array([setups.place(e) for e in task.experiments], np.int64)
        sigmas = [pooled(task.experiments, "sigmas", name) for name in task.likelihood.names]
        return super().arrays(case) | {
            "guesses": task.guesses,
            "bounds": np.reshape([unknown.bounds for unknown in task.unknowns.values()], (-1, 2)),
            "readings": task.likelihood.table,
            "reading_setup": places[task.experiment_of_row],
            "reading_times": task.times,
            "reading_sigmas": np.column_stack(sigmas),
            **arrays,
        }

    def facts(self, case: LearnCase) -> Facts:
        task, setups, writer = case.task, SetUps(case), FormulaWriter(case.task.system)
        column = task.likelihood.names.index
        set_by_row = sorted({name for e in task.experiments for name in e.row_parameters})
        return super().facts(case) | {
            "unknowns": [
                {"name": name, "depends_on": unknown.depends_on, "scale": unknown.scale}
                for name, unknown in task.unknowns.items()
            ],
            "is_incomplete": task.is_incomplete,
            "is_exact": task.is_exact,
            "setups": [
                {
                    "conditions": dict(e.conditions),
                    "before": setups.place(e.before) if e.before else None,
                    "start": _start(task, e),
                }
                for e in setups.experiments
            ],
            "columns": task.likelihood.names,
            "observables": writer.written(
                {f"column{column(name)}": formula for name, formula in task.observables.items()}
            ),
            "sigmas": writer.written(
                {f"sigma{column(name)}": formula for name, formula in task.sigma_formulas.items()}
            ),
            "noise_scales": dict(task.noise_scales),
            "laplace_columns": task.laplace_columns,
            "priors": {n: u.prior.model_dump() for n, u in task.unknowns.items() if u.prior},
            "reading_parameters": {
                name: [
                    c if c == c else None for c in pooled(task.experiments, "row_parameters", name)
                ]
                for name in set_by_row
            },
        }

    def shapes(self, case: LearnCase) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {
            name: {f"{ROWS[name]}_times": len(times), SPECIES: len(case.task.species)}
            for name, (_, times) in SetUps(case).rows.items()
        }
        return shapes | {ESTIMATES: {"unknowns": len(case.task.unknowns)}}

    def looking_up(self, case: LearnCase, given: Arrays) -> Surrogate:
        setups, by_setup = SetUps(case), defaultdict[int, dict[float, np.ndarray]](dict)
        for name, (places, times) in setups.rows.items():  # the ranking's come last, and hold
            for place, time, state in zip(places, times, given.get(name, ()), strict=False):
                by_setup[place][time] = state
        surrogate = GivenExperiments(_estimates(case.task, setups, given.get(ESTIMATES)))
        replay = Replay(case.task, surrogate.predict, surrogate.constants)
        for place in sorted(by_setup):
            conditions = replay.conditions(setups.experiments[place])
            surrogate.states[_key(conditions)] |= by_setup[place]
        return surrogate

    def ranked_answer(self, case: LearnCase) -> Answer:
        return case.unseen or case.answer


def _key(conditions: Conditions) -> Hashable:
    """Equal also where a steady state is NaN."""
    return tuple((name, float(value).hex()) for name, value in sorted(conditions.items()))


def _experiments_of(answer: Answer) -> Iterable[Experiment]:
    if isinstance(answer, ExperimentsAnswer):
        return answer.task.experiments
    return [Experiment(answer.conditions[0], answer.times, np.empty(0))]


def _start(task: LearnTask, experiment: Experiment) -> str:
    """`task.setup` as formulas of the unknowns u0, u1, ... and the steady state s0, s1, ..."""
    names, given = task.species + task.system.parameter_names, set(experiment.conditions)
    values = dict(zip(names, [*task.initial, *task.system.parameter_values], strict=True))
    values |= zip(task.unknowns, numbered("u", len(task.unknowns)), strict=True)
    values = {name: casadi.SX(v) for name, v in (values | dict(experiment.conditions)).items()}
    values |= (experiment.rules or task.start_rules).derive(values, given, "casadi")
    if experiment.before:
        steady = dict(zip(task.species, numbered("s", len(task.species)), strict=True))
        values |= {name: steady[name] for name in task.carried_over(experiment)}
    name_of = FormulaWriter(task.system).name_of
    return program({name_of(n): v for n, v in values.items() if casadi.symvar(casadi.SX(v))})


def _estimates(task: LearnTask, setups: SetUps, values: np.ndarray | None) -> dict[str, float]:
    pairs = zip(task.unknowns, [] if values is None else values.tolist(), strict=False)
    found = {name: value for name, value in pairs if np.isfinite(value)}
    needed = _used_in_scoring(task, setups)
    for name in (name for name in task.unknowns if name in needed):
        if (depends_on := task.unknowns[name].depends_on) != "nothing":
            raise InputError(
                f"a reading is a formula of {name}, which depends on {depends_on}. A file holds "
                "only constant estimates; write a plug-in for this problem."
            )
        if name not in found:
            raise InputError(
                f"a reading or a condition follows from the unknown {name}, so give that a finite "
                f"value in an array '{ESTIMATES}', in the order {', '.join(task.unknowns):.200}."
            )
    return found


def _used_in_scoring(task: LearnTask, setups: SetUps) -> set[str]:
    """Scoring reads the instruments itself, and works out the conditions that are linked."""
    formulas = [*task.observables.values(), *task.sigma_formulas.values()]
    read = {symbol.name for f in formulas for symbol in f.free_symbols} - set(task.species)
    for experiment in setups.asked:
        read |= {c for c in chain(*experiment.row_parameters.values()) if isinstance(c, str)}
    used = set(read)
    for experiment in setups.experiments:
        names = read | set(experiment.linked)
        for name, rule in reversed((experiment.rules or task.start_rules).formulas.items()):
            if name in names:
                names |= {symbol.name for symbol in rule.free_symbols}
        used |= names
    return used
