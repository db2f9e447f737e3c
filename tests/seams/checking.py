"""A draw's epochs, held against the reference."""

import random
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain
from math import isclose
from typing import NamedTuple

from torch import distributed

import rowfeed as rf
from tests.seams import building, files, reference, running
from tests.seams.draws import BLOCK
from tests.seams.observing import rows_in
from tests.seams.refusals import REFUSALS
from tests.seams.running import ENDLESS_STEPS, Refused, a_call, on_ranks


class Expected(NamedTuple):
    parts: list  # each one's rows, in their order
    fitted: list  # the rows that statistics come from


def check(draw, folder):
    """Returns the draw that was served in the end, and the refusals on the way to it."""
    met = []
    while True:
        try:
            _check(draw, folder / f"{draw.seed}-{len(met)}")
            return draw, met
        except Refused as error:
            allowed = (one for one in REFUSALS if one.applies(draw) and re.search(one.message, str(error)))
            if (refusal := next(allowed, None)) is None or refusal.followed(draw) == draw:
                raise AssertionError(f"ROWFEED_DRAW={draw.seed} is refused: {error}\n{draw}") from error
            draw, met = refusal.followed(draw), [*met, refusal]
        except Exception as error:
            raise AssertionError(f"ROWFEED_DRAW={draw.seed} fails: {error!r}\n{draw}") from error


def _check(draw, folder):
    on_ranks(draw, lambda rank: rank or files.write(draw, folder))
    with a_call():
        data = building.built(draw, folder)
    run = running.in_a_stock_loader if draw.through == "stock" else running.unbroken
    runs, wanted = on_ranks(draw, partial(run, draw, data)), expected(draw, folder)
    counts = [len(run.steps) for run in runs]
    if runs[0].length is not None:
        assert counts == [run.length for run in runs], "len(loader) is wrong"
    is_training = draw.through in ("loader", "sampler")
    if draw.mix == "repeated":
        assert counts == [ENDLESS_STEPS] * draw.ranks, "an endless mix ended"
    elif is_training and (runs[0].length is not None or distributed.is_initialized()):
        assert len({*counts}) == 1, "the ranks take unequal steps"
    check_epoch(draw, runs, wanted)
    if is_training and all(counts):
        check_resume(draw, folder, data, runs, wanted)


def expected(draw, folder):
    first, *others = (reference.kept(draw, part) for part in draw.parts)
    if building.is_split(draw):
        halves = split_rows(draw, folder, first)
        return Expected([halves[draw.held_out], *others], halves[0])
    chosen = [first[at] for at in reference.indices(draw, len(first))] if draw.view else first
    return Expected([chosen, *others], first)


def split_rows(draw, folder, rows):
    """Which rows a seed chooses is rowfeed's own affair. A plain read tells, and must keep to the rules."""
    if draw.view == "by value":
        return [[row for row in rows if (row["label"] >= reference.CUT) == side] for side in (False, True)]
    plain, by_label = replace(draw, pack=None, code=None), {row["label"]: row for row in rows}
    data = building.opened(plain, draw.parts[0], folder)
    first, second = (
        keys_in(rows_in(plain, batch, half.schema) for batch in rf.Loader(half, 1000, world_size=1))
        for half in building.divided(draw, data)
    )
    assert sorted(first + second) == [*by_label], "the parts of a split do not share the rows out"
    assert (first, second) == (sorted(first), sorted(second)), "a part has lost the file's order"
    assert draw.view != "in order" or first + second == [*by_label]
    if isinstance(data, rf.Dataset):
        assert abs(len(first) - len(rows) * (2 / 3 if draw.view == "folds" else 0.6)) <= 1
    return [[by_label[label] for label in half] for half in (first, second)]


def steps_in(runs):
    return [step for run in runs for step in run.steps]


def keys_in(steps):
    return [key for step in steps for row in step for key, _ in row]


def check_values(draw, runs, wanted):
    """Returns the keys of all rows, or of all tokens, in their order."""
    rows = [*chain(*wanted.parts)]
    right = reference.following(draw, rows) if draw.pack else reference.values(draw, rows, wanted.fitted)
    for key, values in (item for step in steps_in(runs) for row in step for item in row):
        assert key in right, f"{key} is not among the rows"
        is_same = values is None or (len(values) == len(right[key]) and all(map(agrees, values, right[key])))
        assert is_same, f"{key} has {values}, not {right[key]}"
    return [*right]


def agrees(one, other):
    if isinstance(one, int | float) and isinstance(other, int | float):
        return isclose(one, other, rel_tol=1e-5, abs_tol=1e-5)
    return one == other


def check_epoch(draw, runs, wanted):
    if draw.through == "evaluation":
        draw = replace(draw, shuffle=False, bucket=False, drop_last=False, size="batch_size")
    all_keys, keys = check_values(draw, runs, wanted), keys_in(steps_in(runs))
    if draw.shuffle == "weights":
        assert draw.pack or {*keys} <= {*all_keys[::2]}, "a row of no weight was drawn"
        assert draw.pack or draw.drop_last or len(keys) == len(all_keys)
    elif draw.mix != "repeated":
        twice = [key for key, count in Counter(keys).items() if count > 1]
        assert not twice, f"{twice} came twice"
        check_all_came(draw, runs, {*all_keys} - {*keys})
    if draw.mix:
        check_proportions(draw, runs, keys)
    elif draw.shuffle:
        is_ours = draw.through != "stock" or draw.parts[0].streaming
        assert draw.pack or not is_ours or len(keys) < 20 or keys != all_keys[: len(keys)], "no shuffle"
    elif readers_of(draw) == 1 and not (
        draw.bucket or draw.size == "global_batch_size" or draw.pack == "whole"
    ):
        assert keys == all_keys[: len(keys)], "the rows are out of order"
        if draw.pack == "end to end":
            blocks = [keys_in([[row]]) for step in steps_in(runs) for row in step]
            assert blocks == reference.blocks_end_to_end(draw, wanted.parts[0])[: len(blocks)]


def readers_of(draw):
    return draw.ranks * max(1, draw.workers * (draw.through == "stock"))


def rows_left_out(draw, runs):
    """The most that the options or a warning account for."""
    option, size = building.size_of(draw)
    rows = size * (1 if option == "global_batch_size" else draw.ranks) - 1 if draw.drop_last else 0
    rows += sum(map(int, re.findall(r"(\d+) rows? of this epoch w", " ".join(runs[0].warned))))
    return rows + readers_of(draw) * (draw.pack == "option")


def check_all_came(draw, runs, missing):
    """Of a mix, one part runs out, or has too few rows left for one more round of the proportions."""
    if draw.mix and readers_of(draw) > 1 and runs[0].length is None:
        return  # each reader stops when a part runs out in its own share
    labels = [reference.label_of(key) if draw.pack else key for key in missing]
    lost = min(sum(0 <= label - part.first_id < part.rows for label in labels) for part in draw.parts)
    spare = rows_left_out(draw, runs) + 3 * bool(draw.mix)
    assert lost <= spare * (BLOCK if draw.pack else 1), f"{sorted(missing)} never came"


def check_proportions(draw, runs, keys):
    """Lanes and buckets keep them only over a whole epoch."""
    is_whole = not (draw.mix == "repeated" or rows_left_out(draw, runs))
    if draw.pack or (not is_whole and (draw.bucket or draw.size == "global_batch_size")):
        return
    first = sum(key < draw.parts[1].first_id for key in keys)
    share = {"weighted": 3 / 4, "repeated": 1 / 3}.get(draw.mix, 1 / 2)
    assert abs(first - share * len(keys)) <= 1 + readers_of(draw), f"{first} of {len(keys)} are of part 0"


def check_resume(draw, folder, data, runs, wanted):
    done = random.Random(draw.seed).randint(1, min(len(run.steps) for run in runs) - (draw.mix == "repeated"))
    changes = {
        "other ranks": {"ranks": draw.ranks % 3 + 1},
        "other size": {"batch": draw.batch + 2 if draw.batch < 4 else 3},
        "other cache": {"cache": None if draw.cache else "after the view"},
        "other columns": {"categories": not draw.categories},
    }
    later = replace(draw, **changes.get(draw.resume, {}))
    with a_call():
        data = running.reopened(later, folder, data)
    savers = runs if later.ranks == draw.ranks else [max(runs, key=lambda run: len(run.steps))] * later.ranks
    states = [run.states[done - 1] for run in savers]
    rest = on_ranks(later, lambda rank: running.resumed(later, data, rank, states[rank], done))
    check_values(later, rest, wanted)
    ours, theirs = [run.steps for run in rest], [run.steps[done:] for run in runs]
    if later == draw:
        assert ours == theirs, f"the batches differ after step {done}"
    elif draw.size == "global_batch_size" and draw.resume != "other size":
        ours, theirs = ([keys_in(step) for step in zip(*one, strict=True)] for one in (ours, theirs))
        assert ours == theirs, f"the global steps differ after step {done}"
    elif draw.mix != "repeated":
        ours, theirs = (Counter(keys_in(chain(*one))) for one in (ours, theirs))
        warned = " ".join(rest[0].warned + runs[0].warned)
        if not (draw.drop_last or re.search("cannot go round|stopped together", warned)):
            assert ours == theirs, f"after step {done} came {ours - theirs}, and not {theirs - ours}"
        elif draw.shuffle != "weights":
            before = keys_in(step for run in runs for step in run.steps[:done])
            assert max((ours + Counter(before)).values(), default=1) == 1, (
                f"rows came again after step {done}"
            )
