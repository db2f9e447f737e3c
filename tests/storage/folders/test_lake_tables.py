import io
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from rowfeed.compat import rules_of


def parquet(table):
    pq.write_table(table, stored := io.BytesIO())
    return stored.getvalue()


def add(path, **more):
    return {"add": {"path": path, **more}}


def remove(path):
    return {"remove": {"path": path}}


class Folder:
    """A table in the folder "t". File `n` of `files` has the one row n."""

    def __init__(self, write):
        self._write = write

    def files(self, *names):
        return [self._write(parquet(pa.table({"x": [n + 0.5]})), f"t/{name}") for n, name in enumerate(names)]

    def commit(self, version, *actions, suffix="json"):
        text = "".join(json.dumps(action) + "\n" for action in actions)
        return self._write(text, f"t/_delta_log/{version:020}.{suffix}")

    def checkpoint(self, name, *actions):
        kinds = {kind for action in actions for kind in action}
        table = pa.table({kind: [action.get(kind) for action in actions] for kind in kinds})
        self._write(parquet(table), f"t/_delta_log/{name}.parquet")


@pytest.fixture
def table(write):
    return Folder(write)


def rows(path, **options):
    return [int(x) for batch in rf.Loader(rf.read(path, features="x", **options)) for x in batch[:, 0]]


@pytest.mark.parametrize("path", ["t/", "t/*.parquet", ""])
@pytest.mark.parametrize("streaming", [False, True])
def test_only_the_current_files_are_read(table, at, path, streaming):
    table.files("a.parquet", "b.parquet", "c.parquet", "never-committed.parquet", "_change_data/a.parquet")
    table.commit(0, {"commitInfo": {"operation": "WRITE"}}, add("a.parquet"), add("c.parquet"))
    table.commit(1, remove("a.parquet"), add("b.parquet"))
    assert rows(at(path), streaming=streaming) == [1, 2]
    with rules_of("0.1"):
        assert sorted(rows(at(path or "t/"), streaming=streaming))[:4] == [0, 1, 2, 3]


def test_a_partition_of_a_table(table, at):
    table.files("k=a b/0.parquet", "k=a b/1.parquet", "k=c%3Ad/0.parquet")
    paths = ["k=a%20b/0.parquet", "k=a%20b/1.parquet", "k=c%253Ad/0.parquet"]
    table.commit(0, {"metaData": {"partitionColumns": ["k"]}}, *map(add, paths))
    table.commit(1, remove(paths[0]))
    assert (rows(at("t/")), rows(at("t/k=a b/"))) == ([1, 2], [1])


@pytest.mark.parametrize("kind", ["single", "parts", "sidecars"])
def test_a_checkpoint_stands_for_the_commits_before_it(table, at, kind):
    table.files("a.parquet", "b.parquet", "c.parquet", "d.parquet")
    actions = [add("b.parquet", stats="{}"), remove("a.parquet"), add("c.parquet", stats="{}")]
    if kind == "single":
        table.checkpoint(f"{10:020}.checkpoint", *actions)
    elif kind == "parts":
        for part, action in enumerate(actions, 1):
            table.checkpoint(f"{10:020}.checkpoint.{part:010}.{3:010}", action)
    else:
        table.checkpoint("_sidecars/one", *actions)
        table.commit(10, {"sidecar": {"path": "one.parquet"}}, suffix="checkpoint.80a083e8-7026.json")
    table.commit(11, remove("c.parquet"), add("d.parquet"))
    table.checkpoint(f"{11:020}.checkpoint.{1:010}.{2:010}", add("d.parquet"))  # still being written
    assert rows(at("t/")) == [1, 3]


@pytest.mark.parametrize(
    ("version", "actions", "message"),
    [
        (1, [add("a.parquet", deletionVector={"cardinality": 2}), remove("a.parquet")], "2 deleted rows"),
        (1, [add("s3://other/b.parquet")], "absolute path"),
        (1, [add("b.parquet")], '"b.parquet", which is not there'),
        (1, [remove("a.parquet")], "removed all"),
        (2, [], "lacks version 1"),
        (1, [{"add": {"size": 1}}], "damaged"),
        (1, [[1]], "damaged"),
    ],
)
def test_a_table_whose_rows_cannot_be_told_is_refused(table, tmp_path, version, actions, message):
    files = table.files("a.parquet")
    table.commit(0, add("a.parquet"))
    table.commit(version, *actions)
    with pytest.raises(rf.DataError, match=f"{message}.*as a list"):
        rf.read(tmp_path / "t")
    assert rows(files) == [0]


def mapped(physical):
    fields = [{"name": "x", "metadata": {"delta.columnMapping.physicalName": physical}}]
    mode = {"delta.columnMapping.mode": "name"}
    return {"metaData": {"configuration": mode, "schemaString": json.dumps({"fields": fields})}}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (mapped("col-1"), 'column mapping.*"x"'),
        ({"metaData": {"partitionColumns": ["k"]}}, '"k" will be missing'),
        ({"protocol": {"readerFeatures": ["timestampNtz", "catalogManaged"]}}, 'know, "catalogManaged"'),
    ],
)
def test_a_feature_that_is_not_honoured_is_named(table, tmp_path, action, message):
    files = table.files("a.parquet")
    table.commit(0, action, add("a.parquet"))
    with pytest.warns(rf.DataWarning, match=message):
        assert rows(tmp_path / "t") == rows(files) == [0]


def test_features_that_change_nothing_are_not(table, tmp_path):
    table.files("a.parquet")
    features = {"protocol": {"readerFeatures": ["deletionVectors", "columnMapping"]}}
    table.commit(0, features, mapped("x"), add("a.parquet", deletionVector=None))
    assert rows(tmp_path / "t") == [0]


def test_a_table_in_an_archive(table, tmp_path):
    table.files("a.parquet", "b.parquet")
    table.commit(0, add("b.parquet"))
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "t")
    assert rows(f"zip://t/*.parquet::file://{archive}") == [1]


@pytest.mark.parametrize("path", ["t/", "t/data/"])
@pytest.mark.parametrize(
    ("kind", "marker"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_iceberg_and_hudi_are_named(table, write, at, path, kind, marker):
    files = table.files("data/a.parquet", "data/b.parquet")
    write("{}", f"t/{marker}")
    with pytest.warns(rf.DataWarning, match=f"t is an? {kind} table.*as a list"):
        assert rows(at(path)) == rows(files) == [0, 1]
