"""What the learn track may know of a problem, and the checks of its [learn] table."""

import math
from collections.abc import Iterable
from typing import Any

import sympy

from problems.errors import InputError, located, require_known
from problems.kinetics.assembly import assemble_withheld
from problems.kinetics.parameters import Parameters
from problems.kinetics.start_rules import StartRules
from problems.schema.definition import Definition
from problems.schema.learn import ALL_COLUMNS, Columns, Learn, Settings, Unknown, sigma_column


class Withheld:
    """Each unknown is its guess. The missing reactions are gone, and so is any parameter that only
    served them or an unknown."""

    def __init__(self, definition: Definition, learn: Learn) -> None:
        self._learn, self._species = learn, definition.species
        guesses = {name: entry.settled().guess for name, entry in learn.unknown.items()}
        if learn.nominal:
            stated = Parameters(definition)
            guesses |= {
                n: v for n, v in (stated.initial | stated.constants).items() if n in guesses
            }
        self._definition = definition = definition.changed(guesses)
        self.parameters = Parameters(definition)
        self.model = assemble_withheld(definition, self.parameters)
        #: The constants of the rates and the start. The others only turn states into readings.
        self.driving = frozenset(self.model.system.parameter_names)

        #: The names of the columns of readings, and what each column of settings has in its cells.
        self.columns, self.set_by_row = dict[str, None](), dict[str, set[str]]()
        self._sort_columns()
        self.observables = {
            name: sympy.Symbol(name).xreplace(self.parameters.formulas)
            for name in self.columns
            if name not in self._species
        }
        self.sigmas = self._sigmas()
        self._settings, self._rules = self._experiments()
        self._check_unknowns()
        if not (kept := self._needed_constants()) <= self.driving:
            self.model = assemble_withheld(definition, self.parameters, kept)
        self.unknowns = {name: self._settled(name, guess) for name, guess in guesses.items()}

    def split(self, settings: Settings) -> tuple[dict[str, float], StartRules | None]:
        """The numbers among the conditions. If others follow from an unknown, all start rules."""
        rules = self.parameters.rules_under(settings)
        linked = rules.following(self.unknowns.keys() - settings.keys()) & settings.keys()
        numbers = {n: v for n, v in self.parameters.in_numbers(settings).items() if n not in linked}
        return numbers, rules if linked else None

    def _sort_columns(self) -> None:
        learn = self._learn
        readable = [*self._species, *(symbol.name for symbol in self.parameters.formulas)]
        if learn.is_measured:  # a number with a sigma is read, as a blank is, and not set
            columns = {name for entry in learn.entries for name in entry.data}
            readable += [
                name
                for name in self.parameters.constants
                if name in columns and (name in learn.sigma or sigma_column(name) in columns)
            ]
        for key in ("observed", "sigma", "noise_scale", "noise_distribution"):
            with located(key):
                names = (name for name in getattr(learn, key) if name != ALL_COLUMNS)
                require_known("species or observable", names, readable)
        if not learn.is_measured:
            self.columns = dict.fromkeys(learn.observed or self._species)
            return
        for entry in learn.entries:
            with located("data"):
                self._sort_table(entry.data, readable)

    def _sort_table(self, data: Columns, readable: list[str]) -> None:
        constants, sigmas = self.parameters.constants, set(map(sigma_column, data))
        for name, cells in data.items():
            texts = {cell for cell in cells if isinstance(cell, str)}
            if name in constants and name not in readable:
                if name in self.driving:
                    raise InputError(
                        f"{name} is a constant of the equations, so it cannot be a column. Set it "
                        "in an experiment's conditions."
                    )
                with located(name):
                    require_known("numeric parameter", sorted(texts), constants)
                self.set_by_row.setdefault(name, set()).update(texts)
            elif texts:
                raise InputError(f"{name}: expected numbers, not '{min(texts):.60}'.")
            elif name in sigmas:
                if any(cell <= 0 for cell in cells):
                    raise InputError(f"{name} must be greater than 0, or empty.")
            elif name != "t":
                require_known("species or observable", [name], readable)
                self.columns[name] = None
                if self._learn.scale_of(name) != "linear" and any(cell <= 0 for cell in cells):
                    raise InputError(
                        f"{name} has noise on a log scale, so its readings must be greater than 0."
                    )

    def _sigmas(self) -> dict[str, sympy.Expr]:
        sigmas = {}
        for name, text in self._learn.sigma.items():
            with located(f"sigma: {name}"):
                sigma = self.parameters.written_out(text)
                if sigma.is_number and not sigma > 0:
                    raise InputError("it must be greater than 0.")
            if name in self.columns:
                sigmas[name] = sigma
        return sigmas

    def _experiments(self) -> tuple[list[Settings], list[StartRules]]:
        """All conditions, checked, and the start rules under each."""
        learn, places = self._learn, dict[str, Any]()
        for index, entry in enumerate(learn.entries, 1):
            place = f"experiment {entry.name or index}"
            places[place] = entry.conditions
            if entry.preequilibration is not None:
                places[f"{place}: preequilibration"] = entry.preequilibration
        # Sampled under a condition that the withheld equations lack, the data could not be learned.
        usable = self.driving | _names([*self.observables.values(), *self.sigmas.values()])
        constants = [n for n in self.parameters.constants if learn.is_measured or n in usable]
        known = [*self._species, *(name for name in constants if name not in learn.unknown)]
        rules = []
        for place, settings in (places | {"unseen": learn.unseen}).items():
            with located(place):
                require_known("species or known parameter", settings, known)
                rules.append(self.parameters.rules_under(settings))
                for name, value in self.parameters.in_numbers(settings).items():
                    is_amount = name in self._species and name not in self._definition.signed
                    if not math.isfinite(value) or (is_amount and value < 0):
                        raise InputError(
                            f"{name} would start at {value:g}, which is negative or not finite."
                        )
        return [*places.values(), learn.unseen], rules

    def _fixed_uses(self) -> set[str]:
        """The names that are used where a constant is needed."""
        inputs = (user.inputs for user in (*self._rules, *self.model.events))
        return set(self._species).union(
            self.model.start_rules.inputs, *inputs, *self.set_by_row.values()
        )

    def _needed_constants(self) -> set[str]:
        formulas = _names([*self.observables.values(), *self.sigmas.values()])
        names = self._fixed_uses().union(formulas, self.set_by_row, *self._settings)
        return names & self.parameters.constants.keys()

    def _check_unknowns(self) -> None:
        fixed = self._fixed_uses()
        used = fixed | self.driving | _names([*self.observables.values(), *self.sigmas.values()])
        for name, entry in self._learn.unknown.items():
            if name not in used:
                raise InputError(
                    f"unknown: no rate depends on '{name}', and no reading does; remove it."
                )
            if entry.depends_on != "nothing" and name in fixed:
                raise InputError(
                    f"unknown: '{name}' sets a start, an event or a single reading, so it cannot "
                    f"depend on {entry.depends_on}."
                )

    def _settled(self, name: str, guess: float) -> Unknown:
        roles = self._standing_for(name)
        formulas = self.observables.values()
        slopes = [formula.diff(sympy.Symbol(role)) for formula in formulas for role in roles]
        is_offset = (
            roles.isdisjoint([*self.driving, *self._species])
            and all(slope.is_number for slope in slopes)
            and any(slopes)
        )
        never_negative = self._species.keys() - set(self._definition.signed)
        never_negative |= {str(k) for r in self._definition.reactions for k in (r.k, r.kr)}
        never_negative |= {sigma.name for sigma in self.sigmas.values() if sigma.is_Symbol}
        unknown = self._learn.unknown[name].settled(is_offset, bool(roles & never_negative))
        with located(f"unknown: {name}: its nominal value, {guess:g}"):
            return Unknown.model_validate(dict(unknown) | {"guess": guess})

    def _standing_for(self, name: str) -> set[str]:
        """Itself, and what an experiment or a row sets to it."""
        set_to_it = {n for settings in self._settings for n in settings if settings[n] == name}
        return {name, *set_to_it, *(n for n, cells in self.set_by_row.items() if name in cells)}


def _names(formulas: Iterable[sympy.Expr]) -> set[str]:
    return {symbol.name for formula in formulas for symbol in formula.free_symbols}
