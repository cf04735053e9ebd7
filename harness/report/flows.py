"""Figures of the step track: the flow over time, and where in state space the errors lie."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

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
