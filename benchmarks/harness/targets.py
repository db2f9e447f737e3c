"""Trials, and the targets that their figures are held to."""

import gc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name


def warm(*paths):
    """A system may drop idle pages, and then whichever trial came first would pay for the disk."""
    buffer = bytearray(1 << 20)
    for path in paths:
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open("rb", buffering=0) as content:
                while content.readinto(buffer):
                    pass


@dataclass(frozen=True)
class Trial:
    """A function, called with the path of `file` and `options`, in a process of its own.

    It is named as `module.function` within `trials/`, or as `peers.module.function`.
    """

    function: str
    file: str | None = None
    options: dict = field(default_factory=dict)

    @property
    def is_peer(self):
        return self.function.startswith("peers.")

    def imported(self):
        return resolve_name(f"benchmarks.{'' if self.is_peer else 'trials.'}{self.function}")

    def run(self, *paths):
        function = self.imported()
        # Otherwise the first full collection, in whichever trial it falls, walks all of torch's objects.
        gc.freeze()
        if not self.options.get("cold"):
            warm(*paths)
        with warnings.catch_warnings(action="ignore"):
            return function(*paths, **self.options)


@dataclass(frozen=True)
class Target:
    """`value` takes the medians, by trial and figure. With no bound, it is only reported."""

    title: str
    value: Callable[[dict], float]
    least: float | None = None
    most: float | None = None


@dataclass(frozen=True)
class Workload:
    title: str
    trials: dict[str, Trial]
    targets: list[Target]
    once: bool = False  # for figures that hardly vary, or take too long to repeat
    fresh: bool = False  # start a new interpreter, where memory is measured


def trial(function, file=None, **options):
    return Trial(function, file, options)


def times(ours, peers, least=None, figure="rows/s"):
    against = peers[0] if len(peers) == 1 else f"the fastest of {', '.join(peers)}"
    return Target(f"{ours} / {against}", lambda m: m[ours][figure] / max(m[p][figure] for p in peers), least)


def at_most(name, figure, most):
    return Target(f"{name}: {figure}", lambda m: m[name][figure], most=most)


def growth(figure, small, large, most):
    return Target(f"{figure}, {large} / {small}", lambda m: m[large][figure] / m[small][figure], most=most)


def projected(title, figure, size, goal, small, large):
    """A figure at `goal`, along the line through two measured sizes."""

    def value(m):
        slope = (m[large][figure] - m[small][figure]) / (m[large][size] - m[small][size])
        return m[large][figure] + max(0, slope) * (goal - m[large][size])

    return Target(f"projected for {title}: {figure}", value)
