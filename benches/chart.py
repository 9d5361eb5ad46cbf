"""Draws the chart that the README shows."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benches.harness import Outcomes, Result, Speedup, duration, times

BLUE, GREY, RED = "#2a6fb0", "#c9ced4", "#d1492e"


def draw(results: Sequence[Result], path: Path) -> None:
    outcomes = [result for result in results if isinstance(result, Outcomes)]
    speedups = [result for result in results if isinstance(result, Speedup) and result.charted]
    heights = [len(outcomes), 1.4 * len(speedups)]
    figure = Figure(figsize=(9, 0.33 * sum(heights) + 2), dpi=150, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.16, w_pad=0.16)
    upper, lower = figure.subplots(2, height_ratios=heights)
    _outcomes(upper, outcomes)
    _speedups(lower, speedups)
    for axes in (upper, lower):
        axes.invert_yaxis()
        axes.margins(y=0.02)
        axes.spines[:].set_visible(False)
        axes.tick_params(which="both", length=0)
    figure.savefig(path, metadata={"Software": None})


def _outcomes(axes: Axes, bars: Sequence[Outcomes]) -> None:
    left = [0] * len(bars)
    for outcome, fill, ink in (("right", BLUE, "w"), ("refused", GREY, "k"), ("wrong", RED, "w")):
        counts = [getattr(bar, outcome) for bar in bars]
        drawn = axes.barh(
            [bar.reader for bar in bars], counts, 0.72, left, color=fill, label=outcome
        )
        axes.bar_label(drawn, [count or "" for count in counts], label_type="center", color=ink)
        left = [start + count for start, count in zip(left, counts, strict=True)]
    axes.set(xticks=[], xlim=(0, left[0]))
    axes.set_title(f"Reading {left[0]} hard argument texts", loc="left", weight="bold")
    axes.set_xlabel("Model-labelled cases, used in toolmend's development", loc="left", size=9)
    axes.legend(
        ncols=3,
        frameon=False,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        columnspacing=1,
        handlelength=1,
    )


def _speedups(axes: Axes, bars: Sequence[Speedup]) -> None:
    ratios = [bar.theirs / bar.ours for bar in bars]
    axes.barh(
        [f"{bar.work}\nbeside {bar.peer}" for bar in bars],
        [ratio - 1 for ratio in ratios],
        0.6,
        left=1,
        color=[BLUE if ratio >= 1 else RED for ratio in ratios],
    )
    for row, (bar, ratio) in enumerate(zip(bars, ratios, strict=True)):
        verdict = f"{times(ratio)} faster" if ratio >= 1 else f"{times(1 / ratio)} slower"
        label = f"{verdict}\n{duration(bar.ours)} against {duration(bar.theirs)}"
        axes.annotate(
            label, (max(ratio, 1), row), (5, 0), textcoords="offset points", va="center", size=9
        )
    axes.axvline(1, color="k", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(*ratios, 1) / 1.2, max(*ratios, 10) ** 1.35))
    ticks = [10**power for power in range(1 + int(math.log10(max(*ratios, 10))))]
    axes.set_xticks(ticks, map(times, ticks))
    axes.minorticks_off()
    axes.tick_params(labelsize=9)
    axes.set_title("Speed beside a peer, on a logarithmic scale", loc="left", weight="bold", pad=10)
