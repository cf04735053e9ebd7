"""Checks a method's search space, and proposes settings from it with Optuna."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import ValidationError

from harness.runs.plan import with_settings
from harness.store.record import label
from methods.contract import Between, Method
from problems.errors import InputError, located, require_known

Settings = dict[str, Any]

#: Up to so many trials, settings are drawn at random.
RANDOM_TRIALS = 8
#: Settings that were tried already are drawn again, at most so often.
MOST_REDRAWS = 50
DIGITS = 3


class Space:
    """What may vary around `defaults`: its class's `search_space`, less the `fixed` settings."""

    def __init__(self, defaults: Method, fixed: Collection[str] = ()) -> None:
        self.defaults, declared = defaults, type(defaults).search_space
        with located(f"{defaults.name}: search_space"):
            if not isinstance(declared, Mapping):
                raise InputError('write it as in {"learning_rate": Between(1e-4, 1e-2)}.')
            require_known("setting", map(str, declared), type(defaults).model_fields)
            checked = {name: self._checked(name, span) for name, span in declared.items()}
        self.ranges = {name: span for name, span in checked.items() if name not in fixed}
        if not self.ranges:
            raise InputError(f"--set fixes all that {defaults.name} could tune; use `run`.")
        self._distributions = {name: _distribution(span) for name, span in self.ranges.items()}

    def settings_of(self, method: Method) -> Settings:
        values = method.model_dump(mode="json")
        return {name: values[name] for name in self.ranges}

    def method_with(self, settings: Settings) -> Method:
        return with_settings(self.defaults, settings)

    def proposals(self, scored: Sequence[tuple[Settings, float]], count: int) -> list[Settings]:
        """They follow from the settings and errors in `scored` alone. The defaults come first."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed, tried = len(scored), [settings for settings, _ in scored]
        parzen = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS - 1)
        guided = optuna.create_study(sampler=parzen)
        blind = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed + 1))
        for settings, error in scored:
            if (point := self._point(settings)) is not None:
                known = {"params": point, "distributions": self._distributions, "value": error}
                guided.add_trial(optuna.trial.create_trial(**known))  # type: ignore[arg-type]
        tried = tried or [self.settings_of(self.defaults)]
        while len(tried) < len(scored) + count:
            for study in [guided, *[blind] * MOST_REDRAWS]:
                if (drawn := self._settings(study.ask(self._distributions).params)) not in tried:
                    break
            tried.append(drawn)
        return tried[len(scored) :]

    def _checked(self, name: str, values: Any) -> Between | list[Any]:
        """A list comes back as a record would hold its values."""
        with located(name):
            if isinstance(values, Between):
                _check_range(values)
            elif isinstance(values, str) or not isinstance(values, Sequence) or not values:
                raise InputError("give Between(low, high), or a list with at least one value.")
        if not isinstance(values, Between):
            return [self._accepted(name, value) for value in values]
        low, high, _ = values
        for value in [low, high] + [low + (high - low) / math.pi] * (not _is_whole(values)):
            self._accepted(name, value)
        return values

    def _accepted(self, name: str, value: Any) -> Any:
        try:
            return self.method_with({name: value}).model_dump(mode="json")[name]
        except ValidationError as error:
            if error.errors()[0]["loc"][:1] == (name,):
                raise
        return value  # it only clashes with another setting, which a trial may change too

    def _point(self, settings: Settings) -> dict[str, Any] | None:
        """As Optuna takes them. None if they lie outside, as a profile's defaults may."""
        point: dict[str, Any] = {}
        for name, span in self.ranges.items():
            value = settings[name]
            if not isinstance(span, Between):
                point[name] = span.index(value) if value in span else None
            elif isinstance(value, int | float) and span.low <= value <= span.high:
                point[name] = round(value) if _is_whole(span) else value
        return None if None in map(point.get, self.ranges) else point

    def _settings(self, point: Mapping[str, Any]) -> Settings:
        return {
            name: _rounded(point[name], span) if isinstance(span, Between) else span[point[name]]
            for name, span in self.ranges.items()
        }


def described(kind: type[Method]) -> str:
    """For `list`."""
    try:
        ranges = Space(kind()).ranges
    except InputError as error:
        return f"wrong: {str(error).partition('search_space: ')[2]}"
    return " ".join(f"{name}={_in_words(span)}" for name, span in ranges.items())


def _in_words(values: Between | list[Any]) -> str:
    is_range = isinstance(values, Between)
    words = [label({"": value})[1:] for value in (values[:2] if is_range else values)]
    return (".." if is_range else ",").join(words)


def _check_range(span: Between) -> None:
    if not all(isinstance(end, Real) and math.isfinite(end) for end in span[:2]):
        raise InputError("Between takes two finite numbers; for other values, give a list.")
    if not span.low < span.high:
        raise InputError(f"the range from {span.low:g} to {span.high:g} is empty; put low first.")
    if span.log and span.low <= 0:
        raise InputError("a logarithmic range starts above 0; raise low, or add log=False.")


def _is_whole(span: Between) -> bool:
    return isinstance(span.low, int) and isinstance(span.high, int)


def _distribution(span: Between | list[Any]) -> BaseDistribution:
    if not isinstance(span, Between):  # by position, as Optuna takes only plain values
        return CategoricalDistribution(range(len(span)))
    if _is_whole(span):
        return IntDistribution(int(span.low), int(span.high), span.log)
    return FloatDistribution(span.low, span.high, span.log)


def _rounded(value: float, span: Between) -> float:
    """Short enough to read in a table. A narrow range gets more digits."""
    if _is_whole(span):
        return value
    digits = DIGITS + max(int(math.log10(max(map(abs, span[:2])) / (span.high - span.low))), 0)
    return min(max(float(f"{value:.{digits}g}"), span.low), span.high)
