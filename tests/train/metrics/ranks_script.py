"""Run on two ranks: each evaluates its own batches, and both get the figures of all."""

import pytest
from torch import distributed, nn

import rowfeed as rf
from tests.train.metrics.by_hand import Undeclared, by_hand, case
from tests.training import batched

if __name__ == "__main__":
    expectations = []
    for name in ("amounts", "binary", "classes"):
        _, output, y, metrics, prepare = case(name)
        batches = batched(output, y, size=8)
        expectations.append((metrics, batches, by_hand(metrics, batches, prepare)))
    distributed.init_process_group("gloo")
    for metrics, batches, expected in expectations:
        for first in (2, len(batches)):  # the second leaves a rank with no rows
            own = batches[first:] if distributed.get_rank() else batches[:first]
            found = rf.evaluate(nn.Identity(), own, metrics=metrics)
            assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)
    with pytest.raises(TypeError, match=r"undeclared.*add_state\('total'"):
        rf.evaluate(nn.Identity(), batches, metrics=[Undeclared()])
    print("agreed")
    distributed.destroy_process_group()
