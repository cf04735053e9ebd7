"""Figures with a panel per species, or per learned parameter, over time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from harness.report.style import COLUMNS, HELD_OUT, OBSERVED, REFERENCE, Drawing, Style, literal
from harness.store import run_folders
from problems.schema.definition import Definition

PANELS_PER_PAGE = 24
WORST_PANELS = 8

#: By name: times, and values with a column per panel.
Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class TimeAxis:
    origin: float
    label: str
    is_log: bool


def trajectory_figures(
    style: Style, problem: Definition, runs: Mapping[str, dict], floors: Mapping[str, str]
) -> Iterator[Drawing]:
    """`runs` has each row's arrays, and `floors` names a row that has each reduced solution."""
    first = next(iter(runs.values()))
    is_log = problem.t_first is not None
    origin = problem.t_start if is_log else 0
    unit = f" ({problem.time_unit})" if problem.time_unit else ""
    axis = TimeAxis(origin, f"time{' since the start' * bool(origin)}{unit}", is_log)
    times = first["times"]
    species = [
        f"{name} ({problem.unit})" if problem.unit and name != problem.temperature else name
        for name in problem.species
    ]

    titles = [*species, *first.get("observable_names", [])]
    observables = range(len(species), len(titles))
    no_observables = np.full((len(first["reference"]), len(observables)), np.nan)

    states = {REFERENCE: np.hstack([first["reference"], no_observables])}
    states |= {floor: runs[name]["reduced"] for floor, name in floors.items() if name in runs}
    for name, arrays in runs.items():
        states[name] = np.hstack([arrays["predicted"], arrays.get("observables", no_observables)])
    captions = first.get("captions", [""])
    for index, caption in enumerate(captions):
        rows = slice(index * len(times), (index + 1) * len(times))
        curves = {name: (times, values[rows]) for name, values in states.items()}
        for name, key in ((OBSERVED, "observed"), (HELD_OUT, "held_out")):
            if key in first:
                of_column = first[key][(first[key][:, 0] == index) & np.isfinite(first[key][:, 1])]
                curves[name] = of_column[:, 1], of_column[:, 2:]
        own_style = replace(style, title=", ".join(filter(None, [style.title, caption])))
        # The observables that this experiment read come first, on pages of their own.
        readings = [curves[name][1] for name in (OBSERVED, HELD_OUT) if name in curves]
        read = [i for i in observables if any(np.isfinite(r[:, i]).any() for r in readings)]
        for what, columns in (("observables", read), ("species", list(range(len(species))))):
            for page, start in enumerate(range(0, len(columns), PANELS_PER_PAGE), 1):
                shown = columns[start : start + PANELS_PER_PAGE]
                part = {name: (t, values[:, shown]) for name, (t, values) in curves.items()}
                kind = f"{what}{page if page > 1 else ''}{f'-{index + 1}' * (len(captions) > 1)}"
                yield kind, partial(_panels, own_style, [titles[i] for i in shown], part, axis)

    if fits := {name: arrays["fit"] for name, arrays in runs.items() if "fit" in arrays}:
        yield "fit", partial(_against_readings, style, titles, fits)

    for name, arrays in runs.items():
        if "worst_predicted" in arrays:
            true, predicted = arrays["worst_reference"], arrays["worst_predicted"]
            # NaN sorts last, and so counts as the furthest off.
            off = np.sort(np.abs(predicted - true).max(axis=0).argsort()[-WORST_PANELS:])
            curves = {REFERENCE: (times, true[:, off]), name: (times, predicted[:, off])}
            own_style = replace(
                style, title=f"{style.title}, worst case: {arrays['worst_caption']}"
            )
            draw = partial(_panels, own_style, [species[i] for i in off], curves, axis)
            yield f"worst_{run_folders.slug(name)}", draw

    if learners := {name: a for name, a in runs.items() if "parameter_names" in a}:
        first = next(iter(learners.values()))
        curves = {REFERENCE: (times, first["true_parameters"][:, :PANELS_PER_PAGE])}
        curves |= {name: (times, a["learned_parameters"]) for name, a in learners.items()}
        names = first["parameter_names"].tolist()[:PANELS_PER_PAGE]
        yield "parameters", partial(_panels, style, names, curves, axis, show_all=True)


def _against_readings(style: Style, titles: Sequence[str], fits: Mapping[str, np.ndarray]) -> bytes:
    """`fits` have a row per reading: its column, its value and its prediction."""
    style = replace(style, title=f"{style.title}: predictions against readings", with_markers=True)
    columns, measured, _ = next(iter(fits.values())).T
    shown = np.unique(columns).astype(int)[:PANELS_PER_PAGE]
    figure, panels = style.page(len(shown), list(fits), panel_height=2.6)
    for column, axes in zip(shown, panels, strict=True):
        readings = measured[columns == column]
        axes.plot(*[[readings.min(), readings.max()]] * 2, **style.look(REFERENCE))
        for name, fit in fits.items():
            dots = {**style.look(name), "linestyle": "", "markersize": 3.5}
            axes.plot(readings, fit[columns == column, 2], **dots)
        if 0 < 100 * readings.min() < readings.max():
            axes.set(xscale="log", yscale="log")
        axes.set_ylim(axes.get_xlim())
        axes.set_title(literal(titles[column]), y=1)
    return style.finish(figure, list(fits))


def _panels(
    style: Style, titles: Sequence[str], curves: Curves, axis: TimeAxis, show_all: bool = False
) -> bytes:
    curves = {name: pair for name, pair in curves.items() if np.isfinite(pair[1]).any()}
    figure, panels = style.page(len(titles), list(curves))
    for index, (title, axes) in enumerate(zip(titles, panels, strict=True)):
        for name, (times, values) in curves.items():
            axes.plot(times - axis.origin, values[:, index], **style.look(name))
        axes.set_title(literal(title), y=1)
        if axis.is_log:
            axes.set_xscale("log")
        else:
            axes.locator_params(axis="x", nbins=4)
        if index >= len(titles) - COLUMNS:
            axes.set_xlabel(literal(axis.label))
        else:
            axes.tick_params(labelbottom=False)

        # The truth sets the view, so that one wild row cannot flatten the others.
        framing = curves if show_all else curves.keys() & {REFERENCE, OBSERVED, HELD_OUT}
        seen = np.concatenate([[], *(curves[name][1][:, index] for name in framing)])
        if not len(seen := seen[np.isfinite(seen)]):
            continue
        low, high = seen.min(), seen.max()
        if show_all and 0 < 20 * low < high:
            axes.set_yscale("log")
        else:
            margin = 0.2 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1
            axes.set_ylim(low - margin, high + margin)
            axes.locator_params(axis="y", nbins=4)
            axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
    return style.finish(figure, list(curves))
