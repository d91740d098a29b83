"""A task's curves over the rounds, and its bars of time."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from samosa_jax.report.drawing import COLOURS, GREY, INK, Drawing, add_legend, frame, line_styles
from samosa_jax.report.durations import PARTS, seconds_by_part
from samosa_jax.report.groups import MEASURES, Group, Results
from samosa_jax.report.published import published
from samosa_jax.report.statistics import Estimate, estimate, paired_difference

GAIN, TIME = "Gain over random", "Time"
KINDS = (MEASURES["accuracy"], GAIN, *list(MEASURES.values())[1:], TIME)
_MOST_MARKERS = 30
_FEW = 4  # curves, beyond which bands and published marks would hide them
_PAPER: dict[str, Any] = {
    "marker": "*",
    "markersize": 9,
    "markeredgecolor": INK,
    "markeredgewidth": 0.4,
}
_HOLLOW: dict[str, Any] = {"linestyle": "", "mfc": "white", "markersize": 4.6, "zorder": 5}

Curve = Mapping[int, Estimate | None]


def draw_task(results: Results, task: str) -> dict[str, Drawing]:
    """By kind. A figure with nothing to show is left out."""
    groups, styles = list(results.tasks[task].values()), line_styles(results)
    drawings = {}
    for measure, kind in MEASURES.items():
        curves = {
            group: {i: estimate(seeds.values()) for i, seeds in group.percents[measure].items()}
            for group in groups
        }
        drawings[kind] = _draw_curves(measure, task, curves, styles)
    gains = {
        group: {
            index: paired_difference(seeds, twin.at("accuracy", index))
            for index, seeds in group.percents["accuracy"].items()
        }
        for group in groups
        if (twin := results.random_twin(group)) and twin is not group
    }
    drawings[GAIN] = _draw_curves("gain", task, gains, styles)
    drawings[TIME] = _draw_time(task, groups)
    return {kind: drawing for kind in KINDS if (drawing := drawings[kind])}


def _draw_curves(
    measure: str,
    task: str,
    curves: Mapping[Group, Curve],
    styles: Mapping[str, dict[str, Any]],
) -> Drawing | None:
    points = {
        group: {index: each for index, each in sorted(curve.items()) if each}
        for group, curve in curves.items()
        if any(curve.values())
    }
    if not points:
        return None
    papers = {
        group: {i: each.accuracy for i, each in published(group.settings).items() if i in curve}
        for group, curve in points.items()
        if measure == "accuracy" and len(points) <= _FEW
    }
    entries: dict[str, Artist] = {g.method: Line2D([], [], **styles[g.method]) for g in points}
    if any(papers.values()):
        entries["published"] = Line2D([], [], linestyle="", color="white", **_PAPER)
    is_gain = measure == "gain"
    source, kind = ("accuracy", GAIN) if is_gain else (measure, MEASURES[measure])
    figure, axes = frame(f"{kind}: {task}", list(entries))
    for group, curve in points.items():
        style, rounds = styles[group.method], np.array(list(curve))
        colour = style["color"]
        means = np.array([each.mean for each in curve.values()])
        spread = np.array([each.deviation or 0 for each in curve.values()])
        low, high = np.clip([means - spread, means + spread], -100 * is_gain, 100)
        axes.plot(rounds, means, markevery=1 + len(rounds) // _MOST_MARKERS, **style)
        if len(rounds) == 1 and spread.any():
            axes.vlines(rounds, low, high, color=colour)
        elif spread.any():
            alpha = 0.15 if len(points) <= _FEW else 0.07
            axes.fill_between(rounds, low, high, fc=colour, alpha=alpha)
        partial = np.array([each.count < len(group.due(source, i)) for i, each in curve.items()])
        if partial.any():
            axes.plot(rounds[partial], means[partial], **style | _HOLLOW)
        if paper := papers.get(group):
            axes.plot(*zip(*paper.items(), strict=True), ls="", color=colour, zorder=6, **_PAPER)
    if is_gain:
        axes.axhline(0, color=GREY, linestyle="--", linewidth=1)
    axes.set_xlabel("Queries answered" if "accuracy" in source else "Round")
    axes.set_ylabel("Points of accuracy" if is_gain else f"{kind} (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=11))
    axes.locator_params(axis="y", nbins=7, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    add_legend(figure, entries)
    return Drawing(f"{measure} {task}", f"{kind}: {task}", figure)


def _draw_time(task: str, groups: list[Group]) -> Drawing | None:
    seconds = {group: found for group in groups if (found := seconds_by_part(group))}
    parts = [part for part in PARTS if any(each[part] for each in seconds.values())]
    if not parts:
        return None
    totals = np.array([sum(each.values()) for each in seconds.values()])
    unit, size = next(
        (unit, size)
        for unit, size in (("Hours", 3600), ("Minutes", 60), ("Seconds", 1))
        if totals.max() >= 3 * size or size == 1
    )
    rounds = [max(len(run.rounds) for run in group.runs) for group in seconds]
    names = [
        textwrap.fill(group.method + (f", to round {n - 1}" if n < max(rounds) else ""), 28)
        for group, n in zip(seconds, rounds, strict=True)
    ]
    lines = [name.splitlines() for name in names]
    figure, axes = frame(
        f"{TIME}: {task}",
        [PARTS[part] for part in parts],
        height=0.3 + len(names) * (0.08 + 0.125 * max(map(len, lines))),
        left=0.25 + 0.066 * max(len(line) for each in lines for line in each),
    )
    colours = dict(zip(PARTS, (*COLOURS[:3], "#c3c8d1", GREY), strict=True))
    places, start, entries = np.arange(len(names)), np.zeros(len(names)), {}
    for part in parts:
        widths = np.array([each[part] for each in seconds.values()]) / size
        entries[PARTS[part]] = axes.barh(places, widths, 0.68, start, color=colours[part])[0]
        start = start + widths
    for place, total in enumerate(start):
        axes.text(total + 0.015 * start.max(), place, f"{total:.1f}", va="center", size=8)
    axes.set_yticks(places, names, size=8)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.set(xlim=(0, 1.16 * start.max()), ylim=(len(names) - 0.4, -0.6))
    axes.set_xlabel(f"{unit} for a run of {max(rounds)} round{'s' * (max(rounds) > 1)}")
    add_legend(figure, entries)
    return Drawing(f"time {task}", f"{TIME}: {task}", figure)
