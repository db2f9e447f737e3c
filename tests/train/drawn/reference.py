"""The plain torch loop that `fit` must agree with. It runs in one process, and imports nothing of rowfeed."""

from collections import defaultdict
from types import SimpleNamespace

import torch

from tests.train.drawn import losses, parts
from tests.train.drawn.draws import CLASSES, OWN_FORMS


def trained(draw):
    model, loss = parts.model_of(draw), losses.loss_of(draw)
    train, val = (
        list(zip(*(parts.batches_of(draw, rank, part) for rank in range(draw.ranks)), strict=True))
        for part in ("train", "val")
    )
    optimizer = parts.optimizer_of(draw, model, loss)
    length = draw.first_epochs if draw.first_schedule_is_short else draw.epochs
    schedule, steps = parts.schedule_of(draw, length, optimizer), 0
    history, has_idle_epoch = defaultdict(list), False
    settled = draw.axis_at_a_tie if draw.ties == "all" else draw.axis

    for epoch in range(draw.epochs):
        if epoch == length:
            optimizer, schedule = _as_if_from_the_start(draw, model, loss, optimizer, steps)
        if draw.thaw and epoch == parts.THAW_EPOCH:
            parts.thaw(draw, model, optimizer)
        rate, before, seen = optimizer.param_groups[0]["lr"], weights_of(model, loss), []
        for start in range(0, draw.batches, draw.accumulation):
            update = [
                _forward(
                    draw, model, loss, batch, draw.axis_at_a_tie if epoch == index == 0 else settled, True
                )
                for index in range(start, min(start + draw.accumulation, draw.batches))
                for batch in train[index]
            ]
            seen += update
            total, divisor = sum(batch.total for batch in update), sum(batch.divisor for batch in update)
            if divisor == 0:
                continue
            optimizer.zero_grad()
            (total if draw.reduction == "sum" else total / divisor).backward()
            if draw.clipnorm:
                held = [weight for group in optimizer.param_groups for weight in group["params"]]
                torch.nn.utils.clip_grad_norm_(held, draw.clipnorm)
            optimizer.step()
            if schedule and draw.steps_each_update:
                schedule.step()
                steps += 1
        has_idle_epoch |= all(weight.equal(before[name]) for name, weight in weights_of(model, loss).items())

        validated = [_forward(draw, model, loss, batch, settled, False) for step in val for batch in step]
        figures = _figures(draw, validated)
        logs = _figures(draw, seen) | {f"val_{name}": value for name, value in figures.items()}
        for name, value in (logs | {"learning_rate": rate, "epoch": epoch + 1}).items():
            history[name].append(value)
        if schedule and not draw.steps_each_update:
            schedule.step(*([figures["loss"]] if draw.schedule == "plateau" else []))
            steps += 1

    predicted = _scores(draw, model(val[0][0][0]).detach(), settled)
    return SimpleNamespace(
        weights=weights_of(model, loss),
        history=dict(history),
        evaluated=figures,
        predicted=torch.cat([1 - predicted, predicted], 1) if draw.task == "binary" else predicted,
        has_idle_epoch=has_idle_epoch,
    )


def weights_of(model, loss):
    own = loss.state_dict() if isinstance(loss, losses.Tempered) else {}
    return {name: weight.clone() for name, weight in (model.state_dict() | own).items()}


def _as_if_from_the_start(draw, model, loss, old_optimizer, steps):
    optimizer = parts.optimizer_of(draw, model, loss)
    schedule = parts.schedule_of(draw, draw.epochs, optimizer)
    optimizer.zero_grad()
    for _ in range(steps):
        optimizer.step()  # moves nothing, but torch expects it before the schedule's
        schedule.step()
    optimizer.state = old_optimizer.state
    return optimizer, schedule


def _forward(draw, model, loss, batch, axis_at_a_tie, is_training):
    """One batch's total loss and divisor, and the scores and labels that its figures count."""
    x, y, *sample_weights = batch
    output, options = model(x), losses.options_of(draw)
    axis = axis_at_a_tie if draw.task == "tokens" and y.shape[1] == CLASSES else draw.axis
    given = loss.tempered(output) if draw.form == "temperature" else output
    if draw.has_classes:
        has_own_transpose = draw.form in ("overridden", *OWN_FORMS)
        given = given.movedim(draw.axis if has_own_transpose else axis, 1)
        kept = y != options.get("ignore_index", -100)
        shares = kept * options.get("weight", torch.ones(CLASSES))[y * kept].double()
    else:
        y = y.double().view_as(output)
        kept, shares = torch.ones(len(y), dtype=torch.bool), torch.ones_like(y)
    values = losses.function_of(draw)(given, y, reduction="none", **options)
    if shares.sum() > 0:  # the divisor here is torch's own
        assert torch.isclose(values.sum() / shares.sum(), losses.function_of(draw)(given, y, **options))

    factors = torch.ones_like(shares)
    if sample_weights:
        factors *= sample_weights[0].view(-1, *[1] * (y.dim() - 1))
    if draw.class_weight and is_training:
        factors *= torch.tensor(draw.class_weight)[y.long().clamp(0, CLASSES - 1)]
    return SimpleNamespace(
        total=(values * factors).sum() * (losses.OVERRIDDEN_SCALE if draw.form == "overridden" else 1),
        divisor=(shares * factors).sum().item(),
        rows=len(x),
        scores=_scores(draw, output.detach(), axis).movedim(axis, -1)[kept],
        labels=y[kept],
    )


def _scores(draw, output, axis):
    """Probabilities, or amounts."""
    if draw.gives_probabilities or draw.task in ("amounts", "signs", "counts"):
        return output
    return output.softmax(axis) if draw.has_classes else output.sigmoid()


def _figures(draw, batches):
    divisor = sum(batch.rows if draw.reduction == "sum" else batch.divisor for batch in batches)
    figures = {"loss": sum(batch.total.item() for batch in batches) / divisor}
    scores, labels = torch.cat([batch.scores for batch in batches]), torch.cat([b.labels for b in batches])
    if draw.task == "amounts" and draw.form != "temperature":  # whose outputs are not in the labels' units
        figures |= {"rmse": (scores - labels).square().mean().sqrt(), "mae": (scores - labels).abs().mean()}
    elif draw.task not in ("amounts", "signs", "counts"):
        figures["accuracy"] = (
            ((scores.argmax(1) if draw.has_classes else scores > 0.5) == labels).double().mean()
        )
    for name, metric in parts.metrics_of(draw).items():
        metric.update(*((scores[:, 0], labels[:, 0].long()) if draw.task == "binary" else (scores, labels)))
        figures[name] = metric.compute()
    return {name: float(value) for name, value in figures.items()}
