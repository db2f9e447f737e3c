"""One torchmetrics object, as it is fed through an epoch."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from rowfeed.data.ranks import in_process_group
from rowfeed.errors import quoted, warn
from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.metrics.inputs import MetricInputs, Receiver, takes_sequences
from rowfeed.train.metrics.objects import innermost, is_a, is_binary, package_of, parts_of, receivers
from rowfeed.train.metrics.states import attributes_of, changed, declared, state_of, undeclared_problem


class RunningMetric:
    """`metric` is an empty copy of the one given. What it cannot measure is refused at the first batch."""

    def __init__(self, name: str, given: Any) -> None:
        self.name, self.metric = name, deepcopy(given)
        self._parts = list(parts_of(self.metric).values())
        for part in self._parts:
            part.reset()
            # This says no: the ranks are joined here, even those with no rows.
            part.distributed_available_fn = bool
        for part in innermost(self.metric):
            meets_ignored = takes_sequences(part) or type(part).__name__.startswith("Multilabel")
            if meets_ignored and getattr(part, "ignore_index", IGNORED) is None:
                part.ignore_index = IGNORED
        self._settings = attributes_of(self.metric)
        self._receivers = [Receiver(part) for part in receivers(self.metric)]
        self._draws = any(is_a(part, "BootStrapper") for part in self._parts)
        self._is_checked = False
        self._devices: dict[int, torch.device] = {}

    @property
    def keeps_rows(self) -> bool:
        return any(isinstance(value, list) for part in self._parts for value in declared(part).values())

    def state(self) -> dict[str, Any]:
        return state_of(self.metric, self._settings)

    def update(self, inputs: MetricInputs, seen: int) -> None:
        """`seen` counts this rank's earlier rows."""
        with _own_random_numbers(seen, self._draws):
            if self._is_checked or not inputs.rows:
                self._feed(inputs)
                return
            self._check_form(inputs)
            self._feed(inputs)
            self._is_checked = True
            if len(self._parts) > 1 or not all(
                package_of(self.metric, name) for name in ("update", "compute")
            ):
                self._rehearse(inputs)

    def _feed(self, inputs: MetricInputs) -> None:
        for receiver in self._receivers:
            output, y = inputs.for_metric(receiver)
            if not y.numel():
                continue
            if self._devices.get(id(receiver)) != output.device:
                self._devices[id(receiver)] = output.device
                for part in parts_of(receiver.outer).values():
                    part.to(output.device)
            try:
                receiver.outer.update(output, y.to(output.device))
            except Exception as error:
                error.add_note(
                    f"The metric {quoted(self.name)} was given outputs of shape {list(output.shape)} and "
                    f"labels of shape {list(y.shape)}, for {inputs.task}. Pass a metric that takes those."
                )
                raise

    def _check_form(self, inputs: MetricInputs) -> None:
        for receiver, part in ((each, part) for each in self._receivers for part in innermost(each.outer)):
            kind = type(part).__name__
            needs_two_classes = is_binary(part) and not receiver.transforms_outputs
            if inputs.task == "classification" and inputs.width > 2 and needs_two_classes:
                raise ValueError(
                    f"The metric {quoted(self.name)} is for two classes, and the model gives {inputs.width}. "
                    f"In place of {kind}, pass one of torchmetrics' Multiclass metrics."
                )
            is_known = package_of(part) or takes_sequences(part) or hasattr(part, "takes_sequences")
            if inputs.has_positions and not (is_known or is_a(part, "Perplexity")):
                warn(
                    f"To the metric {quoted(self.name)}, each token or pixel that counts is a row. If "
                    f"that is right, set takes_sequences = False in {kind}. With True, it gets "
                    f"[B, classes, ...] and [B, ...], where a label that does not count is {IGNORED}."
                )

    def _rehearse(self, inputs: MetricInputs) -> None:
        """Do on a copy what the epoch's end will do."""
        copy = deepcopy(self)
        copy._devices = {}
        with warnings.catch_warnings(action="ignore"):
            copy._feed(inputs)
            if in_process_group() and distributed.get_world_size() > 1:
                for full in changed(attributes_of(copy.metric), attributes_of(self.metric)):
                    path, dot, key = full.rpartition(".")
                    if not package_of(parts_of(self.metric)[path + dot]):
                        raise TypeError(undeclared_problem(self.name, key))
            try:
                for receiver in copy._receivers:
                    receiver.outer.compute()
            except Exception:
                return  # it may only need more rows
            try:
                result = copy.metric.compute()
            except Exception as error:
                error.add_note(f"The metric {quoted(self.name)} cannot be made of what its parts give.")
                raise
        flattened(self.name, result)


def flattened(name: str, result: Any) -> dict[str, float]:
    """A figure for each number, named by its keys and places."""
    if isinstance(result, Tensor | np.ndarray | np.generic):
        numbers = result.flatten().tolist()
        result = numbers[0] if len(numbers) == 1 else numbers
    if isinstance(result, Real):
        return {name: float(result)}
    if isinstance(result, str) or not isinstance(result, Mapping | Sequence):
        raise TypeError(
            f"The metric {quoted(name)} gives a {type(result).__name__}. Have its compute return numbers or "
            "tensors, by themselves or in a dict or tuple."
        )
    parts = result.items() if isinstance(result, Mapping) else enumerate(result)
    return {full: value for key, part in parts for full, value in flattened(f"{name}_{key}", part).items()}


@contextmanager
def _own_random_numbers(seen: int, is_needed: bool) -> Iterator[None]:
    """A metric that draws must not change the model's dropout, and must draw alike after a resume."""
    if not is_needed:
        yield
        return
    rank = distributed.get_rank() if in_process_group() else 0
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.SeedSequence([seen, rank]).generate_state(1)[0]))
        yield
