"""Each drawn run of `fit` agrees with a plain torch loop, or meets the refusal or warning that it should.

`ROWFEED_DRAWS=1000` makes that many draws, a quarter of them on two ranks. `ROWFEED_DRAW=7` runs one seed.
"""

import os
import pickle
import re

import pytest
import torch

from tests.torchrun import torchrun
from tests.train.drawn import fitting, reference
from tests.train.drawn.draws import drawn, refusals, warnings_of, with_advice

COUNT, ONLY = int(os.environ.get("ROWFEED_DRAWS", 64)), os.environ.get("ROWFEED_DRAW")
# The rare ones: counts whose steps cancel, a sum that starts without labels, and such an epoch's tail.
SEEDS = [int(ONLY)] if ONLY else sorted({*range(COUNT - COUNT // 4), 503, 547})
SEEDS_ON_RANKS = [int(ONLY)] if ONLY else sorted({*range(COUNT // 4), 187})
FIGURES = {"accuracy", "rmse", "mae", "val_accuracy", "val_rmse", "val_mae"}


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS)
def test_a_draw_in_one_process(seed, tmp_path):
    for attempt, draw in enumerate(with_advice(drawn(seed))):
        folder = tmp_path / str(attempt)
        check(draw, folder, [fitting.fitted(draw, folder)])


@pytest.mark.long
@pytest.mark.timeout(300 + COUNT)
def test_draws_on_two_ranks(tmp_path):
    """One test, since each process of pytest-xdist would start the job of a shared fixture anew."""
    torchrun(2, fitting.__file__, tmp_path, *SEEDS_ON_RANKS, forked=True)
    failures = []
    for seed in SEEDS_ON_RANKS:
        for attempt, draw in enumerate(with_advice(drawn(seed, 2))):
            files = [tmp_path / f"{seed}-{attempt}-{rank}.pickle" for rank in range(2)]
            try:
                check(
                    draw, tmp_path / f"{seed}-{attempt}", [pickle.loads(file.read_bytes()) for file in files]
                )
            except AssertionError as failure:
                failures.append(str(failure))
    assert not failures, "\n\n".join(failures)


def check(draw, folder, results):
    """`results` has one for each rank."""
    try:
        errors = [result.error for result in results if result.error]
        if refusals(draw):
            assert len(errors) == len(results), "it was not refused"
            # A rank whose batch has no labels may learn of it only by losing the other.
            assert any(re.search("|".join(refusals(draw)), result.refusal) for result in results), errors[0]
        else:
            assert not errors, "\n".join(errors)
            compare(draw, folder, results)
    except Exception as error:
        raise AssertionError(f"ROWFEED_DRAW={draw.seed} runs this alone: {draw}\n{error}") from error


def compare(draw, folder, results):
    expected = reference.trained(draw)
    patterns = warnings_of(draw, expected.has_idle_epoch)
    warned = [message for result in results for message in result.warned]
    for pattern in patterns:
        assert any(re.search(pattern, message) for message in warned), f"no warning has {pattern}: {warned}"

    for result in results:
        assert_close("weights", result.weights, expected.weights, 1e-7)
        assert_figures("history", result.history, expected.history)
        assert_figures("evaluate", result.evaluated, expected.evaluated)
    with fitting.data_warnings() as warned_by_predict:
        assert_close("predict", fitting.predicted(draw, folder), expected.predicted, 1e-6)

    for message in warned + warned_by_predict + [text for result in results for text in result.warned_later]:
        assert any(re.search(pattern, message) for pattern in patterns), f"a needless warning: {message}"


def assert_figures(name, given, expected):
    unknowable = (FIGURES & given.keys()) - expected.keys()
    assert not unknowable, f"{name} should not have {unknowable}"
    assert_close(name, {figure: given[figure] for figure in expected.keys() & given.keys()}, expected, 1e-5)


def assert_close(name, given, expected, tolerance):
    torch.testing.assert_close(
        given, expected, rtol=tolerance, atol=tolerance, check_dtype=False, msg=lambda text: f"{name}: {text}"
    )
