"""Real photographs give the same batches, to the bit, from each container."""

import pytest
import torch

import rowfeed as rf
from tests.readers.media import containers as made


def photographs(real_data):
    top = real_data / "ants-bees/train"
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in sorted(top.glob("*/*"))}


def assert_same_batches(folder, others):
    for augment in (False, True):
        wanted, *rest = (rf.read_images(path, size=32, augment=augment) for path in (folder, *others))
        for shuffle in (False, True):
            batches = [*rf.Loader(wanted, 16, shuffle=shuffle, seed=3)]
            for data in rest:
                for got, batch in zip(rf.Loader(data, 16, shuffle=shuffle, seed=3), batches, strict=True):
                    assert all(map(torch.equal, got, batch)), (data, augment, shuffle)


@pytest.mark.long
def test_a_folder_shards_a_zip_and_parquet(real_data, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    files = photographs(real_data)
    with webdataset.ShardWriter(
        str(tmp_path / "train-%02d.tar"), maxcount=len(files) // 3 + 1, verbose=0
    ) as sink:
        for number, (name, cls) in enumerate(zip(files, made.class_numbers(files), strict=True)):
            sink.write({"__key__": f"{number:04}", name.rpartition(".")[2]: files[name], "cls": cls})
    others = [
        tmp_path / "train-{00..02}.tar",
        made.wrapped_zip(tmp_path / "a", files),
        made.parquet(tmp_path / "a", files),
    ]
    assert_same_batches(real_data / "ants-bees/train", others)
