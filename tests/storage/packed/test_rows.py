"""Compressed text through the readers."""

import bz2
import gzip
import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rowfeed as rf
from rowfeed.formats.lines import table as line_tables
from rowfeed.storage import cache
from rowfeed.storage.packed import file
from rowfeed.storage.packed import gzip as framing
from tests.sources import rows_of
from tests.storage.packed.writers import bgzipped, pieces

pytestmark = pytest.mark.filterwarnings("ignore:.*(holds only|spans lines):rowfeed.DataWarning")
COUNT = 6000
NOTES = ["a", 'say "b"', "c,\nd", "数据" * 9]


def csv_text(count=COUNT):
    quoted = [note.replace('"', '""') for note in NOTES]
    lines = (f'{row},"{quoted[row % 4]}",{row * 10 // count}\r\n' for row in range(count))
    return ("\ufeffx,note,y\r\n" + "".join(lines)).encode()


TEXTS = {
    rf.read_csv: csv_text(),
    rf.read_jsonl: "\n".join(json.dumps({"x": row, "note": NOTES[row % 4]}) for row in range(COUNT)).encode(),
    rf.read_text: "".join(
        f"line {row} {'字' * (row % 5000 // 4999 * 9000)}\n" for row in range(COUNT)
    ).encode(),
}


def opened(paths, **options):
    return rf.read_csv(paths, label="y", features=["x"], **options)


@pytest.mark.long
@settings(max_examples=20)
@given(st.sampled_from(list(TEXTS)), st.integers(0, 9), st.sampled_from([777, 20_000, 10**9]), st.data())
def test_rows_at_random_are_those_of_the_plain_file(tmp_path_factory, read, level, member_bytes, data):
    folder, text = tmp_path_factory.mktemp("rows"), TEXTS[read]
    (folder / "plain").write_bytes(text)
    (folder / "a.gz").write_bytes(
        b"".join(gzip.compress(piece, level) for piece in pieces(text, member_bytes))
    )
    plain, packed = read(folder / "plain"), read(folder / "a.gz")
    rows = data.draw(st.lists(st.integers(0, COUNT - 1), min_size=1, max_size=30))
    assert (len(packed), packed.fingerprint, packed.schema) == (COUNT, plain.fingerprint, plain.schema)
    assert packed.records(rows) == plain.records(rows)
    torch.testing.assert_close(packed[rows], plain[rows])


def test_a_sorted_file_is_mixed_and_an_epoch_inflates_it_about_once(write, monkeypatch):
    text, inflated, unpack = csv_text(60_000), [], framing.Gzip.unpack
    data = opened(write(gzip.compress(text), "a.csv.gz"))
    monkeypatch.setattr(framing.Gzip, "unpack", lambda *given: inflated.extend(given[2]) or unpack(*given))
    batches = list(rf.Loader(data, 500, shuffle=True, window=12 * 15_000))
    assert sorted(rows_of(batches)) == list(range(60_000))
    assert min(len(y.unique()) for _, y in batches) == 10
    assert 0.9 < sum(inflated) / len(text) < 1.2


def test_the_first_pass_inflates_once_and_keeps_no_copy(write, monkeypatch):
    monkeypatch.setattr(framing, "FRAME_BYTES", 512 << 10)
    walks, walk = [], framing.Gzip.walk
    monkeypatch.setattr(framing.Gzip, "walk", lambda *given: walks.append(1) or walk(*given))
    numbers = np.random.default_rng(0).normal(size=(30_000, 6))
    path = write(
        gzip.compress("".join(",".join(map(str, row)) + "\n" for row in numbers.tolist()).encode(), 1)
    )
    assert len(rf.read_csv(path)) == len(rf.read_csv(path, features=[2])) == 30_000
    assert len(walks) == 1
    assert sum(entry.bytes for entry in cache.entries() if entry.kind == "spans") < path.stat().st_size / 10


def test_scattered_rows_warn_once_and_name_the_remedy(write, monkeypatch):
    monkeypatch.setattr(file, "_JUDGED_BYTES", 100_000)
    data = opened(write(gzip.compress(csv_text()), "a.csv.gz"))
    with pytest.warns(rf.DataWarning, match=r"scattered rows .* data\.cache\(\)") as caught:
        for row in np.random.default_rng(0).integers(0, COUNT, 100).tolist():
            data.records([row])
    assert len(caught) == 1


def test_plain_and_compressed_shards_together(write):
    header, *lines = csv_text().split(b"\r\n")[:-1]
    shards = {"a.csv": bytes, "b.csv.gz": bgzipped, "c.csv.bz2": bz2.compress}
    paths = [
        write(pack(b"\n".join([header, *lines[2000 * number :][:2000]])), name)
        for number, (name, pack) in enumerate(shards.items())
    ]
    data = opened([*paths[:2], write(gzip.compress(header), "header.csv.gz"), paths[2]])
    assert sorted(rows_of(rf.Loader(data, 500, shuffle=True, window=12 * 2000))) == list(range(COUNT))


def test_a_bad_row_has_its_line(write):
    with pytest.raises(rf.DataError) as caught:
        opened(write(gzip.compress(csv_text() + b"1,2,3,4\n"), "a.csv.gz"))
    assert caught.value.line == 1 + COUNT + COUNT // 4 + 1


def test_blank_lines_alone_are_no_rows(write):
    with pytest.raises(rf.DataError, match="no rows"):
        opened(write(gzip.compress(b"x,y" + b"\n" * 50_000), "a.csv.gz"))


def test_damage_is_not_blamed_on_a_row(write):
    stored = gzip.compress(csv_text(600_000), 0).replace(b'\r\n8,"a"', b"\r\n8,,,,")
    with pytest.raises(rf.DataError, match="checksum"):
        opened(write(stored, "a.csv.gz"))


def test_a_remote_file_is_read_by_range_in_the_same_order(server, write):
    path = write(gzip.compress(csv_text(60_000)), "a.csv.gz")
    near, far = opened(path), opened(server.url("a.csv.gz"))
    orders = [rows_of(rf.Loader(data, 500, shuffle=True, window=12 * 15_000)) for data in (near, far)]
    assert orders[0] == orders[1]
    write(gzip.compress(csv_text(50_000)), "a.csv.gz")
    for data in (near, far):
        with pytest.raises(rf.DataError, match="changed"):
            list(rf.Loader(data, 500, shuffle=True))


def test_later_text_files_are_indexed_by_their_scan(tmp_path, monkeypatch):
    """An index that is made before it costs a pass of its own, which no other rank shares."""
    for name in "ab":
        (tmp_path / f"{name}.txt.gz").write_bytes(gzip.compress(f"\ufeffword {name}\n".encode()))
    before, scans_of = [], line_tables.scans_of
    monkeypatch.setattr(
        line_tables, "scans_of", lambda readers: before.extend(cache.entries()) or scans_of(readers)
    )
    data = rf.read_text(tmp_path / "*.txt.gz", tokenizer=None)
    assert data[:] == ["word a", "word b"]
    assert before == []
