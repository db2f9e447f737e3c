import itertools
import os
import random
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.sources import rows_of


def random_samples(stop=12):
    for _ in range(stop):
        yield torch.tensor([random.random(), np.random.rand(), torch.rand(()).item()])


def state_after(loader, steps):
    list(itertools.islice(loader, steps))
    return loader.state_dict()


def test_a_stream_gives_the_samples_themselves():
    stream = rf.from_generator(lambda: iter([("a", 1), ("b", 2)]))
    assert list(stream) == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("wrong", [3, "data.csv", None])
def test_what_cannot_generate_is_refused(wrong):
    with pytest.raises(TypeError, match="generator function"):
        rf.from_generator(wrong)


def test_a_function_that_yields_nothing_iterable_is_named():
    def forgot_yield():
        return 3

    with pytest.raises(TypeError, match=r"forgot_yield\(\) must yield"):
        list(rf.from_generator(forgot_yield))


def test_the_shard_counts_workers_within_ranks():
    def told(shard):
        yield torch.tensor(shard)

    loader = rf.Loader.for_evaluation(rf.from_generator(told), 4, num_workers=2, rank=1, world_size=3)
    assert torch.cat(list(loader)).tolist() == [[2, 6], [3, 6]]


def test_workers_run_the_generator_in_another_process():
    def pids():
        yield os.getpid()

    (batch,) = rf.Loader(rf.from_generator(pids), num_workers=2)
    assert batch.tolist() != [os.getpid()]
    assert len(batch) == 1


def test_a_worker_that_dies_is_an_error():
    def dying():
        yield os._exit(1)

    with pytest.raises(RuntimeError, match="worker process died"):
        list(rf.Loader(rf.from_generator(dying), num_workers=1))


@pytest.mark.parametrize("wrap", [lambda made: made, lambda made: lambda: made])
def test_a_used_up_generator_object_is_an_error(wrap):
    loader = rf.Loader(rf.from_generator(wrap(streams.samples(10))), 4)
    assert rows_of(loader) == list(range(10))
    with pytest.raises(rf.DataError, match=r"used up.*from_generator\(fn\)"):
        list(loader)


def test_a_generator_object_loses_no_row_to_a_break():
    loader = rf.Loader(streams.samples(12), 4, num_workers=2)
    assert rows_of(next(iter(loader)) for _ in range(3)) == list(range(12))


def test_an_empty_generator_function_is_an_empty_epoch():
    assert list(rf.Loader(rf.from_generator(partial(streams.samples, 0)))) == []


def test_batches_are_kept_unless_a_size_is_given():
    stream = rf.from_generator(partial(streams.batches, 20), batched=True)
    assert [len(y) for _, y in rf.Loader(stream)] == [7, 7, 6]
    assert [len(y) for _, y in rf.Loader(stream, 16)] == [16, 4]


def test_a_batch_may_nest_and_hold_text_and_reuse_its_arrays():
    def nested():
        reused = np.zeros((2, 1))
        for step in range(2):
            reused[:] = step
            yield ([reused, reused + 1], {"name": ["a", "b"], "count": [step, step]})

    (((first, second), extras),) = rf.Loader(rf.from_generator(nested, batched=True), 4)
    assert first.flatten().tolist() == [0, 0, 1, 1]
    assert second.flatten().tolist() == [1, 1, 2, 2]
    assert extras["name"] == ["a", "b", "a", "b"]
    assert extras["count"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("item", [(torch.zeros(3), 1), (torch.zeros(3), torch.zeros(2))])
def test_samples_passed_as_batches_are_refused(item):
    with pytest.raises(rf.DataError, match="leave batched= out"):
        list(rf.from_generator(lambda: [item], batched=True))


def test_batches_of_differing_width_can_be_kept_but_not_joined():
    stream = rf.from_generator(lambda: [torch.zeros(2, 3), torch.zeros(2, 5)], batched=True)
    assert [x.shape[1] for x in rf.Loader(stream)] == [3, 5]
    with pytest.raises(rf.DataError, match="Leave batch_size="):
        list(rf.Loader(stream, 4))


def test_collate_fn_gets_samples_of_any_shape():
    stream = rf.from_generator(lambda: ((torch.ones(n), n) for n in range(1, 4)))
    for loader in (rf.Loader, DataLoader):
        (((padded, lengths), labels),) = loader(stream, 3, collate_fn=rf.pad_collate)
        assert padded.shape == (3, 3)
        assert lengths.tolist() == labels.tolist() == [1, 2, 3]


def test_global_random_numbers_follow_the_seed_and_the_epoch_alone():
    stream = rf.from_generator(random_samples)
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    loader = rf.Loader(stream, 4)
    first, second = torch.cat(list(loader)), torch.cat(list(loader))
    assert (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == before
    assert torch.equal(first, torch.cat(list(rf.Loader(stream, 5, num_workers=1))))
    validation = torch.cat(list(rf.Loader.for_evaluation(stream, 4)))
    assert len(torch.cat([first, second, validation]).unique()) == 3 * first.numel()


def test_a_generator_that_shuffles_itself_is_dealt_without_repeats():
    def shuffling():
        yield from map(streams.sample, np.random.permutation(200).tolist())

    loader = DataLoader(rf.from_generator(shuffling), 16, num_workers=2)
    first, second = rows_of(loader), rows_of(loader)
    assert sorted(first) == sorted(second) == list(range(200))
    assert first != second


def test_a_random_generator_resumes_by_skipping():
    stream = rf.from_generator(random_samples)
    resumed = rf.Loader(stream, 4)
    resumed.load_state_dict(state_after(rf.Loader(stream, 4), 1))
    assert torch.equal(torch.cat(list(resumed)), torch.cat(list(rf.Loader(stream, 4)))[4:])


def test_its_own_state_spares_a_generator_the_skipping():
    fresh = streams.Stateful(40)
    resumed = rf.Loader(fresh, 4)
    resumed.load_state_dict(state_after(rf.Loader(streams.Stateful(40), 4), 5))
    assert rows_of(resumed) == fresh.made == list(range(20, 40))


def test_resuming_a_generator_that_became_shorter_is_refused():
    resumed = rf.Loader(streams.Counting(5), 4)
    resumed.load_state_dict(state_after(rf.Loader(streams.Counting(40), 4), 3))
    with pytest.raises(rf.DataError, match=r"after 12 items.*ended after 5"):
        list(resumed)


def test_a_sharded_generator_resumes_only_with_as_many_workers():
    stream = rf.from_generator(partial(streams.shard_of_samples, 40))
    resumed = rf.Loader(stream, 4, num_workers=2)
    resumed.load_state_dict(state_after(rf.Loader(stream, 4), 3))
    with pytest.raises(ValueError, match="num_workers=1, not 2"):
        list(resumed)


def test_set_epoch_reaches_an_iterable_data_set():
    class ByEpoch(streams.Counting):
        def set_epoch(self, epoch):
            self.stop = epoch + 1

    loader = rf.Loader(ByEpoch(0))
    assert [rows_of(loader), rows_of(loader)] == [[0], [0, 1]]


def test_a_buffer_warns_only_where_the_stream_outlasts_it():
    stream = rf.from_generator(partial(streams.samples, 100))
    with warnings.catch_warnings(action="error"):
        list(rf.Loader(stream, 4, shuffle=True))
    with pytest.warns(rf.DataWarning, match="shuffled within a buffer") as caught:
        list(rf.Loader(stream, 4, shuffle=True, window=4000))
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*within a buffer")
def test_a_resume_from_deep_in_a_large_buffer_is_exact():
    stream = rf.from_generator(partial(streams.batches, 400_000, 5000), batched=True)
    whole = list(rf.Loader(stream, 50_000, shuffle=True))
    for steps in (2, 5, 7):
        resumed = rf.Loader(stream, 50_000, shuffle=True)
        resumed.load_state_dict(state_after(rf.Loader(stream, 50_000, shuffle=True), steps))
        assert rows_of(resumed) == rows_of(whole[steps:])
    assert sorted(rows_of(whole)) == list(range(400_000))


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*within a buffer")
@pytest.mark.parametrize("shuffle", [False, True])
def test_memory_does_not_grow_with_the_rows(shuffle):
    def peak(rows):
        stream = rf.from_generator(partial(streams.batches, rows, 5000), batched=True)
        tracemalloc.start()
        assert sum(len(y) for _, y in rf.Loader(stream, 4096, shuffle=shuffle, window=1 << 19)) == rows
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2_000_000) < 1.2 * peak(200_000)


@pytest.mark.parametrize(
    "option", [{"shuffle": "full"}, {"balance": True}, {"weights": [1]}, {"bucket": True}]
)
def test_options_that_need_every_row_are_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.*Stream"):
        rf.Loader(streams.Counting(1), **option)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_generator_may_fill_the_same_sample_again(shuffle):
    def refilled():
        sample = {"array": np.zeros(1), "tensor": torch.zeros(1), "list": [0], "nested": [np.zeros(1)]}
        for number in range(50):
            sample["array"][0] = sample["tensor"][0] = sample["list"][0] = sample["nested"][0][0] = number
            yield sample, number

    for x, y in rf.Loader(rf.from_generator(refilled), 8, shuffle=shuffle):
        for values in (x["array"], x["tensor"], x["list"][0], x["nested"][0]):
            assert values.flatten().tolist() == y.tolist()


def test_a_data_set_that_may_shard_itself_unsaid_gets_a_warning():
    class Halves(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info()
            yield from range(worker.id if worker else 0, 8, 2)

    with pytest.warns(rf.DataWarning, match="get_worker_info.*sharded=True"):
        list(rf.Loader(Halves(), 2, rank=0, world_size=2))
