"""Figures of the step track: the flow over time, its profiles, and where the errors lie."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from matplotlib.colors import LogNorm

from harness.report.style import REFERENCE, Drawing, Style, literal

#: The colours of errors span so many powers of ten, below the largest.
DECADES = 4
MOST_PANELS = 12


def flow_figures(style: Style, runs: Mapping[str, dict]) -> Iterator[Drawing]:
    """`runs` has each row's stored arrays."""
    if flows := {name: arrays for name, arrays in runs.items() if "flow_history" in arrays}:
        yield "flow", partial(_over_time, style, flows)
    if maps := {name: arrays for name, arrays in runs.items() if "map_points" in arrays}:
        yield "states", partial(_error_maps, style, dict(list(maps.items())[:MOST_PANELS]))
    for kind in ("profiles", "off_design"):
        if shown := {name: arrays for name, arrays in runs.items() if f"{kind}_true" in arrays}:
            yield kind.replace("_", "-"), partial(_profiles, style, shown, kind)
    if parcels := {name: arrays for name, arrays in runs.items() if "profiles_days" in arrays}:
        yield "days", partial(_over_days, style, parcels)


def _over_days(style: Style, runs: Mapping[str, dict]) -> bytes:
    """A column per species. The test is above, and the parcels off design below."""
    species = list(next(iter(runs.values()))["profiles_species"])
    figure, panels = style.page(2 * len(species), list(runs), 2.6, columns=len(species))
    kinds = {"profiles": "in the test", "off_design": "off design"}
    for axes, (kind, name) in zip(panels, product(kinds, species), strict=True):
        for row, arrays in runs.items():
            if name in (shown := list(arrays.get(f"{kind}_species", ()))):
                errors = arrays[f"{kind}_errors"][:, shown.index(name)]
                errors = np.where(errors > 0, errors, np.nan)
                axes.plot(arrays[f"{kind}_days"], errors, **style.look(row))
        if any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
            axes.set_yscale("log")
        axes.set_title(f"{literal(str(name))}, {kinds[kind]}", fontsize="medium")
        axes.set_xlabel("days" if kind == "off_design" else "")
        axes.set_ylabel("RMSE over RMS value" if name == species[0] else "")
    return replace(style, title=f"{style.title}: the error over time").finish(figure, list(runs))


def _profiles(style: Style, runs: Mapping[str, dict], kind: str) -> bytes:
    """At the last step, with a column per flame."""
    first, names = next(iter(runs.values())), [REFERENCE, *runs]
    titles, places, true = (first[f"{kind}_{key}"] for key in ("titles", "millimetres", "true"))
    labels = ["T (K)", *first[f"{kind}_species"][1:], "error of T (K)", "share handed back"]
    figure, panels = style.page(len(titles) * len(labels), names, 1.7, columns=len(titles))
    for flame, column in enumerate(np.array(panels).reshape(len(labels), -1).T):
        for axes, line in zip(column, true[flame].T, strict=False):
            axes.plot(places[flame], line, **style.look(REFERENCE))
        for name, arrays in runs.items():
            found, fell_back = arrays[f"{kind}_found"][flame], arrays[f"{kind}_fell_back"][flame]
            lines = [*found.T, found[:, 0] - true[flame, :, 0], fell_back]
            for axes, line in zip(column, lines, strict=True):
                axes.plot(places[flame], line, **style.look(name))
        column[0].set_title(literal(str(titles[flame])), fontsize="medium")
        column[-1].set(xlabel="mm", ylim=(-0.05, 1.05))
        for axes, label in zip(column, labels, strict=True):
            axes.set_ylabel("" if flame else literal(str(label)))
            axes.ticklabel_format(axis="y", scilimits=(-2, 4), useOffset=False)
    where = "off design" if kind == "off_design" else "in the test"
    return replace(style, title=f"{style.title}: flames {where}").finish(figure, names)


def _over_time(style: Style, runs: Mapping[str, dict]) -> bytes:
    first, names = next(iter(runs.values())), [REFERENCE, *runs]
    figure, (means, errors) = style.page(2, names, panel_height=3.4)
    times, true = first["flow_history"].T[:2]
    means.plot(times, true, **style.look(REFERENCE))
    for name, arrays in runs.items():
        own_times, _, mean, rmse = arrays["flow_history"].T
        means.plot(own_times, mean, **style.look(name))
        errors.plot(own_times, np.where(rmse > 0, rmse, np.nan), **style.look(name))
    # The truth sets the view, so that one wild row cannot flatten the others.
    margin = 0.2 * np.ptp(true) or 0.1 * abs(true[0]) or 1
    species, time = (literal(str(label)) for label in first["flow_labels"])
    means.set(ylim=(true.min() - margin, true.max() + margin), title=f"mean {species}", xlabel=time)
    errors.set(title=f"RMSE of the particles' {species}", xlabel=time)
    if any((arrays["flow_history"][:, 3] > 0).any() for arrays in runs.values()):
        errors.set_yscale("log")
    return style.finish(figure, names)


def _error_maps(style: Style, runs: Mapping[str, dict]) -> bytes:
    """A panel per row, with the worst cells on top. Those lost in a blow-up count as the worst."""
    errors = {name: arrays["map_points"][:, 2] for name, arrays in runs.items()}
    every = np.concatenate(list(errors.values()))
    top = float(np.clip(every[np.isfinite(every)].max(initial=0), 1e-12, 1))
    scale = LogNorm(top / 10**DECADES, top)
    figure, panels = style.page(len(runs), [""], panel_height=3.4)
    figure.subplots_adjust(right=1 - 1.3 / figure.get_figwidth(), wspace=0.3)
    for (name, arrays), axes in zip(runs.items(), panels, strict=True):
        shades = np.nan_to_num(errors[name], nan=top).clip(scale.vmin, top)
        x, y, _ = arrays["map_points"][order := shades.argsort()].T
        dots = axes.scatter(x, y, 7, shades[order], norm=scale, cmap="viridis_r", linewidths=0)
        across, up, where = (literal(str(label)) for label in arrays["map_labels"])
        axes.set(title=f"{literal(name)}, {where}", xlabel=across)
    panels[0].set_ylabel(up)
    box = panels[0].get_position()
    bar = figure.add_axes((1 - 1.1 / figure.get_figwidth(), box.y0, 0.015, box.height))
    figure.colorbar(dots, cax=bar, label="largest error over peak")
    return replace(style, title=f"{style.title}: where the errors lie").finish(figure, [])
