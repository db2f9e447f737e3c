import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.schema.features.media.audio import Audio
from rowfeed.schema.features.media.sound.clip import opened
from rowfeed.storage.file import File
from tests.schema.features.sound.clips import encoded, listing, read, sweep, tone

LENGTHS = (300, 800, 100, 500)


def ramp(length):
    """Each sample says where it lies."""
    return np.arange(1, length + 1, dtype=np.float32) / 4096


def ramps(lengths=LENGTHS):
    return [encoded(ramp(length), subtype="FLOAT") for length in lengths]


def starts(x):
    return (x["input_values"][:, 0] * 4096 - 1).tolist()


def halved(x):
    return x | {"input_values": x["input_values"] / 2}


def doubled(batch):
    return batch[0] | {"input_values": batch[0]["input_values"] * 2}, batch[1]


WAYS = {
    "slice": lambda data: data[:4],
    "loader": lambda data: next(iter(rf.Loader(data, 4))),
    "cache": lambda data: next(iter(rf.Loader(data.cache(), 4))),
    "pickle": lambda data: pickle.loads(pickle.dumps(data))[:4],
    "stock": lambda data: next(iter(DataLoader(data, 4))),
    "samples": lambda data: torch.utils.data.default_collate([data[row] for row in range(4)]),
    "mix": lambda data: next(iter(rf.Loader(rf.mix([data]), 4))),
}


@pytest.mark.parametrize("mono", [True, False])
@pytest.mark.parametrize("way", [*WAYS, "stream", "workers"])
def test_clips_are_padded_under_a_mask(tmp_path, way, mono):
    if way in WAYS:
        x, y = WAYS[way](read(tmp_path, ramps(), mono=mono))
    elif way == "stream":
        ((x, y),) = rf.Loader(read(tmp_path, ramps(), mono=mono, streaming=True), 4)
    else:
        ((x, y),) = rf.Loader(
            read(tmp_path, ramps(), mono=mono, transform=halved).map(doubled), 4, num_workers=1
        )
    lengths = [LENGTHS[int(label)] for label in y]
    assert sorted(lengths) == sorted(LENGTHS)
    expected = torch.tensor(np.stack([np.pad(ramp(length), (0, 800 - length)) for length in lengths]))
    wanted = {"input_values": expected if mono else expected[:, None], "attention_mask": expected > 0}
    torch.testing.assert_close(dict(x), wanted, atol=0, rtol=0)


def test_channels_are_kept_and_one_fills_them_all(tmp_path):
    left, right = ramp(90), -ramp(90)
    stereo, three = (encoded(np.stack(own, 1), subtype="FLOAT") for own in ([left, right], [left] * 3))
    data = read(tmp_path, [*ramps([50]), stereo], mono=False)
    x, _ = data[:]
    np.testing.assert_array_equal(x["input_values"], [[np.pad(ramp(50), (0, 40))] * 2, [left, right]])
    assert x["attention_mask"].sum(1).tolist() == [50, 90]
    assert data[0][0]["input_values"].shape == (2, 50)
    with pytest.raises(rf.DataError, match="has 3 channels, and the batches have 2"):
        read(tmp_path / "other", [stereo, three], like=data)[:]


def test_a_crop_is_a_function_of_the_seed_the_epoch_and_the_row(tmp_path):
    data = read(tmp_path, ramps([1000] * 7 + [100]), duration=0.01)

    def epochs(**options):
        loader = rf.Loader(data, 8, **options)
        return [
            [start for _, start in sorted(zip(y, starts(x), strict=True))] for _ in "ab" for x, y in loader
        ]

    first, second = epochs(seed=1)
    assert [first, second] == epochs(seed=1, shuffle=True, threads=3) != epochs(seed=2)
    assert first != second
    x, _ = data[[0, 7]]
    assert x["input_values"].shape == (2, 160)
    assert x["attention_mask"].sum(1).tolist() == [160, 100]


def test_all_but_training_takes_the_middle(tmp_path):
    data = read(tmp_path, ramps([1000] * 8), duration=0.01)
    plain = read(tmp_path / "plain", ramps([1000] * 8), duration=0.01, augment=False)
    alike = rf.read_csv(tmp_path / "list.csv", like=data)
    for part in (plain, alike, data.split(0.5, 0.5)[1], alike.cache()):
        assert set(starts(part[:][0])) == {420}
    assert len(set(starts(rf.read_csv(tmp_path / "list.csv", like=data, augment=True)[:][0]))) > 1

    class First(torch.nn.Module):
        def forward(self, input_values):
            return input_values[:, 0] * 4096 - 1

    assert set(rf.predict(First(), data).tolist()) == {420}


@pytest.mark.parametrize("cached", [False, True])
def test_buckets_cut_the_padding_though_a_window_holds_few_clips(tmp_path, cached):
    data = read(tmp_path, ramps(np.random.default_rng(0).integers(50, 2000, 300)))
    data = data.cache() if cached else data

    def loader(**options):
        return rf.Loader(data, 8, shuffle=True, bucket=True, window=40_000, **options)

    batches = list(loader(threads=1))
    masks, order = [x["attention_mask"] for x, _ in batches], [y.tolist() for _, y in batches]
    assert sum(map(torch.sum, masks)) > 0.93 * sum(map(torch.numel, masks))
    assert sorted(label for labels in order for label in labels) == [row + 0.5 for row in range(300)]
    first, resumed = loader(threads=3), loader()
    assert [y.tolist() for _, (_, y) in zip(range(5), first, strict=False)] == order[:5]
    resumed.load_state_dict(first.state_dict())
    assert [y.tolist() for _, y in resumed] == order[5:]
    shares = [y for rank in (0, 1) for _, y in loader(rank=rank, world_size=2)]
    assert len(torch.cat(shares).unique()) == 300


def test_windows_are_sized_by_the_samples_and_not_by_the_files(tmp_path):
    data = read(tmp_path, [encoded(tone(440, 5), kind="OGG")] * 3)
    assert data.fields["audio samples"].shape[0] == pytest.approx(80_000, rel=0.05)


def test_beside_text_the_mask_has_another_name(tmp_path):
    data = rf.read_csv(listing(tmp_path, ramps(), title="abcd"), audio="path", text="title", label="y")
    for x, _ in (data[:], next(iter(DataLoader(data, 4)))):
        assert x.keys() == {"input_ids", "attention_mask", "input_values", "audio_attention_mask"}
        assert x["audio_attention_mask"].sum(1).tolist() == [*LENGTHS]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_transcript_gives_labels(tmp_path, streaming):
    path = listing(tmp_path, ramps(), said=["aab", "a", "ba", "a"])
    data = rf.read_csv(path, audio="path", text_target="said", streaming=streaming)
    for (batch,) in (rf.Loader(data, 4), DataLoader(data, 4)):
        assert batch.keys() == {"input_values", "attention_mask", "labels"}
        assert batch["labels"].tolist() == [
            [2, 2, 3, 4],
            [2, 4, -100, -100],
            [3, 2, 4, -100],
            [2, 4, -100, -100],
        ]
    with pytest.raises(ValueError, match="would not match"):
        rf.read_csv(path, like=data, duration=1)
    other = listing(tmp_path / "other", ramps(), said=["b", "b", "b", "a"])
    assert "vocabulary" in data.schema.difference(rf.read_csv(other, audio="path", text_target="said").schema)


def test_a_caption_gives_labels(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text("path,caption\na.png,a dark night\na.png,a cat\n")
    data = rf.read_csv(tmp_path / "list.csv", image="path", text_target="caption", size=8)
    for batch in (data[:], next(iter(DataLoader(data, 2)))):
        assert batch["pixel_values"].shape == (2, 3, 8, 8)
        assert batch["labels"].tolist() == [[2, 4, 5, 6], [2, 3, 6, -100]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text_target": "said", "duration": 1}, "would not match"),
        ({"duration": 0}, "duration= is in seconds"),
        ({"duration": 16_000}, "duration= is in seconds"),
        ({"sample_rate": 16}, "sample_rate= is in Hz"),
        ({"augment": True}, "Pass duration="),
        ({"text": {"audio": "said"}}, "would both be"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        rf.read_csv(listing(tmp_path, ramps(), said="abcd"), audio="path", **options)


def test_max_tokens_is_refused(tmp_path):
    data = rf.read_csv(listing(tmp_path, ramps(), said="abcd"), audio="path", text_target="said")
    with pytest.raises(ValueError, match="would not bound the clips"):
        rf.Loader(data, max_tokens=1000)


def test_the_schema_is_stored_shown_and_compared(tmp_path):
    text = (Path(__file__).parents[2] / "format-2" / "audio.json").read_text("utf-8").rstrip("\n")
    schema = rf.Schema.from_json(text)
    assert schema.audio == Audio("path", 8_000, 0.5, mono=False, channels=2)
    assert schema.to_json() == text
    assert repr(schema) == "Schema(sample_rate=8000, duration=0.5, channels=2)"
    data = rf.read_csv(listing(tmp_path, ramps()), like=schema)
    assert data[:]["input_values"].shape == (4, 2, 4000)
    assert schema.difference(read(tmp_path, ramps()).schema) == "the sample rate: 8000 against 16000"
    with pytest.raises(ValueError, match="come from like="):
        rf.read_csv(tmp_path / "list.csv", like=schema, sample_rate=16_000)


class Metered(File):
    """A file in a store that fails once it has given so many bytes."""

    name = location = version = "metered"

    def __init__(self, content, allowed):
        self.content, self.size, self.allowed = np.frombuffer(content, np.uint8), len(content), allowed

    def check_unchanged(self):
        pass

    def _read_into(self, offsets, lengths, out):
        self.allowed -= len(out)
        if self.allowed < 0:
            raise ConnectionError("the store is down")
        out[:] = self.content[offsets[0] :][: lengths[0]]
        return len(out)


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_crop_reads_a_part_and_a_stores_failure_comes_out_as_itself(capfd, kind):
    content = encoded(sweep(100), kind=kind)

    def crop(content):
        with opened(content, in_part=True) as clip:
            return np.concatenate([*clip.pieces(800_000, 816_000)])

    np.testing.assert_array_equal(crop(Metered(content, len(content) // 5)), crop(content))
    for allowed in (0, 20_000, 100_000):
        with pytest.raises(ConnectionError, match="the store is down"):
            crop(Metered(content, allowed))
    assert capfd.readouterr().err == ""
