"""The two pictures of docs/performance.md."""

import numpy as np

from benchmarks.harness.report import medians

OURS, THEIRS, WARNING = "#1f6fb2", "#a6adb5", "#d1603d"


def draw(runs, folder):
    """Draws what these runs allow, and returns the files."""
    drawn = []
    if rates := medians(runs.get("libraries", {})) | medians(runs.get("dense", {})):
        drawn.append(_saved(_throughput(rates), folder / "throughput.png"))
    if runs.get("sorted"):
        drawn.append(_saved(_accuracy(runs["sorted"]), folder / "sorted-accuracy.png"))
    return drawn


def _axes(title, height):
    # Imported late: a child process inherits its parent's peak memory, so the parent stays small.
    from matplotlib.figure import Figure

    axes = Figure((8, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(title, loc="left")
    return axes


def _throughput(rates):
    names = sorted(rates, key=lambda name: rates[name]["rows/s"])
    values = np.array([rates[name]["rows/s"] for name in names])
    axes = _axes("A shuffled epoch over a CSV of 28 floats, in batches of 1,024", 1.2 + 0.28 * len(names))
    bars = axes.barh(names, values / 1e6, color=[OURS if "rowfeed" in name else THEIRS for name in names])
    axes.bar_label(bars, [f"{float(f'{value:.3g}'):,.0f}" for value in values], padding=4)
    axes.set_xlabel("million rows a second")
    axes.margins(x=0.16, y=0.02)
    return axes


def _accuracy(runs):
    axes = _axes("Training on a file that is sorted into ten classes", 4)
    styles = [{"color": OURS, "linewidth": 3}, {"color": "black", "linestyle": "--"}, {"color": WARNING}]
    for name, style in zip((name for name in runs if "huge" not in name), styles, strict=False):
        curve = runs[name][0]["curve"]
        axes.plot(np.linspace(0, 100, len(curve)), curve, label=f"{name}: {curve[-1]:.1f}%", **style)
    axes.set(xlabel="share of the first epoch (%)", ylabel="test accuracy (%)", xlim=(0, 100), ylim=(0, 100))
    axes.legend(frameon=False, loc="upper center", ncols=3)
    return axes


def _saved(axes, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    axes.figure.savefig(path, dpi=110)
    return path
