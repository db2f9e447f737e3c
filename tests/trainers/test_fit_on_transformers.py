"""`fit` with a transformers model, and with that library's schedules."""

from functools import partial

import pytest
import torch

import rowfeed as rf
from tests.trainers.tiny_bert import tiny_bert, write_reviews
from tests.training import assert_alike

pytestmark = [
    pytest.mark.trainers,
    pytest.mark.filterwarnings("error::rowfeed.DataWarning", "ignore:Training spent"),
]


@pytest.fixture
def fine_tuned(tmp_path):
    """A run that starts from a saved model, which comes in evaluation mode."""
    import transformers

    write_reviews(tmp_path)
    model, tokenizer = tiny_bert(tmp_path)
    model.save_pretrained(tmp_path / "saved")
    data = rf.read_csv(tmp_path / "reviews.csv", text="text", label="stars", tokenizer=tokenizer)

    def run(epochs, **options):
        torch.manual_seed(0)
        loaded = type(model).from_pretrained(tmp_path / "saved")
        sizes = {"num_warmup_steps": 2, "num_training_steps": 5 * epochs}
        schedule = partial(transformers.get_linear_schedule_with_warmup, **sizes)
        history = rf.fit(loaded, data, data, epochs=epochs, batch_size=10, scheduler=schedule, **options)
        return loaded, data, history

    return model, run


def test_a_loaded_model_trains_and_predicts_with_no_warning(fine_tuned):
    first, run = fine_tuned
    model, data, history = run(2, scheduler_interval="step", metrics=["f1", "auc"])
    assert all(part.training for part in model.modules())
    assert not torch.equal(model.classifier.weight, first.classifier.weight)
    chances = rf.predict(model, data, probabilities=True)
    assert (chances.argmax(1) == data[:][1]).float().mean() == pytest.approx(history["val_accuracy"][-1])


def test_a_warm_up_that_is_stepped_by_epochs_is_named(fine_tuned):
    first, run = fine_tuned
    with pytest.warns(rf.DataWarning, match='scheduler_interval="step"') as caught:
        assert_alike(run(1)[0], first, 0)
    assert any("rate of 0" in str(warning.message) for warning in caught)


def test_a_longer_warm_up_schedule_wins_on_resume(fine_tuned, tmp_path):
    _, run = fine_tuned
    run(1, scheduler_interval="step", checkpoint=tmp_path / "run")
    resumed = run(3, scheduler_interval="step", checkpoint=tmp_path / "run")[2]
    assert resumed["learning_rate"] == run(3, scheduler_interval="step")[2]["learning_rate"]
