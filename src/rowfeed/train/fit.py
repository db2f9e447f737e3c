"""`fit`: the training loop."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

from torch import nn

from rowfeed.checking import checked
from rowfeed.data.stock.models import check_model
from rowfeed.errors import check_counts, whole_number
from rowfeed.loader.stock import loader_within, standing_in
from rowfeed.train.callbacks import Callback
from rowfeed.train.changed.sampling import check_not_raw
from rowfeed.train.loop.batches import (
    are_alike_on_ranks,
    evaluation_batches,
    training_batches,
    validation_sizes,
)
from rowfeed.train.loop.epochs import Epochs
from rowfeed.train.loop.given import (
    future_of,
    ordering_loader,
    schema_of,
    setting_of,
    source_of,
)
from rowfeed.train.loop.hooks import Hooks
from rowfeed.train.loop.interrupts import Interrupts
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.loop.run import TrainingRun
from rowfeed.train.loop.run_state import Validation
from rowfeed.train.metrics.epoch import EpochMetrics
from rowfeed.train.metrics.history import History
from rowfeed.train.metrics.metrics import MetricChoices, named_metrics
from rowfeed.train.metrics.monitor import Monitor
from rowfeed.train.metrics.progress import Progress
from rowfeed.train.objective.class_weights import ClassWeight, class_weights
from rowfeed.train.objective.losses import Loss, LossForm
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.objective import Objective
from rowfeed.train.provenance import (
    ClassAxis,
    GivenOutputs,
    check_encoding,
    check_labelled,
    classes_of,
    provenance_of,
    warn_of_raw_inputs,
    warn_of_unlike_parts,
)
from rowfeed.train.step.calling import unwrapped
from rowfeed.train.step.devices import Device, Precision, best_device, device_of, half_type, place
from rowfeed.train.step.modes import Modes
from rowfeed.train.step.optimization import Trainer
from rowfeed.train.step.optimizers import OptimizerChoice, OptimizerOptions, SchedulerChoice
from rowfeed.train.step.own_step import UserStep
from rowfeed.train.step.schedules import Interval
from rowfeed.train.step.step import Step

_RETRAINING = " To train the model on a new encoding on purpose, first: del model.rowfeed_provenance"


@checked
def fit(
    model: nn.Module,
    train: Any,
    val: Any = None,
    *,
    epochs: int = 1,
    batch_size: int | None = None,
    global_batch_size: int | None = None,
    lanes: int | None = None,
    max_tokens: int | None = None,
    shuffle: bool | Literal["full"] | None = None,
    seed: int = 0,
    num_workers: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    loss: Loss | None = None,
    outputs: GivenOutputs = None,
    class_axis: ClassAxis = None,
    class_weight: ClassWeight | None = None,
    metrics: MetricChoices = (),
    step: UserStep | None = None,
    optimizer: OptimizerChoice = None,
    learning_rate: float | None = None,
    scheduler: SchedulerChoice = None,
    scheduler_interval: Interval = None,
    gradient_accumulation_steps: int = 1,
    clipnorm: float | None = None,
    device: Device = None,
    mixed_precision: Precision = False,
    callbacks: Iterable[Callback] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int | None = None,
    verbose: bool | Literal[2, "auto"] = True,
) -> History:
    """Train `model`, validating after each epoch. Ranks from `torchrun` or `srun` train it together.

    >>> history = rf.fit(model, train, val, epochs=10, batch_size=256, checkpoint="runs/a")
    >>> history["val_loss"]

    Args:
        train, val: A data set or stream, a loader, or any iterable of batches. Those are `(x, y)`,
            `(x, y, w)`, or dicts with `labels` as transformers takes them.
        batch_size, max_tokens, shuffle, seed, num_workers: For the `Loader` that a data set gets. By default,
            batches of 32, shuffled unless they come from a generator.
        global_batch_size, lanes: For that `Loader` too: the rows in a step over all ranks. Each step then has
            the same rows and the same gradient on any number of ranks that divides `lanes`.
        steps_per_epoch: Batches in an epoch. Each epoch goes on where the last stopped.
        validation_steps: Validate on only so many batches.
        loss: By default, the task's: cross-entropy, binary cross-entropy for one logit, or squared error.
        outputs: What the model gives: "logits", "probabilities" or "amounts". The loss mostly tells.
        class_axis: Where the classes lie in an output for each token: 1 or -1. The shapes mostly tell.
        class_weight: "balanced", or a weight for each class. It applies to training only.
        metrics: Names such as "auc" or "f1", and torchmetrics objects, beside the task's own figures.
        step: `step(model, batch)` returns the loss, a mean, in place of `loss(model(x), y)`.
        optimizer: A torch optimizer, or its class. By default Adam, at `learning_rate` or else 0.001.
        scheduler: A torch scheduler, or a function that makes one from the optimizer.
        scheduler_interval: "epoch" or "step". By default "epoch", but "step" for one-cycle and cyclic ones.
        gradient_accumulation_steps: Batches in each update of the weights.
        clipnorm: The largest norm that all gradients together may have.
        device: By default the model's, if it is on a GPU; else CUDA, MPS or the CPU, whichever there is.
        mixed_precision: True, "bfloat16" or "float16".
        verbose: Whether to show progress. Keras's 2 and "auto" mean True.
        checkpoint: A folder, saved to after each epoch, every `checkpoint_every` batches, and on SIGTERM or
            Ctrl-C. The same call goes on from there, and `rf.load` reads the model from it.
    """
    whole_number("epochs", epochs)
    check_counts(
        steps_per_epoch=steps_per_epoch, validation_steps=validation_steps, checkpoint_every=checkpoint_every
    )
    if checkpoint_every is not None and checkpoint is None:
        raise ValueError("checkpoint_every= needs a folder to save to. Pass checkpoint= too.")
    val = loader_within(val)
    known, schema = provenance_of(model), schema_of(train)
    check_encoding(known.schema if known.trained else None, train, "this data", _RETRAINING)
    warn_of_unlike_parts(train)
    check_encoding(schema or known.schema, val, "the validation data")
    warn_of_raw_inputs(known, train, "this data")
    warn_of_raw_inputs(known, val, "the validation data")
    if step is None:
        check_not_raw(schema, train, "Without step=, fit")
        check_not_raw(schema_of(val), val, "Without step=, validation")
        check_labelled(schema, val, "The validation data")
        check_model(unwrapped(model), schema)
    recipe = OptimizerOptions(
        optimizer, learning_rate, scheduler, scheduler_interval, gradient_accumulation_steps, clipnorm
    )
    device = place(model, device or (best_device() if device_of(model).type == "cpu" else None))
    half, named, rank_group = half_type(mixed_precision, device), named_metrics(metrics), RankGroup()
    task, classes = schema.task if schema else None, classes_of(schema)
    if step is not None and class_weight is not None:
        raise ValueError("step= computes the loss itself, so class_weight= would have no effect.")
    weights = None if class_weight is None else class_weights(class_weight, classes, source_of(train))
    form, meaning = LossForm(loss), Meaning(model, task, classes, outputs, class_axis, trains=True)
    training = Step(Objective(form, meaning, weights), device, half, step, train)

    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts(enabled=checkpoint is not None))
        sharing = {"global_batch_size": global_batch_size, "lanes": lanes}
        options = {"max_tokens": max_tokens, "seed": seed, "num_workers": num_workers}
        batches = stack.enter_context(
            training_batches(train, device, batch_size, shuffle, **sharing, **options)
        )
        validation = None
        if val is not None:
            sizes = validation_sizes(batches, val, batch_size)
            is_chosen = batch_size is not None or global_batch_size is not None
            held_out = stack.enter_context(
                evaluation_batches(
                    val, device, is_chosen=is_chosen, steps=validation_steps, num_workers=num_workers, **sizes
                )
            )
            scoring = Step(Objective(form, meaning), device, half, step, val)
            epoch_metrics = EpochMetrics(scoring.objective, named, training=False, future=future_of(schema))
            validation = Validation(held_out, scoring, epoch_metrics, validation_steps)
        is_global = setting_of(batches, "global_batch_size")
        stand_in = stack.enter_context(standing_in(ordering_loader(batches))) if is_global else None
        position = Epochs(batches, steps_per_epoch, device)
        is_even = are_alike_on_ranks(batches, rank_group) and training.weighs_rows_alike
        has_equal_mass = position.is_batch_full if is_even else lambda: False
        trainer = Trainer(model, training, recipe, rank_group, stand_in, has_equal_mass)
        params = {"epochs": epochs, "steps": position.length, "verbose": verbose}
        run = TrainingRun(
            model=model,
            schema=schema,
            step=training,
            trainer=trainer,
            modes=Modes(model),
            last_epoch=epochs,
            epochs=position,
            epoch_metrics=EpochMetrics(training.objective, named, training=True, future=future_of(schema)),
            validation=validation,
            hooks=Hooks(callbacks, model=model, optimizer=trainer.optimizer, params=params),
            rank_group=rank_group,
            interrupts=interrupts,
            progress=Progress(epochs, shown=bool(verbose) and rank_group.leads),
            monitor=Monitor(device, rank_group, position.length),
            folder=None if checkpoint is None else Path(checkpoint),
            checkpoint_every=checkpoint_every,
        )
        _loop(stack.enter_context(closing(run)), epochs)
    return run.history


def _loop(run: TrainingRun, epochs: int) -> None:
    run.begin()
    while run.epoch < epochs and not run.stopped:
        run.begin_epoch()
        for batch in run.batches():
            if run.hooks.each_batch:
                run.before_step()
            if not run.after_step(batch, run.trainer.train_on(batch)):
                break
        measured = run.finish_steps()
        run.finish_epoch(run.validate() | measured)
    run.end()
