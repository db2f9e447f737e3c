"""`predict` gives one answer for each row, in the file's order, or refuses."""

import gzip
import random
import warnings
from itertools import islice

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    Sampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
    get_worker_info,
)
from torch.utils.data.datapipes.iter import IterableWrapper

import rowfeed as rf
from tests.training import read_rows

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

ROWS = list(range(12))
DATA = TensorDataset(torch.arange(12.0)[:, None], torch.arange(12) % 2)
MISMATCH = "would not match the rows"


def predicted(data, model=None, **options):
    return rf.predict(model or nn.Identity(), data, **options).flatten().tolist()


class Own(Sampler):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        yield from self.make()


class UsedOnce(Sampler):
    def __init__(self):
        self.rows = (row for row in ROWS)

    def __iter__(self):
        yield from self.rows


class Counted(IterableDataset):
    def __init__(self, shares):
        self.shares = shares

    def __iter__(self):
        worker = get_worker_info()
        own = ROWS[worker.id :: worker.num_workers] if worker and self.shares else ROWS
        return (torch.tensor([float(row)]) for row in own)


class Wrapper:
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        yield from self.batches


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def numbers(write):
    return write("x\n" + "".join(f"{row}.5\n" for row in range(300)))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4, "sampler": Own(lambda: random.sample(ROWS, 12))},
        {"batch_size": 4, "sampler": Own(lambda: sorted(ROWS, key=lambda row: row % 3))},
        {"batch_size": 4, "sampler": Own(lambda: [*ROWS, 11])},
        {"batch_size": 4, "sampler": Own(lambda: ROWS[:-1])},
        {"batch_size": 4, "sampler": Own(lambda: iter(lambda: 0, 1))},
        {"batch_size": 4, "sampler": ROWS[::-1]},
        {"batch_size": 4, "sampler": SubsetRandomSampler([1, 2])},
        {"batch_size": 4, "sampler": DistributedSampler(DATA, 1, 0)},
        {"batch_size": 4, "sampler": DistributedSampler(DATA, 2, 0, shuffle=False)},
        {"batch_size": 5, "drop_last": True},
        {"batch_sampler": Own(lambda: [ROWS[6:], ROWS[:6]])},
        {"batch_size": None, "sampler": BatchSampler(ROWS, 5, drop_last=True)},
        {"batch_size": None, "sampler": Own(lambda: [slice(6, 12), slice(6)])},
    ],
)
def test_a_sampler_that_moves_repeats_or_drops_rows_is_refused_and_leaves_no_trace(options):
    random.seed(0)
    states = random.getstate(), torch.get_rng_state()
    loader = DataLoader(DATA, **options)
    with pytest.raises(ValueError, match=f"{MISMATCH}. Pass its data set"):
        predicted(loader)
    assert random.getstate() == states[0] and torch.equal(torch.get_rng_state(), states[1])
    assert predicted(loader.dataset) == ROWS


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"batch_size": 5, "sampler": Own(lambda: np.arange(12))},
        lambda: {"batch_size": 5, "sampler": UsedOnce()},
        lambda: {"batch_size": 5, "sampler": iter(ROWS)},
        lambda: {"batch_size": 5, "sampler": (row for row in ROWS), "num_workers": 1},
        lambda: {"batch_size": 5, "sampler": DistributedSampler(DATA, 1, 0, shuffle=False)},
        lambda: {"batch_size": 4, "drop_last": True},
        lambda: {"batch_size": 1, "num_workers": 2, "in_order": False},
        lambda: {"batch_sampler": [ROWS[:7], ROWS[7:]]},
        lambda: {"batch_size": None, "sampler": BatchSampler(SequentialSampler(DATA), 5, drop_last=False)},
        lambda: {"batch_size": None, "sampler": [slice(7), slice(7, None)]},
    ],
)
def test_any_loader_that_gives_each_row_in_order_works(options):
    assert predicted(DataLoader(DATA, **options())) == ROWS


def test_a_list_of_chosen_rows_is_followed_and_named():
    with pytest.warns(rf.DataWarning, match=r"lists 3 of 12 rows.*Subset"):
        assert predicted(DataLoader(DATA, 2, sampler=[1, 4, 9])) == [1, 4, 9]
    listing = Own(lambda: [0, 1, 2])
    listing.indices = [0, 1, 2]
    for sampler in (listing, SequentialSampler(range(3))):
        with pytest.warns(rf.DataWarning, match="lists 3 of 12 rows"):
            assert predicted(DataLoader(DATA, 2, sampler=sampler)) == [0, 1, 2]
    assert predicted(Subset(DATA, [9, 1, 4])) == [9, 1, 4]


def test_keys_that_are_no_row_numbers_are_followed_and_named():
    rows = {"b": torch.ones(1), "a": torch.zeros(1)}
    with pytest.warns(rf.DataWarning, match="sampler's order"):
        assert predicted(DataLoader(rows, 2, sampler=["a", "b"])) == [0, 1]


SEQUENCES = [(torch.full((1 + row * 5 % 7,), row + 1.0), row % 2) for row in ROWS]


def padded(samples):
    return pad_sequence([x for x, _ in samples], batch_first=True), torch.tensor([y for _, y in samples])


def by_length(sample):
    return -len(sample[0])


def sorted_in_place(samples):
    samples.sort(key=by_length)
    return padded(samples)


@pytest.mark.parametrize("make", [DataLoader, rf.Loader])
def test_a_collate_fn_that_sorts_drops_or_adds_rows_is_refused(make):
    first = Applied(lambda x: x[:, 0] - 1)
    assert predicted(make(SEQUENCES, 4, collate_fn=padded), first) == ROWS
    for collate in (sorted_in_place, lambda samples: padded(sorted(samples, key=by_length))):
        with pytest.raises(ValueError, match=r"changes the order.*batch_size=1"):
            predicted(make(SEQUENCES, 4, collate_fn=collate), first)
        assert predicted(make(SEQUENCES, 1, collate_fn=collate), first) == ROWS
    for collate in (lambda samples: padded(samples[:3]), lambda samples: padded([*samples, *samples])):
        with pytest.raises(ValueError, match="each of the 12 rows"):
            predicted(make(SEQUENCES, 4, collate_fn=collate), first)
    with pytest.raises(ValueError, match="each of the 12 rows"):
        predicted(make(Counted(False), 4, collate_fn=lambda samples: default_collate(samples[1:])))


def sorted_and_packed(samples):
    return [pack_sequence([x for x, _ in sorted(samples, key=by_length)])]


def sorted_time_first(samples):
    x, y = padded(sorted(samples, key=by_length))
    return x.T, y


@pytest.mark.parametrize("wrap", [lambda loader: loader, Wrapper, iter])
@pytest.mark.parametrize("make", [DataLoader, rf.Loader])
def test_a_collate_fn_is_judged_alike_in_a_bare_loader_and_a_wrapped_one(make, wrap):
    first = Applied(lambda x: x[:, 0] - 1)
    assert predicted(wrap(make(SEQUENCES, 4, collate_fn=padded)), first) == ROWS
    for collate in (sorted_and_packed, sorted_time_first, lambda samples: padded(random.sample(samples, 1))):
        with pytest.raises(ValueError, match=r"changes the order|each of the 12"):
            predicted(wrap(make(SEQUENCES, 12, collate_fn=collate)), first)
    late = make(SEQUENCES, 2, collate_fn=lambda samples: padded([s for s in samples if s[0][0] != 12]))
    with pytest.raises(ValueError, match="each of the 12 rows"):
        predicted(wrap(late), first)
    packed = make(SEQUENCES, 4, collate_fn=lambda samples: [pack_sequence([x for x, _ in samples], False)])
    assert predicted(wrap(packed), Applied(lambda x: pad_packed_sequence(x)[0][0] - 1)) == ROWS


def test_a_wrapper_may_take_only_some_batches():
    loader = DataLoader(SEQUENCES, 4, collate_fn=padded)
    assert predicted(islice(loader, 2), Applied(lambda x: x[:, 0] - 1)) == ROWS[:8]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_collate_fn_over_an_iterable_may_make_views_but_not_drop_rows(workers):
    def loader(collate):
        return DataLoader(Counted(False), 4, collate_fn=collate, num_workers=workers)

    views = loader(lambda samples: torch.stack(samples).repeat_interleave(2, 0))
    assert predicted(views, Applied(lambda x: x.view(-1, 2).mean(1))) == ROWS
    with pytest.raises(ValueError, match="each of the 12 rows"):
        predicted(loader(lambda samples: torch.stack([x for x in samples if x != 11])))


def test_a_collate_fn_may_renumber_change_or_draw_and_is_tried_only_at_first():
    calls = []

    def collate(samples):
        calls.append(len(samples))
        labels = torch.tensor([[2, 0, 3, 1][sample.pop("y")] for sample in samples])
        return torch.stack([sample["x"].mul_(2) for sample in samples]) + torch.rand(1), labels

    def loader():
        torch.manual_seed(0)
        samples = [{"x": torch.tensor([row % 4.0]), "y": row % 4} for row in range(400)]
        return DataLoader(samples, 4, collate_fn=collate)

    found = predicted(loader())
    assert calls.count(4) == 100 and len(calls) < 130
    assert found == torch.cat([x for x, _ in loader()]).flatten().tolist()


class Endless:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


class KeepsItsIterator(DataLoader):
    def __init__(self, *given, **options):
        super().__init__(*given, **options)
        vars(self)["batch_sampler"] = Endless(self.batch_sampler)
        self.iterator = super().__iter__()

    def __len__(self):
        return len(self.batch_sampler.sampler)

    def __iter__(self):
        return islice(self.iterator, len(self))


def test_a_loader_that_ends_an_endless_sampler_itself_is_judged_by_one_pass():
    assert predicted(KeepsItsIterator(DATA, 5)) == ROWS
    assert rf.evaluate(nn.Identity(), KeepsItsIterator(DATA, 5), loss=nn.L1Loss())["mae"] == pytest.approx(5)
    with pytest.raises(ValueError, match="changes the order"):
        predicted(KeepsItsIterator(SEQUENCES, 4, collate_fn=sorted_time_first))


def test_a_sampler_over_an_iterator_in_a_closure_is_not_used_up():
    rows = iter(ROWS)
    assert predicted(DataLoader(DATA, 5, sampler=Own(lambda: rows))) == ROWS
    rows = iter(ROWS)
    with pytest.warns(rf.DataWarning, match="sampler's order"):
        assert predicted(Wrapper(DataLoader(DATA, 5, sampler=Own(lambda: rows)))) == ROWS


def test_a_data_pipe_that_shuffles_is_refused():
    pipe = IterableWrapper(list(DATA))
    assert predicted(DataLoader(pipe.shuffle(), 4, shuffle=False)) == ROWS
    for given in (DataLoader(pipe.shuffle(), 4, shuffle=True), pipe.shuffle()):
        with pytest.raises(ValueError, match="shuffles"):
            predicted(given)


def test_single_samples_are_not_taken_for_batches():
    with pytest.raises(ValueError, match="one output for each"):
        predicted(DataLoader(TensorDataset(torch.ones(5, 3), torch.ones(5)), None), nn.Linear(3, 2))


def test_a_collate_fn_may_put_time_first_or_let_the_model_undo_its_sorting():
    time_first = DataLoader(SEQUENCES, 4, collate_fn=lambda samples: padded(samples)[0].T)
    assert predicted(time_first, Applied(lambda x: x[0] - 1)) == ROWS

    def with_places(samples):
        order = torch.tensor([by_length(sample) for sample in samples]).argsort()
        return {"rows": padded(samples)[0][order], "back": order.argsort()}

    restoring = Applied(lambda x: x["rows"][x["back"], 0] - 1)
    assert predicted(DataLoader(SEQUENCES, 4, collate_fn=with_places), restoring) == ROWS


def test_samples_that_each_hold_several_rows_are_joined_and_named():
    loader = DataLoader(list(torch.arange(12.0)[:, None].split(3)), 2, collate_fn=torch.cat)
    with pytest.warns(rf.DataWarning, match=r"more outputs than the 4 samples.*iter\(loader\)"):
        assert predicted(loader) == ROWS
    assert predicted(iter(loader)) == ROWS


@pytest.mark.parametrize("shares", [False, True])
def test_an_iterable_data_set_is_read_by_one_worker(shares):
    with pytest.warns(rf.DataWarning, match="num_workers=1"):
        assert predicted(DataLoader(Counted(shares), 4, num_workers=2)) == ROWS
    assert predicted(DataLoader(Counted(shares), 4, num_workers=1)) == ROWS
    with pytest.raises(ValueError, match="drops its last rows"):
        predicted(DataLoader(Counted(shares), 5, drop_last=True))


def test_a_stream_comes_in_order_whatever_its_shuffle_and_workers(numbers):
    stream, expected = rf.read_csv(numbers, streaming=True).shuffle(), [row + 0.5 for row in range(300)]
    for given in (stream, DataLoader(stream, 7), DataLoader(stream, 7, num_workers=2)):
        assert predicted(given) == expected
    shared = rf.from_dataset(Counted(True), sharded=True)
    assert predicted(shared, batch_size=2, num_workers=2) == ROWS
    assert predicted(rf.Loader(shared, 2, num_workers=2)) == ROWS


@pytest.mark.parametrize(
    "wrap", [Wrapper, iter, lambda batches: (x for x in batches), lambda batches: map(list, batches)]
)
def test_a_wrapper_is_judged_by_the_loader_in_it(wrap, numbers):
    for make in (rf.Loader, DataLoader, lambda *given, **more: rf.Loader(*given, **more).as_dataloader()):
        assert predicted(wrap(make(DATA, 5))) == ROWS
        for options in ({"shuffle": True}, {"drop_last": True}):
            with pytest.raises(ValueError, match=MISMATCH):
                predicted(wrap(make(DATA, 5, **options)))
    with pytest.raises(ValueError, match="shuffles"):
        predicted(wrap(DataLoader(rf.read_csv(numbers, streaming=True).shuffle(), 5)))


def test_a_wrapper_that_may_not_use_its_shuffling_loader_is_only_named():
    wrapper = Wrapper(DataLoader(DATA, 5))
    wrapper.training = DataLoader(DATA, 5, shuffle=True)
    with pytest.warns(rf.DataWarning, match="If its batches come from there"):
        assert predicted(wrapper) == ROWS


@pytest.mark.trainers
def test_a_loader_that_accelerate_prepared_is_judged_like_any():
    from accelerate.data_loader import prepare_data_loader, skip_first_batches

    def prepared(ranks=1, **options):
        return prepare_data_loader(DataLoader(DATA, 5, **options), num_processes=ranks, process_index=0)

    assert predicted(prepared()) == ROWS
    for loader in (prepared(shuffle=True), prepared(2), skip_first_batches(prepared(), 1)):
        with pytest.raises(ValueError, match=MISMATCH):
            predicted(loader)


@pytest.mark.parametrize("function", [lambda x: x.mean(), lambda x: x[1:], lambda x: x.repeat(2, 1)])
def test_a_model_with_another_count_of_outputs_is_refused(function, numbers, tmp_path):
    x, stream = torch.ones(12, 7), rf.read_csv(numbers, streaming=True)
    for given in (x, DATA, DataLoader(DATA, 4), list(x.split(4)), stream, DataLoader(Counted(False), 4)):
        for out in (None, tmp_path / "p.csv"):
            with pytest.raises(ValueError, match="one output for each"):
                rf.predict(Applied(function), given, out=out)
    assert not (tmp_path / "p.csv").exists()


def test_a_squeezed_last_batch_of_one_row_keeps_its_place():
    x = torch.arange(30.0).reshape(5, 2, 3)
    assert torch.equal(rf.predict(Applied(torch.squeeze), x, batch_size=2), x)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_skipped_row_is_blank_through_a_stock_loader_too(streaming, write):
    like = rf.read_csv(write("x,z\n1.5,1.5\n2.5,3.5\n", "a.csv"), drop="z")
    path = write("x,z\n1.5,a\nbad,b\n3.5,c\n", "b.csv")
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad row"):
        data = rf.read_csv(path, like=like, on_error="skip", max_bad_fraction=0.5, streaming=streaming)
        out = rf.predict(nn.Identity(), DataLoader(data, 2), out=path.with_name("p.csv"), keep="z")
    assert [tuple(row.values()) for row in read_rows(out)] == [("a", "1.5"), ("b", ""), ("c", "3.5")]


def test_no_part_of_a_concatenation_is_written_over(numbers):
    with pytest.raises(ValueError, match="is the input"):
        rf.predict(nn.Identity(), ConcatDataset([rf.read_csv(numbers)] * 2), out=numbers)


@pytest.mark.parametrize("classes_first", [False, True])
def test_outputs_of_several_widths_name_pad_to_which_works(classes_first, write):
    train = rf.read_text(write("a b\tx\nb a c\ty\n" * 20, "a.txt"), label=-1)
    path, tokens = write("a\nb c\na b c a\nc\nb\n", "b.txt"), nn.Embedding(train.schema.text.vocab_size, 2)
    model = Applied(lambda x: tokens(x["input_ids"]).movedim(-1, 1 if classes_first else -1))
    for options in ({}, {"probabilities": True}):
        with pytest.raises(ValueError, match="pad_to="):
            rf.predict(model, rf.read_text(path, like=train), batch_size=2, **options)
    model.rowfeed_provenance = rf.models.default(train).rowfeed_provenance
    even = rf.read_text(path, like=train, pad_to=4)
    assert torch.equal(rf.predict(model, even, batch_size=2), model(even[:]))
    for data in (even, rf.read_text(path, like=train)):
        with pytest.raises(ValueError, match=r"one class for each row.*Leave out= out"):
            rf.predict(model, data, batch_size=3, out=path.with_name("p.csv"))


def test_dicts_of_several_widths_work_in_one_batch(write):
    train = rf.read_text(write("a b\tx\nb a c\ty\n" * 20, "a.txt"), label=-1)
    model, records = Applied(lambda x: x["attention_mask"]), [{"text": "a"}, {"text": "b c"}]
    model.rowfeed_provenance = rf.models.default(train).rowfeed_provenance
    with pytest.raises(ValueError, match="batch_size= that holds them all"):
        rf.predict(model, records, batch_size=1)
    assert rf.predict(model, records, batch_size=2).tolist() == [[1, 0], [1, 1]]


def test_a_file_of_amounts_never_has_rows_of_several_widths(write):
    path, model = write("a\nb c\n", "b.txt"), Applied(lambda x: x["attention_mask"].float())
    with pytest.raises(ValueError, match="pad_to="):
        rf.predict(model, rf.read_text(path), batch_size=1, out=path.with_name("p.csv"))
    out = rf.predict(model, rf.read_text(path, pad_to=2), batch_size=1, out=path.with_name("p.csv"))
    assert [list(row.values()) for row in read_rows(out)] == [["1", "0"], ["1", "1"]]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("suffix", "text", "line"),
    [
        (".txt", "a\n\nb\n", 2),
        (".txt", "\ufeff\na\nb\n", 1),
        (".txt", "a\r\nb\r\n \r\n\r\nc", 3),
        pytest.param(".txt", ("a" * 999 + "\n") * 5000 + "\nb\n", 5001, id="late"),
        (".txt", "a\nb\n\n", None),
        (".csv", "text\ra\rb\r\rc\r", 4),
        (".csv", "text\ra\rb\r", None),
        (".csv", "text\r\ra\rb\r", 2),
        (".csv", "text\na\n\nb\n", 3),
        (".csv", "text\r\n\r\na\r\nb\r\n", 2),
        (".csv", 'text\r\n"a\n\nb"\r\n""\r\nc\r\n', None),
        (".csv", "text,z\na,1\n\nb,2\n", None),
        (".jsonl", '{"text": "a"}\n\n{"text": "b"}\n', None),
    ],
)
def test_a_blank_line_that_may_be_a_row_is_named(suffix, text, line, packed, streaming, write, tmp_path):
    like = rf.read_text(write("a b\nb c\n", "train.txt"))
    path = tmp_path / f"new{suffix}{'.gz' * packed}"
    path.write_bytes(gzip.compress(text.encode()) if packed else text.encode())
    read = {".txt": rf.read_text, ".csv": rf.read_csv, ".jsonl": rf.read_jsonl}[suffix]
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = read(path, like=like, streaming=streaming)
        rf.predict(Applied(lambda x: x["attention_mask"].sum(1)), data, out=tmp_path / "p.csv")
    named = [str(one.message) for one in caught if "blank line" in str(one.message)]
    assert len(named) == (line is not None)
    assert all(f"line {line}:" in message.replace(",", "") for message in named)
