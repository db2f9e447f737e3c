"""What opening keeps of a column does not follow the data."""

import pytest

import rowfeed as rf
from rowfeed.schema.infer import drafting, examining
from tests.advice import advised, warnings_of
from tests.tables import lines, quietly

PROSE = [f"review {n} " + "word " * 400 for n in range(10_000)]  # 20 MB


@pytest.mark.parametrize("repeats", [1, 2])
def test_prose_is_left_out_and_none_of_it_is_kept(write, repeats):
    path = write(lines("review,x", [(text, n % 3) for n, text in enumerate(PROSE * repeats)]))
    with pytest.warns(rf.DataWarning, match='left out "review"'):
        data = rf.read_csv(path)
    assert data.schema.used_columns == ["x"]
    assert not data.origin.report.facts["review"].values


def test_long_text_is_hashed_unless_it_is_called_categorical(write):
    path = write(lines("review,x", [(text, 1) for text in PROSE]))
    data, (message,) = warnings_of(rf.read_csv, path, features="review")
    assert data.schema.categories[0].buckets
    as_prose, as_categories = advised(message, "long text")
    assert rf.read_csv(path, **as_prose).schema.text.name == "review"
    assert len(rf.read_csv(path, **as_categories).schema.categories[0].values) == len(PROSE)


def test_categories_that_outgrow_their_first_room_are_counted_again(write, monkeypatch):
    monkeypatch.setattr(examining, "_FIRST_COUNT_BYTES", 0)
    path = write(lines("id,c", [(f"row{n}", f"v{n % 2000}") for n in range(6000)]))
    (column,) = quietly(rf.read_csv, path, header=True).schema.categories
    assert (column.name, len(column.values)) == ("c", 2000)


def test_a_vocabulary_leaves_out_very_long_words(write):
    genes = ["acgt" * 100, "tgca" * 100]
    mixed = rf.read_csv(write(lines("t", [[f"gene {gene}"] for gene in genes])), text="t")
    assert mixed.schema.text.tokens == ("gene",)
    path = write(lines("t", [[gene] for gene in genes]))
    _, (message,) = warnings_of(rf.read_csv, path, text="t")
    assert rf.read_csv(path, text="t", **advised(message)[0]).schema.text.tokens == tuple("acgt")


def test_too_many_columns_are_refused_unless_fewer_are_named(write, monkeypatch):
    monkeypatch.setattr(drafting, "MOST_COLUMNS", 2)
    path = write("a,b,c\n1,2,3\n4,5,6\n")
    with pytest.raises(rf.DataError, match=r"3 columns, and the limit is 2.*features="):
        rf.read_csv(path)
    assert rf.read_csv(path, features=["a", "c"])[1].tolist() == [4, 6]
