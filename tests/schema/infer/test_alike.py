import pytest

import rowfeed as rf
from tests.tables import lines, plain

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
X = {"numeric": [[2], [-1]], "categorical": [[2], [0]]}


@pytest.fixture
def train(write):
    text = lines("size,kind,city", [(1, "cat", "Bergen"), (3, "dog", "Oslo")] * 6)
    return rf.read_csv(write(text, "train.csv"), label="kind", standardize=True)


@pytest.mark.parametrize(
    ("text", "options", "y"),
    [
        ("size,kind,city\n4,dog,Oslo\n1,dog,Molde\n", {}, [1, 1]),
        (" CITY;note;Kind;size \nOslo;x;dog;4\nMolde;y;cat;1\n", {}, [1, 0]),
        ("4,dog,Oslo\n1,cat,Molde\n", {"label": "kind", "standardize": True}, [1, 0]),
        ("size,kind,city\n4,dog.,Oslo\n1,cat,Molde\n", {"label_map": {"dog.": "dog"}}, [1, 0]),
        ("size,animal,city\n4,dog,Oslo\n1,cat,Molde\n", {"label": "animal"}, [1, 0]),
        ("size,city\n4,Oslo\n1,Molde\n", {}, None),
        ("size,city\n4,Oslo\n1,Molde\n", {"label": "kind"}, None),
        ("4,Oslo\n1,Molde\n", {}, None),
        ("size,kind,city\n4,,Oslo\n1,,Molde\n", {}, None),
        ("size,city,kind\n4,Oslo,?\n1,Molde,?\n", {}, None),
        ("size,kind,city\n4,fox,Oslo\n1,cat,Molde\n", {"drop": "kind"}, None),
    ],
)
def test_a_file_is_read_as_the_training_data_was(write, train, text, options, y):
    for like in (train, rf.Schema.from_json(train.schema.to_json())):
        data = rf.read_csv(write(text), like=like, **options)
        assert plain(data[:]) == ([X, y] if y else X)
        assert train.schema.difference(data.schema) is None


def test_a_split_keeps_the_statistics_that_were_given(write, train):
    first, _ = rf.read_csv(write(lines("size,kind,city", [(9, "cat", "Oslo")] * 4)), like=train).split(
        0.5, 0.5
    )
    assert first.schema == train.schema


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("size,kind\n4,dog\n", {}, 'no column "city"'),
        ("size,kind,city\n4,fox,Oslo\n", {}, 'line 2.*"fox" is not one of the known classes: "cat", "dog"'),
        ("size,kind,city\n4,dog,Oslo\n1,,Oslo\n", {}, "line 3.*label is missing"),
        ("size,kind,city\nbig,dog,Oslo\n", {}, "expected a number"),
        ("Size,SIZE,city\n4,4,Oslo\n", {}, "several columns"),
        ("4,dog,Oslo,1\n", {}, "cannot be matched"),
        ("size,kind,city\n4,dog,Oslo\n", {"standardize": False}, "contradicts like="),
    ],
)
def test_a_file_that_does_not_fit_is_refused(write, train, text, options, message):
    with pytest.raises(ValueError, match=message):
        rf.read_csv(write(text), like=train, **options)


def test_categories_that_are_all_unseen_get_a_warning(write, train):
    with pytest.warns(rf.DataWarning, match='"city" has "OSLO"'):
        rf.read_csv(write(lines("size,city", [(1, "OSLO")] * 20)), like=train)
