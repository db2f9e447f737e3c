"""`max_tokens=` on data sets, mixes and streams. Each row's label is its number."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

import rowfeed as rf
from tests.sources import numbered, rows_of

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(process group|shuffle window|within a buffer):rowfeed.DataWarning"
)
PINNED = Path(__file__).with_name("max_tokens_states.json")
COUNT, LIMIT = 1500, 256
LENGTHS = np.clip(np.random.RandomState(0).lognormal(2.6, 0.8, COUNT), 1, 120).astype(int)
OPTIONS = {"text": "text", "label": "y", "task": "regression"}


def words():
    tokenizer = Tokenizer(models.WordLevel({"[PAD]": 0, "?": 1, "a": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def written(path, lengths, first=0):
    rows = ({"text": "a " * length, "y": row} for row, length in enumerate(lengths, first))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    written(folder / "all.jsonl", LENGTHS)
    written(folder / "first.jsonl", LENGTHS[:1000])
    written(folder / "second.jsonl", LENGTHS[1000:], 1000)
    table = pa.table({"text": ["a " * length for length in LENGTHS], "y": range(COUNT)})
    pq.write_table(table, folder / "all.parquet", row_group_size=20)
    return folder


def texts(folder, name="all", **options):
    return rf.read_jsonl(folder / f"{name}.jsonl", **OPTIONS | {"tokenizer": "word"} | options)


def halves(folder, **options):
    return [texts(folder, name, **options) for name in ("first", "second")]


def nested(folder):
    first, second = halves(folder)
    inner = rf.mix([first.subset(range(500)), second])
    return rf.mix([inner, first.subset(range(500, 1000))], [2, 1])


COUNTED = {
    "texts": texts,
    "listed": lambda folder: texts(folder).subset(np.arange(COUNT)[::-1]),
    "cached": lambda folder: texts(folder, tokenizer=words()).cache(),
    "parquet": lambda folder: rf.read_parquet(folder / "all.parquet", **OPTIONS),
    "mix": lambda folder: rf.mix(halves(folder), [2, 1]),
    "nested mix": nested,
    "stages": lambda folder: rf.mix(halves(folder), {0: [1, 0], 500: [1, 1]}),
}
STREAMS = {
    "stream": lambda folder: texts(folder, streaming=True),
    "function": lambda folder: texts(
        folder, streaming=True, tokenizer=lambda rows: [[2] * len(row.split()) for row in rows]
    ),
    "mix of streams": lambda folder: rf.mix(halves(folder, streaming=True), [2, 1]),
}
KINDS = COUNTED | STREAMS


def numbers(batches, limit=LIMIT):
    """Each batch's rows, once it is seen to keep the limit and to hold those rows' own tokens."""
    found = []
    for x, y in batches:
        rows = y.long().ravel().tolist()
        assert 0 < x["input_ids"].numel() <= limit
        assert x["attention_mask"].sum(1).tolist() == LENGTHS[rows].tolist()
        found.append(rows)
    return found


def every_row(*runs):
    return sorted(row for batches in runs for batch in batches for row in batch) == list(range(COUNT))


def on_ranks(data, world_size, state=None, **options):
    options = {"max_tokens": LIMIT, "shuffle": True, "window": 40_000} | options
    loaders = [rf.Loader(data, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


@pytest.mark.long
@pytest.mark.parametrize("bucket", [False, True])
@pytest.mark.parametrize("kind", COUNTED)
def test_ranks_share_every_row_in_the_same_steps_in_every_epoch(folder, kind, bucket):
    loaders = on_ranks(COUNTED[kind](folder), 3, bucket=bucket)
    (steps,) = set(map(len, loaders))
    epochs = [[numbers(loader) for loader in loaders] for _ in range(3)]
    assert all(every_row(*epoch) for epoch in epochs)
    assert {len(batches) for epoch in epochs for batches in epoch} == {steps}
    assert epochs[0] != epochs[1] != epochs[2]


@pytest.mark.long
@pytest.mark.parametrize("bucket", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_goes_on_with_the_same_batches(folder, kind, bucket):
    data = KINDS[kind](folder)
    (loader,) = on_ranks(data, 1, bucket=bucket)
    whole, states = zip(*((numbers([batch])[0], loader.state_dict()) for batch in loader), strict=True)
    assert every_row(whole)
    assert max(len(json.dumps(state)) for state in states) < 700
    for done in (1, len(whole) // 2, len(whole) - 1):
        (resumed,) = on_ranks(data, 1, states[done - 1], bucket=bucket, threads=1)
        assert numbers(resumed) == list(whole[done:])
    assert numbers(resumed) == numbers(loader)


@pytest.mark.long
@pytest.mark.parametrize("bucket", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_replays_nothing_on_other_ranks_or_with_another_limit(folder, kind, bucket):
    data, taken, state = KINDS[kind](folder), [], None
    for world_size, limit, steps in [(2, 256, 9), (3, 256, 4), (3, 500, 2), (3, 500, 1), (4, 130, None)]:
        loaders = on_ranks(data, world_size if kind in COUNTED else 1, state, max_tokens=limit, bucket=bucket)
        runs = [numbers(itertools.islice(loader, steps), limit) for loader in loaders]
        assert len(set(map(len, runs))) == 1
        taken, state = taken + runs, loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    assert every_row(*taken)


@pytest.mark.parametrize("kind", ["texts", "mix", "stream"])
def test_states_and_their_orders_are_pinned(folder, kind):
    for bucket, facts in zip([False, True], json.loads(PINNED.read_text())[kind], strict=True):
        (loader,) = on_ranks(KINDS[kind](folder), 1, facts["state"], bucket=bucket)
        rest = numbers(loader)
        assert [len(rest), rest[0], rest[-1]] == facts["rest"]


def test_a_stream_resumes_at_the_edge_of_every_chunk_and_pool(folder):
    data = texts(folder, streaming=True)
    for bucket in (False, True):
        (loader,) = on_ranks(data, 1, max_tokens=120, bucket=bucket)
        whole, states = zip(*((numbers([batch]), loader.state_dict()) for batch in loader), strict=True)
        starts = [json.dumps(state["position"] and state["position"][0][0]) for state in states]
        edges = [step for step in range(1, len(states) - 1) if starts[step] != starts[step - 1]]
        assert edges
        for step in [*edges, *(edge - 1 for edge in edges)]:
            (resumed,) = on_ranks(data, 1, states[step], max_tokens=120, bucket=bucket)
            assert numbers(itertools.islice(resumed, 1)) == whole[step + 1]


@pytest.mark.parametrize("kind", ["texts", "stream"])
def test_unshuffled_batches_are_full_and_in_file_order(folder, kind):
    batches = numbers(rf.Loader(KINDS[kind](folder), 9, max_tokens=LIMIT))
    assert list(itertools.chain(*batches)) == list(range(COUNT))
    assert max(map(len, batches)) == 9
    for rows in batches[:-1]:
        assert len(rows) == 9 or (len(rows) + 1) * LENGTHS[rows[0] : rows[-1] + 2].max() > LIMIT


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("count", "limit"), [(300, 16_384), (6000, 2048), (6000, 16_384)])
def test_buckets_have_little_padding_and_no_order_of_length(tmp_path, count, limit, streaming):
    lengths = np.clip(np.random.RandomState(1).lognormal(4.8, 1, count), 1, 2048).astype(int)
    written(tmp_path / "all.jsonl", lengths)
    loader = rf.Loader(texts(tmp_path, streaming=streaming), max_tokens=limit, shuffle=True, bucket=True)
    shapes = np.array([x["input_ids"].shape for x, _ in loader])
    assert lengths.sum() > 0.95 * shapes.prod(1).sum()
    assert len(shapes) < 1.2 * lengths.sum() / limit + 70
    assert 0.3 < (np.diff(shapes[:, 1]) > 0).mean() < 0.7


@pytest.mark.parametrize(
    "options", [{"shuffle": "full"}, {"weights": LENGTHS}, {"weights": LENGTHS, "bucket": True}]
)
def test_single_draws_keep_the_count_of_steps(folder, options):
    (loader,) = on_ranks(texts(folder), 1, **options)
    for epoch in [0, *range(16, 28)]:  # the first 16 settle the count
        loader.set_epoch(epoch)
        batches = numbers(loader)
        assert (len(batches), sum(map(len, batches))) == (len(loader), COUNT)


@pytest.mark.parametrize("streaming", [False, True])
def test_parts_keep_their_own_tokenizing_and_transforms(folder, streaming):
    first, second = halves(folder, tokenizer=words(), streaming=streaming)
    mixed = rf.mix([first if streaming else first.cache(), second.with_transform(dict)], [2, 1])
    assert every_row(numbers(*on_ranks(mixed, 1, bucket=True)))


def test_balance_draws_the_classes_evenly():
    data = numbered(1000, text=True, labels=np.arange(1000) < 100)
    labels = torch.cat([y for _, y in rf.Loader(data, max_tokens=100, balance=True, bucket=True)])
    assert abs(labels.sum() - 500) < 5


def test_drop_last_leaves_out_only_the_last_step(folder):
    data = texts(folder)
    runs = [numbers(loader) for loader in on_ranks(data, 4, drop_last=True)]
    rows = [row for batches in runs for batch in batches for row in batch]
    assert len(set(map(len, runs))) == 1
    assert COUNT - 60 < len(set(rows)) == len(rows) < COUNT
    for source in (data, texts(folder, streaming=True)):
        assert [len(y) for _, y in rf.Loader(source, 400, max_tokens=10**6, drop_last=True)] == [400] * 3


def test_evaluation_gives_each_rank_one_run_of_the_file(folder):
    loaders = map(rf.Loader.for_evaluation, on_ranks(texts(folder), 3, bucket=True))
    assert [row for loader in loaders for batch in numbers(loader) for row in batch] == list(range(COUNT))


@pytest.mark.long
@pytest.mark.parametrize("kind", ["texts", "mix", "stream"])
def test_workers_devices_and_wrappers_change_no_batch(folder, kind):
    data = KINDS[kind](folder)
    options = {"max_tokens": 2000, "shuffle": True, "bucket": True}
    loader = rf.Loader(data, **options)
    expected = numbers(pickle.loads(pickle.dumps(loader)), 2000)
    assert numbers(rf.Loader(data.with_transform(dict), num_workers=2, **options), 2000) == expected
    assert numbers(loader.as_dataloader(), 2000) == expected
    assert [len(y) for _, y in rf.Loader(data, device="meta", **options)] == list(map(len, expected))
    assert rf.profile(loader, seconds=0.01, verbose=False).rows_per_second > 0


@pytest.mark.parametrize("streaming", [False, True])
def test_the_padded_width_counts(folder, streaming):
    tokenizer = words()
    tokenizer.enable_padding(pad_to_multiple_of=48)
    assert every_row(
        numbers(rf.Loader(texts(folder, tokenizer=tokenizer, streaming=streaming), max_tokens=LIMIT))
    )
    fixed = rf.Loader(texts(folder, pad_to=60, streaming=streaming), max_tokens=LIMIT, bucket=True)
    assert {x["input_ids"].shape for x, _ in fixed} == {(4, 60)}
    blocks = rf.Loader(texts(folder, streaming=streaming).pack(50), max_tokens=LIMIT, drop_last=True)
    assert {x["input_ids"].shape for x, _ in blocks} == {(5, 50)}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"text": ["a", "b"], "tokenizer": "word"},
        {"text": ["a", "b"], "tokenizer": words()},
        {"text": {"a": "a", "b": "b"}, "tokenizer": words()},
        {"text": "a", "tokenizer": None, "sequences": "items"},
    ],
)
def test_the_widest_tensor_of_a_row_counts(tmp_path, options, streaming):
    sizes = np.random.RandomState(2).randint(1, 30, (200, 3)).tolist()
    rows = ({"a": "a " * a, "b": "a " * b, "items": [1.5] * items, "y": 0.5} for a, b, items in sizes)
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    drop = ["b"] if "sequences" in options else ["items"]
    data = rf.read_jsonl(path, label="y", drop=drop, streaming=streaming, **options)
    batches = list(rf.Loader(data, max_tokens=150))
    assert sum(len(y) for _, y in batches) == 200
    assert 140 < max(part.numel() for x, _ in batches for part in x.values() if torch.is_tensor(part)) <= 150


def test_a_long_row_is_refused_at_the_call_or_as_it_arrives(folder):
    with pytest.raises(rf.DataError, match=rf"{(LENGTHS > 100).sum()} rows.*120 tokens.*max_length=100"):
        rf.Loader(texts(folder), max_tokens=100)
    with pytest.raises(rf.DataError, match="max_length=100"):
        list(rf.Loader(texts(folder, streaming=True), max_tokens=100))
    assert (
        max(x["input_ids"].numel() for x, _ in rf.Loader(texts(folder, max_length=100), max_tokens=100))
        == 100
    )
    with pytest.raises(ValueError, match="padded or packed to 128 tokens"):
        rf.Loader(texts(folder).pack(128), max_tokens=100)


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
def test_a_tokenizer_that_samples_needs_a_stream(folder):
    tokenizer = Tokenizer(models.BPE({"a": 0, " ": 1, "a ": 2}, [("a", " ")], dropout=0.5))
    with pytest.raises(ValueError, match="streaming=True"):
        rf.Loader(texts(folder, tokenizer=tokenizer), max_tokens=LIMIT)
    loader = rf.Loader(texts(folder, tokenizer=tokenizer, streaming=True), max_tokens=LIMIT)
    assert max(x["input_ids"].numel() for x, _ in loader) <= LIMIT


def test_data_without_tokens_is_refused(folder):
    for data in (numbered(10), texts(folder, tokenizer=None), [1, 2], rf.mix([texts(folder), [1, 2]])):
        with pytest.raises(ValueError, match="max_tokens= counts the tokens"):
            rf.Loader(data, max_tokens=LIMIT)


def test_rows_that_cannot_go_round_are_refused_or_after_a_resume_counted():
    data = numbered(17 * 6, text=True).subset(range(16, 17 * 6, 17))
    with pytest.raises(ValueError, match="cannot give 4 ranks equally many steps"):
        len(on_ranks(data, 4, max_tokens=20)[0])
    (loader,) = on_ranks(data, 1, max_tokens=20)
    next(iter(loader))
    with pytest.warns(rf.DataWarning, match="last 1 row cannot go round 2 ranks"):
        assert [len(rows_of(one)) for one in on_ranks(data, 2, loader.state_dict(), max_tokens=20)] == [2, 2]
    assert list(rf.Loader(data.subset([]), max_tokens=20)) == []


@pytest.mark.parametrize("kind", ["texts", "mix"])
def test_max_tokens_comes_or_goes_only_between_epochs(folder, kind):
    data = KINDS[kind](folder)
    for saved, loaded in itertools.permutations([None, LIMIT]):
        (loader,) = on_ranks(data, 1, max_tokens=saved)
        next(batches := iter(loader))
        with pytest.raises(rf.DataError, match=r"within an epoch with(out)? max_tokens="):
            on_ranks(data, 1, loader.state_dict(), max_tokens=loaded)
        list(batches)
        assert every_row(numbers(*on_ranks(data, 1, loader.state_dict(), max_tokens=loaded), 10**6))
