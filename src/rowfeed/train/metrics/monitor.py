"""How fast a run goes, how long it waits for data, and whether its memory keeps growing."""

from itertools import pairwise
from statistics import median_low
from time import perf_counter

import psutil
import torch

from rowfeed.errors import warn
from rowfeed.train.loop.ranks import RankGroup

MOST_WAIT = 1 / 3
NOTICEABLE_WAIT = 0.1  # seconds in an epoch: less is the cost of starting it
NOTICEABLE_GROWTH = 8 << 20  # bytes from one quarter of the run to the next
WARM_UP = 30.0  # seconds before an unfinished epoch is judged
_SAMPLES = 24
_WIDEST_START = 100  # steps between the first samples


class Growth:
    """Memory in use, at evenly spaced steps over the whole run."""

    def __init__(self) -> None:
        self.samples: list[int] = []

    def leaked(self) -> int:
        """The bytes gained, if each quarter of the run used more than the one before, at a steady pace.

        Buffers that fill at the start, or come and go, do not pass this.
        """
        count = len(self.samples)
        if count < 8:
            return 0
        quarters = [self.samples[count * k // 4 : count * (k + 1) // 4] for k in range(4)]
        rises = [after - before for before, after in pairwise(map(median_low, quarters))]
        steady = min(rises) > NOTICEABLE_GROWTH and 3 * min(rises[1:]) > max(rises[1:])
        return self.samples[-1] - self.samples[0] if steady and min(quarters[3]) > max(quarters[1]) else 0


class Monitor:
    """Call `sample` once `steps` in this process have reached `next_sample`."""

    def __init__(self, device: torch.device, rank_group: RankGroup, epoch_steps: int | None) -> None:
        self.next_sample = self._spacing = min(_WIDEST_START, max(1, (epoch_steps or 0) // 12))
        self._device, self._rank_group = device, rank_group
        self._process = psutil.Process()
        self._can_overlap = epoch_steps is None or epoch_steps > 2  # else loading is all an epoch's start
        self._growth = {"Memory": Growth(), "Device memory": Growth()}
        self._warned: set[str] = set()
        self.begin_epoch()

    def begin_epoch(self, rows: int = 0, elapsed: float = 0.0) -> None:
        """A resumed epoch starts with the rows and seconds that it had."""
        self.rows, self._began = rows, perf_counter() - elapsed
        self._host_peak = self._device_peak = 0
        if self._device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self._device)

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._began

    def sample(self) -> None:
        for growth, used in zip(self._growth.values(), self._memory(), strict=True):
            growth.samples.append(used)
        if len(self._growth["Memory"].samples) == _SAMPLES:
            self._spacing *= 2
            for growth in self._growth.values():
                growth.samples = growth.samples[1::2]
        self.next_sample += self._spacing

    def watch(self, waited: float) -> None:
        """Note the peaks, and speak up early in a long epoch."""
        self._memory()
        if self.elapsed > WARM_UP:
            self._diagnose(waited, self.elapsed)

    def figures(self, waited: float) -> dict[str, float]:
        """The epoch's figures: the rate of all ranks together, and the wait and the peaks of the worst."""
        elapsed = self.elapsed
        self._memory()
        self._diagnose(waited, elapsed)
        if self._device.type == "cuda":
            self._device_peak = torch.cuda.max_memory_allocated(self._device)
        mine = self.rows / elapsed, waited / elapsed, self._host_peak, self._device_peak
        rates, waits, hosts, devices = zip(*self._rank_group.share(mine), strict=True)
        return {
            "rows_per_second": sum(rates),
            "data_wait": max(waits),
            "host_memory": max(hosts),
            "device_memory": max(devices),
        }

    def _memory(self) -> tuple[int, int]:
        host, device = self._process.memory_info().rss, 0
        if self._device.type == "cuda":
            device = torch.cuda.memory_allocated(self._device)
        elif self._device.type == "mps":
            device = torch.mps.current_allocated_memory()
        self._host_peak, self._device_peak = max(self._host_peak, host), max(self._device_peak, device)
        return host, device

    def _diagnose(self, waited: float, elapsed: float) -> None:
        if self._can_overlap and waited > max(NOTICEABLE_WAIT, MOST_WAIT * elapsed):
            self._warn_once(
                "Training",
                f"spent {waited / elapsed:.0%} of its time waiting for data. rf.profile(loader) names the "
                "slow stage and the setting that helps, such as num_workers= for a Python transform.",
            )
        for kind, growth in self._growth.items():
            if gained := growth.leaked():
                self._warn_once(
                    kind,
                    f"keeps growing: by {gained / 1e6:,.0f} MB so far. The usual leak is a list or a sum of "
                    "each step's tensors, in a model, callback or transform. Keep tensor.item() instead.",
                )

    def _warn_once(self, subject: str, message: str) -> None:
        if self._rank_group.leads and subject not in self._warned:
            self._warned.add(subject)
            warn(f"{subject} {message}")
