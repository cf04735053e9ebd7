"""Finds the times at which rates switch or pulse, from their expressions.

A scan of a whole rate misses what happens between two of its points. Its inner parts are tame,
though, like `t - 333.3` or `mod(t, 24) - 7`. So the search goes up the expression tree, and the
roots, extrema and jumps of each part join the scan of the part that holds it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy

from problems.errors import InputError
from problems.formulas.codegen import generate
from problems.formulas.functions import TIME, Factorial, Floor, Larger, Step, Where, drifts_in_time
from problems.formulas.tabulated import Tabulated

#: Where rates depend on time, a solver takes at least this many steps over the span.
FEWEST_FORCED_STEPS = 500
MOST_STOPS = 100_000
#: Times that differ by less than this share are one time, but for rounding.
COINCIDENT = 1e-14
#: And so are those this near to each other at zero, where doubles lie far closer.
INSTANT = 1e-100
#: Stands for every species inside a pulse. Unlike 0 and 1, it is unlikely to cancel anything.
ANY_AMOUNT = 0.618
#: On a pulse's flank, each stop is this many times as far from the centre as the one before.
WIDENING = 8
#: A part that counts in no more windows of time than this is searched in those alone.
MOST_WINDOWS = 100

_NONE = np.empty(0)
_EVEN = np.union1d(np.linspace(0, 1, 257), np.geomspace(1e-12, 1, 41))
_HALVINGS = 0.5 ** np.arange(48)

Curve = Callable[[np.ndarray], np.ndarray]


def hair(t: Any) -> Any:
    """Enough to get past whatever coincides with this time."""
    return 2 * COINCIDENT * abs(t) + 2 * INSTANT


class TooManySwitchesError(InputError):
    """No solver would get through them."""


class SwitchSearch:
    """Times at which a solver must restart: jumps, kinks, and the middle and flanks of pulses."""

    def __init__(
        self,
        rates: Sequence[Sequence[sympy.Expr]],
        parameters: Sequence[sympy.Symbol],
        species: Sequence[sympy.Symbol],
        moving: Collection[sympy.Symbol],
    ) -> None:
        """Each rate is a product of factors. A species that is not `moving` acts as a parameter."""
        self.parts = {part for factors in rates for part in _searched_parts(factors)}
        #: Whether time acts otherwise than through jumps.
        self.drifts = any(drifts_in_time(f, moving) for factors in rates for f in factors)
        self._tables = set[Tabulated]().union(*(part.atoms(Tabulated) for part in self.parts))
        #: Whether time acts only through tables, by smooth formulas.
        self.follows_tables = bool(self.parts) and all(map(_follows_tables, self.parts))
        used = {symbol for part in self.parts for symbol in part.free_symbols}
        self.needed = [index for index, symbol in enumerate(parameters) if symbol in used]
        self.needed_species = [i for i, s in enumerate(species) if s in used and s not in moving]
        self.symbols = [parameters[index] for index in self.needed]
        self.symbols += [species[index] for index in self.needed_species]
        self._latest: tuple[object, np.ndarray] = (None, _NONE)

    def times(self, start: float, end: float, parameters: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not self.parts or end <= start:
            return _NONE
        values = np.append(parameters[self.needed], y[self.needed_species])
        if (key := (start, end, values.tobytes())) != self._latest[0]:
            for table in self._tables:
                table.require_to_cover(start, end)
            known = dict(zip(self.symbols, values, strict=True))
            scan = _Scan(start, end, known, (end - start) / FEWEST_FORCED_STEPS)
            with np.errstate(all="ignore"):
                times = _union(map(scan.stops, self.parts))
            times = times[np.diff(times, prepend=start) > COINCIDENT * np.abs(times) + INSTANT]
            _require_few(len(times))
            self._latest = key, times[end - times > COINCIDENT * abs(end) + INSTANT]
        return self._latest[1]


class _Scan:
    """One search, with one set of parameters."""

    def __init__(
        self, start: float, end: float, values: dict[sympy.Symbol, float], longest_step: float
    ) -> None:
        self.start, self.end, self.values = start, end, values
        self.longest_step = longest_step
        self._found: dict[tuple[str, sympy.Expr], np.ndarray] = {}

    def stops(self, node: sympy.Expr) -> np.ndarray:
        return self._once(self._stops, node)

    def landmarks(self, node: sympy.Expr) -> np.ndarray:
        """Between two of these, `node` is smooth, monotonic and of one sign."""
        return self._once(self._landmarks, node)

    def _once(self, search: Callable[[sympy.Expr], np.ndarray], node: sympy.Expr) -> np.ndarray:
        if (key := (search.__name__, node)) not in self._found:
            times = search(node)
            self._found[key] = times[(self.start < times) & (times < self.end)]
        return self._found[key]

    def _stops(self, node: sympy.Expr) -> np.ndarray:
        parts = _timed_parts(node)
        if isinstance(node, Tabulated):
            return node.corners
        if _follows_tables(node) and self._is_gentle(node):
            return _union(table.corners for table in node.atoms(Tabulated))
        if isinstance(node, Step | Floor | Factorial):
            if self._is_known(node):
                return self._once(self._jumps, node)[::2]
            return _union([self.stops(parts[0]), self._once(self._centres, node)])
        gates = [part for part in parts if _is_stepwise(part) and self._is_known(part)]
        if node.is_Mul and 0 < len(gates) < len(parts):
            return self._gated(gates, [part for part in parts if part not in gates])
        if isinstance(node, Where) and (gate := _choice(node)) != 0 and self._is_known(gate):
            branches = zip((gate, _opposite(gate)), node.args[1:], strict=True)
            return _union(self._gated([side], [branch]) for side, branch in branches)
        inner = _union(map(self.stops, parts))
        if isinstance(node, Larger | Where):
            return _union([inner, self.stops(_choice(node))])
        if node.is_Atom or node.is_Add or node.is_Mul or not parts:
            return inner
        return _union([inner, self._pulses(node, inner)])

    def _is_gentle(self, node: sympy.Expr) -> bool:
        """Whether its parts change too little from one row of its tables to the next to pulse."""
        if _is_stepwise(node) or isinstance(node, Tabulated):
            return True
        if not all(map(self._is_gentle, parts := _timed_parts(node))):
            return False
        for part in () if node.is_Add or node.is_Mul else parts:
            values = self._curve(part)(_union(table.times for table in part.atoms(Tabulated)))
            is_relative = node.func == sympy.log or (node.is_Pow and part == node.base)
            most = np.abs(values[1:]) / 2 if is_relative else 1
            if not (np.abs(np.diff(values)) <= most).all():
                return False
        return True

    def _gated(self, gates: list[sympy.Expr], parts: list[sympy.Expr]) -> np.ndarray:
        """The stops of stepwise `gates`, and those of `parts` where no gate is zero."""
        edges = _union([[self.start, self.end], *map(self.stops, gates)])
        if not (parts := [part for part in parts if _timed_parts(part)]):
            return edges
        middles = (edges[:-1] + edges[1:]) / 2
        (windows,) = np.all([self._curve(gate)(middles) != 0 for gate in gates], axis=0).nonzero()
        scans = [self]
        if len(windows) <= MOST_WINDOWS:
            scans = [_Scan(edges[i], edges[i + 1], self.values, self.longest_step) for i in windows]
        return _union([edges, *(scan.stops(part) for scan in scans for part in parts)])

    def _landmarks(self, node: sympy.Expr) -> np.ndarray:
        if node == TIME:
            return np.zeros(1)
        is_known, parts = self._is_known(node), _timed_parts(node)
        if is_known and isinstance(node, Step | Floor | Factorial):
            return self._once(self._jumps, node)
        found = _union([self._once(self._centres, node), self.stops(node)])
        if not is_known or (node.is_Mul and len(parts) == 1):
            return found
        curve, times = self._curve(node), self._scan(found)
        if len(parts) > 1:  # a function of one monotonic part has no extrema but those found
            found = _union([found, _extrema(curve, times)])
            times = _union([times, found])
        return _union([found, _roots(curve, times)])

    def _centres(self, node: sympy.Expr) -> np.ndarray:
        """The landmarks that `node` has from its parts."""
        found = [self.landmarks(part) for part in _timed_parts(node)]
        if isinstance(node, Larger | Where):
            found.append(self.landmarks(_choice(node)))
        if isinstance(node, sympy.sin | sympy.cos | sympy.tan) and self._is_known(node):
            found.append(self._whole_numbers(node.args[0], 2 / math.pi)[::2])
        return _union(found)

    def _jumps(self, node: sympy.Expr) -> np.ndarray:
        """In pairs: the last time before each jump, and the first one after it."""
        (part,) = node.args
        if isinstance(node, Step):
            return _roots(self._curve(part), self._scan(self.landmarks(part)))
        return self._whole_numbers(part, 1.0)

    def _whole_numbers(self, node: sympy.Expr, scale: float) -> np.ndarray:
        """Where `scale * node` passes one. They are counted, so no period is too short to see."""
        curve, times = self._curve(node), self._scan(self.landmarks(node))
        wholes = np.floor(scale * curve(times))
        counts = np.nan_to_num(np.abs(np.diff(wholes)), posinf=0)
        counts = np.where(np.diff(times) > COINCIDENT * np.abs(times[1:]), counts, counts > 0)
        _require_few(counts.sum())
        gap = np.repeat(np.arange(len(counts)), counts.astype(int))
        rank = np.arange(len(gap)) - np.searchsorted(gap, gap)
        levels = (np.minimum(wholes[gap], wholes[gap + 1]) + 1 + rank)[:, None]
        return _narrowed(lambda t: levels - scale * curve(t), times[gap], times[gap + 1])

    def _pulses(self, node: sympy.Expr, inner_stops: np.ndarray) -> np.ndarray:
        """Stops around each centre from which `node` changes faster than a solver would look."""
        curve = self._curve(node)
        marks = _union([[self.start, self.end], self._once(self._centres, node), inner_stops])
        hairs = hair(marks)
        reach = np.minimum(np.diff(marks) - hairs[1:] - hairs[:-1], self.longest_step).clip(min=0)
        found = []
        for side, part in ((1, slice(None, -1)), (-1, slice(1, None))):
            centres, distances = marks[part], reach[:, None] * _HALVINGS
            near = (centres + side * hairs[part])[:, None]
            values = curve(near + side * distances)
            change = np.nan_to_num(np.abs(values - curve(near)), posinf=0)
            height = change.max(axis=1, keepdims=True)
            half = (change > 0.4 * height).sum(axis=1).clip(min=1) - 1
            width = reach * _HALVINGS[half]
            is_pulse = height[:, 0] > 1e-9 * np.abs(values[:, 0])
            is_pulse &= (width > hairs[part]) & (width < self.longest_step / 3)
            is_pulse &= _can_pulse(node) | (width < reach / 3)
            # The last stop is the first one beyond which nothing is left of the pulse.
            is_left = np.abs(values - values[:, :1]) > 1e-16 * height
            outer = half[:, None] - np.arange(len(_HALVINGS))
            stride = round(math.log2(WIDENING))
            is_stop = (outer > 0) & (outer % stride == 0)
            is_stop &= (outer == stride) | np.roll(is_left, -stride, axis=1)
            is_stop[:, 0] = False
            flanks = centres[:, None] + side * distances
            found += [centres[is_pulse], flanks[is_stop & is_pulse[:, None]]]
        return _union(found)

    def _scan(self, landmarks: np.ndarray) -> np.ndarray:
        """An even scan, the landmarks, and a few times between each two of those."""
        between = landmarks[:-1, None] + np.diff(landmarks)[:, None] * np.arange(1, 4) / 4
        even = np.minimum(self.start + (self.end - self.start) * _EVEN, self.end)
        return _union([even, landmarks, between.ravel()])

    def _is_known(self, node: sympy.Expr) -> bool:
        """Whether it is free of species."""
        return all(symbol in self.values for symbol in _inputs(node))

    def _curve(self, node: sympy.Expr) -> Curve:
        values = [self.values.get(symbol, np.float64(ANY_AMOUNT)) for symbol in _inputs(node)]
        return partial(_code(node), values)


def _searched_parts(factors: Sequence[sympy.Expr]) -> Iterator[sympy.Expr]:
    """Without the coefficients, whose values then need no new search."""
    timed = [factor for factor in factors if _timed_parts(factor)]
    if len({_is_stepwise(factor) for factor in timed}) > 1:
        yield sympy.Mul(*timed, evaluate=False)
        return
    for factor in timed:
        if factor.is_Add or factor.is_Mul:
            for term in sympy.Add.make_args(factor):
                yield from _searched_parts(sympy.Mul.make_args(term))
        else:
            yield factor


@lru_cache(maxsize=2**16)
def _is_stepwise(node: sympy.Expr) -> bool:
    if isinstance(node, Step | Floor | Factorial):
        return True
    if isinstance(node, Tabulated):
        return node.is_held
    return node != TIME and all(map(_is_stepwise, _timed_parts(node)))


@lru_cache(maxsize=2**16)
def _follows_tables(node: sympy.Expr) -> bool:
    if isinstance(node, Tabulated):
        return True
    is_smooth = node != TIME and not isinstance(node, Step | Floor | Factorial | Larger | Where)
    return is_smooth and all(map(_follows_tables, _timed_parts(node)))


@lru_cache(maxsize=2**16)
def _opposite(step: sympy.Expr) -> sympy.Expr:
    return 1 - step


def _can_pulse(node: sympy.Expr) -> bool:
    """A plain wave has no quiet stretch in which a solver's steps could grow too long."""
    return not isinstance(node, sympy.sin | sympy.cos)


@lru_cache(maxsize=2**16)
def _timed_parts(node: sympy.Expr) -> list[sympy.Expr]:
    return [part for part in node.args if part == TIME or _timed_parts(part)]


@lru_cache(maxsize=2**16)
def _choice(node: sympy.Expr) -> sympy.Expr:
    """The step that says which branch counts; 0 if that does not change with time."""
    step = node.fdiff(1) if isinstance(node, Larger) else Step(node.args[0])
    return step if step.has(TIME) else sympy.S.Zero


@lru_cache(maxsize=2**16)
def _inputs(node: sympy.Expr) -> list[sympy.Symbol]:
    return sorted(node.free_symbols - {TIME}, key=str)


@lru_cache(maxsize=2**16)
def _code(node: sympy.Expr) -> Callable[[list[float], np.ndarray], np.ndarray]:
    function = generate([node], [TIME, *_inputs(node)], "numpy")
    return lambda values, times: function(times, *values)[0]


def _union(parts: Iterable[np.ndarray | list[float]]) -> np.ndarray:
    return np.unique(np.concatenate([_NONE, *parts]))


def _require_few(count: float) -> None:
    if count > MOST_STOPS:
        raise TooManySwitchesError(
            f"the rates switch, pulse or turn over {MOST_STOPS:,} times; end earlier, or use "
            "their average."
        )


def _roots(curve: Curve, times: np.ndarray) -> np.ndarray:
    is_positive = curve(times) > 0
    gaps = np.flatnonzero(is_positive[1:] != is_positive[:-1])
    return _narrowed(curve, times[gaps], times[gaps + 1])


def _narrowed(curve: Curve, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Brackets of `curve > 0`, narrowed to neighbouring floats, in pairs.

    Each round tries the middle, and times around the secant's root, which settles a line at once.
    """
    ends, rows = np.column_stack([before, after]), np.arange(len(before))[:, None]
    for _ in range(100):
        first, last = ends[:, :1], ends[:, 1:]
        if (np.nextafter(first, last) >= last).all():
            break
        values, length = curve(ends), last - first
        share = values[:, :1] / (values[:, :1] - values[:, 1:])
        guess = first + length * np.where(np.isfinite(share), share, 0.5)
        near = guess + np.spacing(guess) * np.arange(-3, 4)
        far = guess + length * np.array([-1e-2, -1e-5, -1e-10, 1e-10, 1e-5, 1e-2])
        tried = np.sort(np.hstack([ends, first + length / 2, near, far]).clip(first, last))
        is_positive = curve(tried) > 0
        changed = (is_positive != is_positive[:, :1]).argmax(axis=1).clip(min=1)
        ends = tried[rows, changed[:, None] + [-1, 0]]
    return ends.ravel()


def _extrema(curve: Curve, times: np.ndarray) -> np.ndarray:
    # Two times that nearly coincide would show rounding as a turn, or hide a true one.
    times = times[np.diff(times, prepend=-np.inf) > COINCIDENT * np.abs(times)]
    slopes = np.sign(np.nan_to_num(np.diff(curve(times))))
    moving = np.flatnonzero(slopes)
    turns = np.flatnonzero(np.diff(slopes[moving]))
    low, high = times[moving[turns]], times[moving[turns + 1] + 1]
    sign, rows = slopes[moving[turns], None], np.arange(len(turns))
    for _ in range(14 if len(turns) else 0):  # each round leaves an eighth
        tried = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, 17)
        best = (sign * curve(tried)).argmax(axis=1).clip(1, 15)
        low, high = tried[rows, best - 1], tried[rows, best + 1]
    return (low + high) / 2
