"""Logits or probabilities, the class axis, and figures that cannot be known."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import rowfeed as rf
from tests.advice import warnings_of
from tests.training import assert_alike, batched, network, read_rows, tensors, unwarned

approx = pytest.approx
pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
QUICK = {"epochs": 4, "learning_rate": 0.1, "verbose": False}


@pytest.fixture
def data(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 3))
    table = np.column_stack([x, x[:, 0] > 0])
    np.savetxt(tmp_path / "d.csv", table, fmt="%.5g", delimiter=",", header="a,b,c,y", comments="")
    return rf.read_csv(tmp_path / "d.csv", label="y")


def ending_in(ending):
    torch.manual_seed(0)
    if ending == "Sigmoid":
        return nn.Sequential(nn.Linear(3, 1), nn.Sigmoid(), nn.Flatten(0))
    return nn.Sequential(nn.Linear(3, 2), nn.Softmax(1))


def assert_predicts_well(model, data, tmp_path):
    x, y = data[:]
    chances = rf.predict(model, data, probabilities=True)
    torch.testing.assert_close(chances[:, 1], model(x).reshape(len(y), -1)[:, -1])
    found = [int(row["y"]) for row in read_rows(rf.predict(model, data, out=tmp_path / "out.csv"))]
    assert rf.evaluate(model, data)["accuracy"] == np.mean(found == y.numpy()) > 0.95


@pytest.mark.parametrize("ending", ["Sigmoid", "Softmax"])
def test_an_output_that_is_squashed_twice_is_named_and_the_advice_works(ending, data, tmp_path):
    _, (message,) = warnings_of(rf.fit, model := ending_in(ending), data, data, **QUICK)
    assert f"ends in {ending}" in message and 'outputs="probabilities"' in message
    with pytest.warns(rf.DataWarning, match='outputs="probabilities"'):
        rf.predict(model, data, probabilities=True)
    rf.fit(ending_in(ending), data, data, outputs="logits", **QUICK)
    rf.fit(ending_in(ending), data, data, outputs="probabilities", checkpoint=tmp_path / "run", **QUICK)
    assert_predicts_well(rf.load(tmp_path / "run", model=ending_in(ending))[0], data, tmp_path)


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, y: functional.binary_cross_entropy_with_logits(output, y),
        lambda output, y: (output.sigmoid() - y).square().mean(),
    ],
)
def test_a_loss_of_ones_own_that_squashes_again_is_named(loss, data):
    with pytest.warns(rf.DataWarning, match="squashed twice"):
        rf.fit(ending_in("Sigmoid"), data, loss=loss, verbose=False)


def test_probabilities_train_as_their_logits_do(data):
    for ending in ("Sigmoid", "Softmax"):
        squashed, plain = ending_in(ending), ending_in(ending)[0]
        rf.fit(squashed, data, outputs="probabilities", optimizer=torch.optim.SGD, **QUICK)
        rf.fit(plain, data, optimizer=torch.optim.SGD, **QUICK)
        assert_alike(squashed, plain, 1e-5)


class Plain(nn.BCELoss):
    pass


class Clamping(nn.BCELoss):
    def forward(self, output, y):
        return super().forward(output.clamp(1e-6, 1 - 1e-6), y)


@pytest.mark.parametrize(
    "loss",
    [
        nn.BCELoss(),
        Plain(),
        Clamping(),
        partial(functional.binary_cross_entropy, reduction="mean"),
        lambda output, y: functional.binary_cross_entropy(output, y),
        lambda output, y: (output - y).square().mean(),
    ],
)
def test_any_loss_on_probabilities_is_known_for_one(loss, data, tmp_path):
    model = ending_in("Sigmoid")
    assert rf.fit(model, data, data, loss=loss, **QUICK)["val_accuracy"][-1] > 0.95
    assert_predicts_well(model, data, tmp_path)


def test_a_name_decides_nothing(data):
    class BCELoss(nn.Module):
        def forward(self, output, y):
            return functional.binary_cross_entropy(output.sigmoid(), y)

    model, (x, y) = nn.Linear(3, 1), data[:]
    history = rf.fit(model, data, data, loss=BCELoss(), **QUICK)
    assert history["val_accuracy"][-1] == approx(((model(x)[:, 0] > 0) == y).float().mean().item())


def test_a_model_that_fit_never_saw_is_judged_by_its_loss_or_its_values(data):
    model = ending_in("Sigmoid")
    model[0].weight.data[:], model[0].bias.data[:] = torch.tensor([9.0, 0, 0]), 0
    assert rf.evaluate(model, data, loss=lambda p, y: functional.binary_cross_entropy(p, y))["accuracy"] == 1
    with pytest.warns(rf.DataWarning, match="lie from 0 to 1"):
        rf.evaluate(model, data)
    assert rf.evaluate(model, data, outputs="probabilities")["accuracy"] == 1
    chances = rf.predict(model, data, outputs="probabilities", probabilities=True)
    torch.testing.assert_close(chances[:, 1], model(data[:][0]))


def test_logits_that_stay_between_0_and_1_raise_no_doubt_in_training(data):
    model = nn.Linear(3, 1)
    model.weight.data[:], model.bias.data[:] = 0.01, 0.5
    rf.fit(model, data, data, learning_rate=1e-5, verbose=False)
    assert 0.6 < rf.predict(model, data, probabilities=True)[:, 1].min() < 0.7


def test_a_step_may_return_probabilities(data):
    def step(model, batch):
        output = model(batch[0])
        return functional.binary_cross_entropy(output, batch[1].float()), output, batch[1]

    assert rf.fit(ending_in("Sigmoid"), data, data, step=step, **QUICK)["val_accuracy"][-1] > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "probabilities", "loss": nn.BCEWithLogitsLoss()}, "does not suit this loss"),
        ({"outputs": "logits", "loss": nn.BCELoss()}, "does not suit this loss"),
        ({"outputs": "logits"}, "taken for amounts"),
        ({"outputs": "probabilities"}, "must lie from 0 to 1"),
        ({"outputs": "chances"}, "logits"),
        ({"class_axis": 2}, "class_axis"),
    ],
)
def test_words_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rf.fit(network(), batched(*tensors()), **options)


def test_float_labels_under_a_wrapped_binary_loss_are_classes():
    x, y = tensors(classes=2)
    model, batches = network(), batched(x, y.float())
    own = rf.evaluate(model, batches, loss=lambda o, y: 1 * functional.binary_cross_entropy_with_logits(o, y))
    assert own == approx(rf.evaluate(model, batches, loss=nn.BCEWithLogitsLoss()))
    assert "accuracy" in own


def tokens(width, axis, seed=0):
    """Logits for 5 classes that are right at every token."""
    y = torch.randint(5, (6, width), generator=torch.Generator().manual_seed(seed))
    return (4 * functional.one_hot(y, 5) - 1.0).movedim(-1, axis).contiguous(), y


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
def test_the_class_axis_is_settled_once(axis, loss):
    figures = rf.evaluate(nn.Identity(), [tokens(width, axis) for width in (4, 5, 6)], loss=loss)
    assert figures == approx({"loss": functional.cross_entropy(*tokens(4, 1)).item(), "accuracy": 1})


@pytest.mark.parametrize("widths", [(5,), (5, 4)])
def test_a_tie_of_shapes_is_named_and_the_advice_works(widths):
    batches = [tokens(width, 1) for width in widths]
    with pytest.warns(rf.DataWarning, match="class_axis=1"):
        rf.evaluate(nn.Identity(), batches, loss=nn.CrossEntropyLoss())
    assert rf.evaluate(nn.Identity(), batches, loss=nn.CrossEntropyLoss(), class_axis=1)["accuracy"] == 1


def test_a_tie_that_was_guessed_rightly_is_not_named():
    assert rf.evaluate(nn.Identity(), [tokens(5, -1), tokens(4, -1)])["accuracy"] == 1
    with pytest.raises(ValueError, match="class_axis=1 does not suit"):
        rf.evaluate(nn.Identity(), [tokens(4, -1)], class_axis=1)


@pytest.mark.parametrize("axis", [1, -1])
def test_a_loss_of_ones_own_shows_the_axis_and_the_padding(axis):
    logits, y = tokens(5, axis)
    y = y.where(torch.arange(5) < 3, 0)

    def loss(output, y):
        return functional.cross_entropy(output.movedim(axis, 1), y, ignore_index=0)

    figures = rf.evaluate(nn.Identity(), batched(logits, y, size=4), loss=loss)
    assert figures == approx({"loss": loss(logits, y).item(), "accuracy": 1})


@pytest.mark.parametrize("axis", [1, -1])
def test_shares_for_each_token_show_their_axis(axis):
    logits, y = tokens(5, axis)
    shares = functional.one_hot(y, 5).float().movedim(-1, axis)
    figures = rf.evaluate(nn.Identity(), [(logits, shares)], loss=nn.CrossEntropyLoss())
    assert figures == approx({"loss": functional.cross_entropy(*tokens(5, 1)).item(), "accuracy": 1})


def test_probabilities_are_over_the_axis_that_was_trained(tmp_path):
    torch.manual_seed(0)
    x, model = torch.randn(8, 2, 4, 6), nn.Conv2d(2, 3, 1)
    unseen = copy.deepcopy(model)
    rf.fit(model, [(x, (x > 0).sum(1))], checkpoint=tmp_path, verbose=False)
    loaded, _ = rf.load(tmp_path, model=nn.Conv2d(2, 3, 1))
    torch.testing.assert_close(rf.predict(loaded, x, probabilities=True), model(x).softmax(1))
    with pytest.warns(rf.DataWarning, match="class_axis=1"):
        rf.predict(unseen, x, probabilities=True)
    torch.testing.assert_close(rf.predict(unseen, x, probabilities=True, class_axis=1), unseen(x).softmax(1))


def test_labels_of_another_kind_get_no_accuracy():
    x, y = tensors(classes=2)
    for labels in (2 * y - 1, 2.0 * y - 1):
        assert list(rf.evaluate(network(), batched(x, labels), loss=nn.SoftMarginLoss())) == ["loss"]


@pytest.mark.parametrize(
    ("loss", "is_known"),
    [
        (nn.PoissonNLLLoss(), False),
        (nn.PoissonNLLLoss(log_input=False), True),
        (lambda output, y: (output.exp() - y * output).mean(), False),
        (lambda output, y: functional.mse_loss(output, y.log()), False),
        (lambda output, y: functional.mse_loss(output.log(), y.log()), True),
        (lambda output, y: functional.mse_loss(output, y) + 9 * output.square().mean(), True),
        (lambda output, y: torch.max(0.9 * (y - output), 0.1 * (output - y)).mean(), True),
    ],
)
def test_errors_are_given_only_in_the_labels_units(loss, is_known):
    y = torch.arange(1.0, 9)
    figures = rf.evaluate(nn.Identity(), batched(y + 0.5, y, size=4), loss=loss)
    assert figures.get("rmse") == (0.5 if is_known else None)
    assert rf.evaluate(nn.Identity(), [(y + 0.5, y)], loss=loss, outputs="amounts")["rmse"] == 0.5


def test_a_log_rate_is_named_wherever_it_would_be_taken_for_the_label(tmp_path):
    model, batches = network(), batched(tensors()[0], torch.arange(100.0) % 7)
    with pytest.warns(rf.DataWarning, match="may mean nothing"):
        rf.fit(model, batches, loss=nn.PoissonNLLLoss(), metrics=["mae"], verbose=False)
    with pytest.warns(rf.DataWarning, match="Pass that same loss="):
        assert list(rf.evaluate(model, batches)) == ["loss"]
    with pytest.warns(rf.DataWarning, match="not in the labels' terms"):
        rf.predict(model, batches, out=tmp_path / "out.csv")
    assert "rmse" in rf.fit(model, batches, verbose=False)


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, y: functional.cross_entropy(output[:, :-1].transpose(1, 2), y[:, 1:]),
        lambda output, y: functional.cross_entropy(output.transpose(1, 2), (y - 1).clamp_min(0)),
    ],
)
def test_a_loss_that_moves_the_labels_gets_no_accuracy(loss):
    assert list(rf.evaluate(nn.Identity(), [tokens(4, -1)], loss=loss)) == ["loss"]


def test_a_loss_with_a_last_layer_of_its_own_trains():
    def parts():
        return network(6), nn.LinearCrossEntropyLoss(6, 3)

    (model, loss), (plain, plain_loss), (x, y) = parts(), parts(), tensors(classes=3)
    y[:30] = -100
    optimizer = torch.optim.SGD([*model.parameters(), *loss.parameters()], 1)
    history = rf.fit(model, batched(x, y), loss=loss, optimizer=optimizer, gradient_accumulation_steps=9)
    (expected := plain_loss(plain(x), y)).backward()
    torch.optim.SGD([*plain.parameters(), *plain_loss.parameters()], 1).step()
    assert_alike(model, plain)
    assert_alike(loss, plain_loss)
    assert history["loss"] == approx([expected.item()]) and "accuracy" not in history


def test_watching_a_loss_calls_it_once_and_changes_nothing():
    def run(train):
        model, calls, scale = network(dropout=0.5), [], torch.ones(1)

        def loss(output, y):
            calls.append(scale.mul_(0.9).item())
            return (scale * (output.flatten() - y.flatten() + torch.randn(len(y)))).square().mean()

        train(model, loss)
        return model, calls

    def by_hand(model, loss):
        optimizer = torch.optim.Adam(model.parameters())
        for x, y in batched(*tensors()):
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()

    with unwarned():
        ours, theirs = run(lambda model, loss: rf.fit(model, batched(*tensors()), loss=loss)), run(by_hand)
    assert_alike(ours[0], theirs[0], 0)
    assert ours[1] == theirs[1]


@pytest.mark.long
def test_a_compiled_loss_is_watched_too():
    x, y = tensors(classes=3)
    y[:20] = 2
    for loss in (
        nn.CrossEntropyLoss(ignore_index=2),
        lambda o, y: functional.cross_entropy(o, y, ignore_index=2),
    ):
        figures = rf.evaluate(network(3), batched(x, y), loss=torch.compile(loss, backend="eager"))
        assert figures == approx(rf.evaluate(network(3), [(x, y)], loss=loss))


def test_the_positive_class_is_named_and_the_advice_works(write, capsys):
    path = write("a,y\n" + "".join(f"{row % 7},{'ok' if row % 20 else 'fraud'}\n" for row in range(400)))
    data, options = rf.read_csv(path, label="y"), {**QUICK, "metrics": ["f1", "recall"]}
    model = nn.Linear(1, 2)
    with pytest.warns(rf.DataWarning, match=r'95% .* positive class is "ok".* classes=\["ok", "fraud"\]'):
        assert rf.fit(model, data, **options | {"verbose": True})["recall"][-1] == 1
    assert 'the positive class is "ok"' in capsys.readouterr().out
    with pytest.warns(rf.DataWarning, match='positive class is "ok"'):
        rf.evaluate(model, data, metrics=["recall"])
    data = rf.read_csv(path, label="y", classes=["ok", "fraud"])
    assert rf.fit(nn.Linear(1, 2), data, **options)["recall"][-1] == 0


@pytest.mark.parametrize("squash", [torch.sigmoid, lambda output: output.detach().sigmoid()])
def test_what_a_step_makes_of_the_output_is_not_taken_for_the_models(squash, data, tmp_path):
    def step(model, batch):
        output = model(batch[0])[:, 0]
        return functional.binary_cross_entropy_with_logits(output, batch[1].float()), squash(output), batch[1]

    model = nn.Linear(3, 1)
    assert rf.fit(model, data, data, step=step, outputs="probabilities", **QUICK)["val_accuracy"][-1] > 0.95
    torch.testing.assert_close(
        rf.predict(model, data, probabilities=True)[:, 1:], model(data[:][0]).sigmoid()
    )


def test_what_a_model_remembers_is_held_against_what_it_gives_now(data):
    model, (x, y) = ending_in("Softmax"), data[:]
    rf.fit(model, data, outputs="probabilities", **QUICK)
    del model[1]
    torch.testing.assert_close(rf.predict(model, data, probabilities=True), model(x).softmax(1))
    assert rf.evaluate(model, data)["loss"] == approx(functional.cross_entropy(model(x), y).item())
    assert rf.fit(model, data, **QUICK)["loss"][-1] < 0.1
    with pytest.warns(rf.DataWarning, match="lie from 0 to 1"):
        rf.predict(model.append(nn.Softmax(1)), data, probabilities=True)


def test_a_model_that_squashes_only_in_evaluation_is_named(data):
    class Squashing(nn.Linear):
        def forward(self, x):
            return super().forward(x) if self.training else super().forward(x).sigmoid()

    with pytest.warns(rf.DataWarning, match="lie from 0 to 1"):
        rf.fit(Squashing(3, 1), data, data, **QUICK)


def ordinal(output, y):
    return functional.binary_cross_entropy_with_logits(output, (y[:, None] > torch.arange(3)).float())


def contrastive(output, y):
    return (torch.cdist(output, output) * (y[:, None] == y)).mean() + output.square().mean()


@pytest.mark.parametrize(
    ("loss", "outputs", "is_known"),
    [
        (ordinal, 3, False),
        (contrastive, 3, False),
        (lambda output, y: (output - y).square().mean(), 1, False),
        (lambda output, y: functional.softplus(output * (1 - 2 * y)).mean(), 1, True),
        (lambda output, y: (output.softmax(1) * (1 - torch.eye(3))[y]).sum(1).mean(), 3, True),
        (lambda output, y: functional.cross_entropy(output, y[: len(output)]), 3, True),
        (nn.MultiMarginLoss(), 3, True),
    ],
)
def test_accuracy_needs_a_loss_that_prefers_the_labels_own_output(loss, outputs, is_known):
    history = rf.fit(network(outputs), batched(*tensors(classes=max(2, outputs))), loss=loss, verbose=False)
    assert ("accuracy" in history) == is_known


def test_an_output_with_time_first_gets_no_accuracy():
    logits, y = tokens(4, -1)
    loss = lambda output, y: functional.cross_entropy(output.permute(1, 2, 0), y)  # noqa: E731
    assert list(rf.evaluate(nn.Identity(), [(logits.transpose(0, 1), y)], loss=loss)) == ["loss"]
