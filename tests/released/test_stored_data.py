"""Pinned for good: the states and schemas that release 0.1.0 stored mean what they meant."""

from copy import deepcopy

import pytest

import rowfeed as rf
from tests.released import observing
from tests.released.cases import CASES, LABEL_SPELLINGS
from tests.released.recorded import recorded, recorded_case
from tests.released.snapshots import assert_same, snapshot


@pytest.mark.parametrize("name", CASES)
def test_states_resume_to_the_recorded_batches(name):
    case, facts = CASES[name], recorded_case(name)
    data = case.open()
    for step, state in facts["states"].items():
        loader = case.loader(data)
        loader.load_state_dict(deepcopy(state))
        batches, _ = observing.run(case, loader, int(step))
        assert_same(batches, facts["batches"][int(step) :], case.tolerance, f"from step {step}, at ")


@pytest.mark.parametrize("name", CASES)
def test_a_schema_is_written_back_byte_for_byte(name):
    text = recorded_case(name)["schema"]
    assert rf.Schema.from_json(text).to_json() == text


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.takes_like])
def test_like_a_schema_gives_the_recorded_batches(name):
    case, facts = CASES[name], recorded_case(name)
    data = case.open_like(rf.Schema.from_json(facts["schema"]))
    assert_same(snapshot(observing.first_rows(data)), facts["first_rows"], case.tolerance)


@pytest.mark.parametrize("name", LABEL_SPELLINGS)
def test_like_a_schema_keeps_the_class_of_each_spelling(name):
    case, facts = LABEL_SPELLINGS[name], recorded("label_spellings")[name]
    schema = rf.Schema.from_json(facts["schema"])
    assert schema.to_json() == facts["schema"]
    _, y = observing.first_rows(case.open_like(schema))
    assert_same(snapshot(y), facts["y"])
