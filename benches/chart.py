"""Draws the chart that the README shows."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benches.harness import Result, Share, Speedup, duration, times

BLUE, GREY, RED = "#2a6fb0", "#c9ced4", "#d1492e"


def draw(results: Sequence[Result], path: Path) -> None:
    shares = [result for result in results if isinstance(result, Share)]
    speedups = [result for result in results if isinstance(result, Speedup) and result.charted]
    heights = [len(shares) or 1, 1.4 * len(speedups)]
    figure = Figure(figsize=(9, 0.33 * sum(heights) + 2), dpi=150, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.16, w_pad=0.16)
    upper, lower = figure.subplots(2, height_ratios=heights)
    _shares(upper, shares)
    _speedups(lower, speedups)
    for axes in (upper, lower):
        axes.invert_yaxis()
        axes.margins(y=0.02)
        axes.spines[:].set_visible(False)
        axes.tick_params(which="both", length=0)
    figure.savefig(path, metadata={"Software": None})


def _shares(axes: Axes, bars: Sequence[Share]) -> None:
    colours = [BLUE if bar.reader.startswith("toolmend") else GREY for bar in bars]
    drawn = axes.barh(
        [bar.reader for bar in bars], [bar.percent for bar in bars], 0.72, color=colours
    )
    axes.bar_label(drawn, fmt="%.1f%%", padding=5, size=9)
    axes.set(xticks=[], xlim=(0, 100))
    axes.tick_params(labelsize=9)
    title = f"Right calls in {bars[0].replies:,} real replies" if bars else "Real replies: skipped"
    axes.set_title(title, loc="left", weight="bold")


def _speedups(axes: Axes, bars: Sequence[Speedup]) -> None:
    ratios = [bar.theirs / bar.ours for bar in bars]
    axes.barh(
        [f"{bar.work}\nbeside {bar.peer}".replace("`", "") for bar in bars],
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
