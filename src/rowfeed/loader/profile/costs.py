"""From the timings of a run to what each stage costs a row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rowfeed.stages import Timing

_KINDS = {
    "read": "reading",
    "decode": "decoding",
    "shuffle": "batching",
    "collate": "batching",
    "transform": "transforms",
    "transfer": "transfer",
    "step": "step",
}
KINDS = ("reading", "decoding", "transforms", "batching", "transfer", "step")


class Costs(NamedTuple):
    """Seconds a row by kind of work: on the thread of the training loop, and beside it."""

    inline: dict[str, float]
    background: dict[str, float]


def costs(timings: Sequence[Timing], loop_thread: str, rows: int) -> Costs:
    """The costs of a run that delivered `rows`.

    Threads work ahead and side by side, so their stages count by their own rows and by elapsed time.
    """
    spent = Costs(defaultdict(float), defaultdict(float))
    outermost: dict[tuple[bool, str], list[Timing]] = defaultdict(list)
    parts: dict[tuple[bool, str], list[tuple[str, float]]] = defaultdict(list)
    for root, timing, wall, cpu in _exclusive(timings):
        key = (root.thread == loop_thread, root.stage)
        if timing is root:
            outermost[key].append(root)
        if timing.stage == "dataset":
            # A user's `__getitem__` cannot be seen into, but waiting and computing can be told apart.
            parts[key] += [("reading", max(0.0, wall - cpu)), ("decoding", min(cpu, wall))]
        elif timing.stage in _KINDS:
            parts[key].append((_KINDS[timing.stage], wall))
    decoded = sum(root.rows for root in outermost.get((False, "decode"), ()))
    for (inline, name), roots in outermost.items():
        busy = sum(root.stop - root.start for root in roots)
        counted = sum(root.rows for root in roots) or (rows if inline else max(rows, decoded))
        scale = _elapsed(roots) / busy / counted if busy else 0.0
        for kind, seconds in parts[inline, name]:
            (spent.inline if inline else spent.background)[kind] += seconds * scale
    return spent


def _exclusive(timings: Sequence[Timing]) -> Iterator[tuple[Timing, Timing, float, float]]:
    """Each timing's outermost stage, itself, and its wall and CPU seconds less those of stages within it."""
    enclosing: list[Timing] = []
    within: dict[int, list[Timing]] = defaultdict(list)
    roots = []
    ordered = sorted(timings, key=lambda timing: (timing.thread, timing.start, -timing.stop))
    for timing in ordered:
        while enclosing and (enclosing[-1].thread != timing.thread or enclosing[-1].stop <= timing.start):
            enclosing.pop()
        if enclosing:
            within[id(enclosing[-1])].append(timing)
        enclosing.append(timing)
        roots.append(enclosing[0])
    for root, timing in zip(roots, ordered, strict=True):
        inner = within.get(id(timing), ())
        wall = timing.stop - timing.start - sum(part.stop - part.start for part in inner)
        yield root, timing, wall, timing.cpu_seconds - sum(part.cpu_seconds for part in inner)


def _elapsed(timings: Sequence[Timing]) -> float:
    """The time in which at least one of them was running."""
    elapsed, reached = 0.0, float("-inf")
    for start, stop in sorted((timing.start, timing.stop) for timing in timings):
        elapsed += max(0.0, stop - max(start, reached))
        reached = max(reached, stop)
    return elapsed
