"""The report's charts, as SVG. No text of the corpus goes into them."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

COLOURS = {"train": "#2166ac", "validation": "#e08214", "test": "#1b9e77"}
_LIMIT_COLOUR = "#b2182b"


def _axes(x_label: str, y_label: str) -> Any:
    axes = Figure(figsize=(3.9, 2.7), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Any) -> bytes:
    axes.figure.legend(loc="outside upper center", ncols=3, frameon=False, columnspacing=1, handlelength=1.5)
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "recordcache"}):
        axes.figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def histogram(figures: dict[str, Any], label: str) -> bytes:
    axes = _axes(label, "share of the split")
    edges = figures["edges"]
    for split, counts in figures["counts"].items():
        filled = split == "train"
        axes.stairs(
            np.array(counts) / sum(counts),
            edges,
            label=split,
            color=COLOURS[split],
            fill=filled,
            alpha=0.6 if filled else 1,
            lw=1.5,
        )
    axes.margins(y=0.15)
    for side, limit in figures["limits"].items():
        if limit <= edges[-1]:
            axes.axvline(limit, color=_LIMIT_COLOUR, linestyle="--", linewidth=1)
        place = (min(limit, edges[-1]), 1)
        align = "left" if side == "min" else "right"
        axes.annotate(
            f" {side} {limit:g} ", place, xycoords=("data", "axes fraction"), ha=align, va="top", color=_LIMIT_COLOUR
        )
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _svg(axes)


def speaker_hours(splits: dict[str, Any]) -> bytes:
    axes = _axes("speakers, largest first", "hours")
    for split, figures in splits.items():
        if points := figures["speakers"]["hours_by_rank"]:
            axes.plot(
                *zip(*points, strict=True), label=split, color=COLOURS[split], marker="." if len(points) < 30 else ""
            )
    if max(figures["speakers"]["count"] for figures in splits.values()) > 100:
        axes.set(xscale="log", yscale="log")
    else:
        axes.set_ylim(bottom=0)
        axes.xaxis.get_major_locator().set_params(integer=True)
    return _svg(axes)
