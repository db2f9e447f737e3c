"""Seams that draws are too rare to guard."""

import gzip
import json
import lzma
import pickle
import shutil
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import rowfeed as rf
from tests.seams.building import TEMPLATE, fast_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
ROWS = {"csv": "a\n1.5\n2.5\n", "jsonl": '{"a": 1.5}\n{"a": 2.5}\n', "json": '[{"a": 1.5}, {"a": 2.5}]'}


def values(data):
    return [value for batch in rf.Loader(data, 9) for value in batch.flatten().tolist()]


@pytest.mark.parametrize(("kind", "empty"), [("csv", ""), ("csv", "\n"), ("jsonl", ""), ("json", "[]")])
@pytest.mark.parametrize("streaming", [False, True])
def test_empty_first_shards_are_passed_over(write, kind, empty, streaming):
    texts = enumerate([empty, empty, ROWS[kind]])
    paths = [write(gzip.compress(text.encode()), f"{at}.{kind}.gz") for at, text in texts]
    assert values(rf.read(paths, streaming=streaming)) == [1.5, 2.5]
    with pytest.raises(rf.DataError, match=r"1\.\w+\.gz: there are no rows"):
        rf.read(paths[:2], streaming=True)


def test_a_stream_with_like_passes_over_a_first_shard_of_only_a_header(write):
    paths, options = [write("a\n", "0.csv"), write(ROWS["csv"], "1.csv")], {"where": "a > 2"}
    like = rf.read_csv(paths[1], derive={"twice": "2 * a"})
    paths = [write(gzip.compress(path.read_bytes()), f"{path.name}.gz") for path in paths]
    assert values(rf.read_csv(paths, like=like, streaming=True, **options)) == [2.5, 5]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_stream_with_like_keeps_its_label_past_a_first_shard_without_any(write, pack):
    texts = ["a,y\n0.5,\n", "a,y\n1.5,7.5\n2.5,8.5\n"]
    paths = [write(pack(text.encode()), f"{at}.csv") for at, text in enumerate(texts)]
    options = {"like": rf.read_csv(paths[1], label="y"), "on_error": "skip", "max_bad_fraction": 0.5}
    ((_, y),) = rf.Loader(rf.read_csv(paths, streaming=True, **options))
    assert y.tolist() == [7.5, 8.5]
    assert values(rf.read_csv(paths[0], streaming=True, **options)) == [0.5]


def test_token_ids_are_found_past_an_empty_shard(write):
    paths = [write("", "0.jsonl"), write('{"ids": [3, 4]}\n', "1.jsonl")]
    assert rf.read_tokens(paths)[0]["input_ids"].tolist() == [3, 4]


def test_parquet_in_a_compressed_wrapper_and_under_such_a_name(write, tmp_path):
    pq.write_table(pa.table({"a": [1.5, 2.5]}), named := tmp_path / "0.parquet.gzip", compression="gzip")
    write(gzip.compress(named.read_bytes()), "1.parquet.gz")
    assert values(rf.read(tmp_path)) == [1.5, 2.5] * 2


def test_a_loader_by_tokens_is_pickled_within_an_epoch(write):
    data = rf.read_text(write("".join(f"{'word ' * (1 + n % 5)}\n" for n in range(50)), "a.txt"))
    loader = rf.Loader(data, max_tokens=40, shuffle=True)
    next(iter(loader))
    assert pickle.loads(pickle.dumps(loader)).state_dict() == loader.state_dict()


def test_an_option_of_chats_beside_a_wrong_one_is_not_blamed(write):
    path = write(json.dumps({"prompt": "t2", "completion": "t3"}), "a.jsonl")
    with pytest.raises(TypeError, match=r"read_chat.*'pack'.*\.pack\(n\)"):
        rf.read(path, tokenizer=fast_tokenizer(), chat_template=TEMPLATE, pack=8)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_part_with_fewer_rows_than_ranks_is_repeated_on_all(write, streaming):
    mixed = rf.mix([rf.read_csv(write(ROWS["csv"]), streaming=streaming)], repeat=True)
    for rank in range(3):
        loader, resumed = (rf.Loader(mixed, 1, shuffle=True, rank=rank, world_size=3) for _ in range(2))
        rows, states = zip(*((one.item(), loader.state_dict()) for one in islice(loader, 8)), strict=True)
        assert {*rows} <= {1.5, 2.5}
        for step in range(3):
            resumed.load_state_dict(json.loads(json.dumps(states[step])))
            assert tuple(one.item() for one in islice(resumed, 7 - step)) == rows[step + 1 :]


def test_blocks_of_the_pack_option_are_unpickled_without_their_cache(write, cache_folder, monkeypatch):
    blocks = rf.read_text(write(lzma.compress(b"some words\n" * 50), "a.txt.xz"), pack=4)
    saved, labels = pickle.dumps(blocks), [y.tolist() for _, y in blocks]
    del blocks
    shutil.rmtree(cache_folder)
    monkeypatch.setenv("ROWFEED_CACHE", f"{cache_folder}-2")
    assert [y.tolist() for _, y in pickle.loads(saved)] == labels


def test_a_stream_gives_up_an_epoch_to_change_its_ranks(write):
    stream = rf.read_csv(write(ROWS["csv"]), streaming=True)
    next(iter(saved := rf.Loader(stream, 1)))
    loaders = [rf.Loader(stream, 1, rank=rank, world_size=2) for rank in range(2)]
    for loader in loaders:
        loader.load_state_dict(saved.state_dict())
        with pytest.raises(rf.DataError, match=r"set_epoch\(\) with the next"):
            next(iter(loader))
        loader.set_epoch(1)
    assert sorted(batch.item() for loader in loaders for batch in loader) == [1.5, 2.5]


@pytest.mark.parametrize("options", [{}, {"max_tokens": 64}, {"global_batch_size": 8}])
@pytest.mark.parametrize("repeat", [False, True])
def test_a_mixs_state_is_refused_where_its_parts_have_other_blocks(write, options, repeat):
    data = rf.read_text(write("".join(f"{'word ' * 20}{n}\n" for n in range(4000)), "a.txt"), max_length=8)
    options = {"shuffle": True, "block_size": 1000, "window": 40_000} | options
    first, cached = (rf.Loader(rf.mix([one], repeat=repeat), **options) for one in (data, data.cache()))
    at_the_start = first.state_dict()
    next(iter(first))
    first.close()
    with pytest.raises(rf.DataError, match="layout was"):
        cached.load_state_dict(json.loads(json.dumps(first.state_dict())))
    cached.load_state_dict(at_the_start)


def test_a_mixs_transform_gets_its_parts_finished_samples(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    pictures = rf.read_images([tmp_path / "a.png"], size=2)

    def is_picture(x):
        return isinstance(x, Image.Image)

    assert [
        *rf.mix([pictures.with_transform(is_picture)]),
        *rf.mix([pictures]).with_transform(is_picture),
    ] == [True, False]
