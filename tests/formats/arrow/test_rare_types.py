import datetime

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture(params=["parquet", "arrow"])
def save(request, tmp_path):
    def save_table(name="a", **columns):
        path = tmp_path / f"{name}.{request.param}"
        try:
            (pq.write_table if request.param == "parquet" else pa.feather.write_feather)(
                pa.table(columns), path
            )
        except pa.ArrowNotImplementedError:
            pytest.skip("this pyarrow cannot write the type")
        return path

    return save_table


@pytest.mark.parametrize("kind", [pa.duration("ms"), pa.time64("us")], ids=str)
@pytest.mark.parametrize("wrap", [lambda kind: kind, lambda kind: pa.list_(kind)], ids=["plain", "lists"])
def test_times_and_plain_numbers_do_not_agree(save, kind, wrap):
    values = [[1000]] if pa.types.is_list(wrap(kind)) else [1000]
    paths = [
        save(name, n=[0.5], t=pa.array(values, wrap(own))) for name, own in [("a", kind), ("b", pa.int64())]
    ]
    with pytest.raises(rf.DataError, match=r'(?s)b\.\w+, column "t".*int64.*(duration|time64).*drop='):
        rf.read(paths)
    assert len(rf.read(paths, drop=["t"])) == len(rf.read(paths, compat="0.1")) == 2


def test_durations_in_any_unit_agree(save):
    paths = [save(unit, t=pa.array([n], pa.duration(unit))) for unit, n in [("ms", 1000), ("s", 2)]]
    assert rf.read(paths)[:].tolist() == [[1], [2]]


@pytest.mark.skipif(not hasattr(pa, "bool8"), reason="this pyarrow lacks the type")
def test_any_bool8_but_zero_is_one(save):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([5, 0, -1, 1], pa.int8()))
    data = rf.read(save(flag=flags, pair=pa.FixedSizeListArray.from_arrays(flags, 1), y=flags), label="y")
    x, y = data[:]
    assert (x.tolist(), y.tolist()) == ([[1, 1], [0, 0], [1, 1], [1, 1]], [1, 0, 1, 1])


WORDS = ["ab"[n % 2] if n % 7 else None for n in range(100)]
VIEWS = {
    "text": lambda: pa.array(WORDS, pa.string_view()),
    "bytes": lambda: pa.array([word and word.encode() for word in WORDS], pa.binary_view()),
    "struct": lambda: pa.array([{"k": word} for word in WORDS], pa.struct({"k": pa.string_view()})),
    "list": lambda: pa.array([[word] for word in WORDS], pa.list_(pa.string_view())),
    "map": lambda: pa.array([[("k", word)] for word in WORDS], pa.map_(pa.string(), pa.string_view())),
}
if hasattr(pa, "json_"):
    VIEWS["extension"] = lambda: pa.array([f'"{word}"' for word in WORDS], pa.json_(pa.string_view()))


@pytest.mark.parametrize("kind", VIEWS)
def test_any_rows_of_views(save, kind):
    views = VIEWS[kind]()
    try:
        path = save(n=np.arange(100) / 2, v=views)
    except pa.ArrowInvalid as error:
        if kind != "extension" or "cannot be written to Parquet" not in str(error):
            raise
        pytest.skip("this pyarrow cannot write JSON in views to Parquet")
    data = rf.read(path)
    assert sum(len(part) for part in data.split(0.9, 0.1)) == 100
    for rows in [[3, 50, 99]] * 12:  # small requests are soon served in another way
        assert data.records(rows) == [{"n": row / 2, "v": views[row].as_py()} for row in rows]
        assert str(data[rows[1]]) == str(data.subset([50, 51])[0])


def test_a_frame_of_views_lists_images(tmp_path):
    pytest.importorskip("PIL.Image").new("L", (4, 4)).save(tmp_path / "a.png")
    frame = pa.table({"path": pa.array(["a.png"] * 2, pa.string_view()), "y": [0, 1]})
    assert rf.read_images(frame, root=tmp_path).labels.tolist() == [0, 1]


def test_times_beyond_those_of_python(save):
    last = 2**31 - 1
    days = pa.array([last, 0, None], pa.date32())
    path = save(
        n=[0.5, 1.5, 2.5],
        day=days,
        nested=pa.StructArray.from_arrays([pa.FixedSizeListArray.from_arrays(days, 1)], ["days"]),
        moment=pa.array([2**62, 0, None], pa.timestamp("ms")),
        span=pa.array([2**62, 0, None], pa.duration("ms")),
    )
    far, near, gaps = rf.read(path, features=["n"]).records([0, 1, 2])
    day = np.datetime64(last, "D")
    times = {"moment": np.datetime64(2**62, "ms"), "span": np.timedelta64(2**62, "ms")}
    assert far == {"n": 0.5, "day": day, "nested": {"days": [day]}, **times}
    assert (type(near["day"]), near["span"], gaps["day"]) == (datetime.date, datetime.timedelta(0), None)
