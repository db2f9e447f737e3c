"""Give a user's code random numbers of its own, and leave the program's alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch

_States: TypeAlias = tuple[Any, Any, torch.Tensor]


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch (on the CPU) back as they were."""
    states = _current()
    try:
        yield
    finally:
        _restore(states)


def seed_generators(seed: int) -> None:
    """Seed those three generators from 64 bits."""
    random.seed(seed)
    # NumPy and torch run the same algorithm on 32 bits, and would draw the same numbers from one seed.
    np.random.seed(seed >> 32)
    # Unlike `torch.manual_seed`, this leaves the accelerators alone, and is far cheaper for it.
    torch.default_generator.manual_seed(seed & 0xFFFFFFFF)


class OwnRandomState:
    """Inside each `with`, the global generators go on from where the last one left them, first from `seed`.

    Outside, they are as if nothing had been drawn.
    """

    def __init__(self, seed: int) -> None:
        with random_state_kept():
            seed_generators(seed)
            self._set_aside = _current()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *error: object) -> None:
        self._swap()

    def _swap(self) -> None:
        states, self._set_aside = self._set_aside, _current()
        _restore(states)


def _current() -> _States:
    numpy: Any = np.random.get_state(legacy=False)
    if numpy["bit_generator"] == "MT19937":
        # NumPy reads the key back number by number, which is several times faster from a list.
        numpy["state"]["key"] = numpy["state"]["key"].tolist()
    return random.getstate(), numpy, torch.get_rng_state()


def _restore(states: _States) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])
