"""What a seed draws, and the refusal or warnings that such a run must meet."""

import random
from dataclasses import dataclass, replace

CLASSES = 4
TORCH_FORMS = ("module", "function", "partial", "subclass", "overridden")
OWN_FORMS = ("lambda", "handwritten", "temperature")
ANY_FORM = ("default", *TORCH_FORMS, *OWN_FORMS)

# A model's ending, the loss's formula, and the forms in which `fit` may be given that formula.
FOR_CLASSES = [
    *2 * [("logits", "cross_entropy", ANY_FORM)],
    ("log_softmax", "nll_loss", TORCH_FORMS + OWN_FORMS),
    ("softmax", "nll_of_log", ("default", *OWN_FORMS)),
    ("softmax", "cross_entropy", ("default", *TORCH_FORMS, "lambda")),
]
FOR_FLAGS = [
    *2 * [("logits", "binary_cross_entropy_with_logits", ANY_FORM)],
    *2 * [("sigmoid", "binary_cross_entropy", ANY_FORM)],
    ("sigmoid", "binary_cross_entropy_with_logits", ("default", *TORCH_FORMS, "lambda")),
]
TASKS = {
    "classes": FOR_CLASSES,
    "tokens": FOR_CLASSES,
    "binary": FOR_FLAGS,
    "multilabel": FOR_FLAGS,
    "amounts": [("logits", "mse_loss", ANY_FORM), ("logits", "huber_loss", (*TORCH_FORMS, "lambda"))],
    "signs": [("logits", "soft_margin_loss", (*TORCH_FORMS, "lambda"))],
    "counts": [("logits", "poisson_nll_loss", (*TORCH_FORMS, "lambda"))],
}
ON_PROBABILITIES = ("nll_of_log", "binary_cross_entropy")
AS_LONG_AS_THE_RUN = ("cosine", "polynomial", "one_cycle", "chained")
SCHEDULES = (*AS_LONG_AS_THE_RUN, "exponential", "from_zero", "cyclic", "sequential", "plateau")
UNREDUCED = "reduction|unreduced|each row"


@dataclass
class Draw:
    seed: int
    ranks: int
    task: str
    ending: str
    formula: str
    form: str
    ending_is_module: bool = True
    outputs: str | None = None
    columns: int = 1
    float_labels: bool = False
    axis: int = -1
    class_axis: int | None = None
    ties: str | None = None  # which batches have as many tokens as classes: "first", "later" or "all"
    repeats_options: bool = False  # whether `evaluate` and `predict` are told what `fit` was told
    reduction: str = "mean"
    loss_weight: bool = False
    smoothing: bool = False
    ignored: int | None = None
    holds_temperature: bool = True
    sample_weights: bool = False
    class_weight: tuple | None = None
    empty_batches: bool = False
    epochs: int = 2
    batches: int = 2
    accumulation: int = 1
    clipnorm: float | None = None
    optimizer: str = "sgd"
    optimizer_is_built: bool = True
    schedule: str | None = None
    interval: str | None = None
    thaw: str | None = None
    frozen_norm: bool = False
    rare_weight: bool = False
    metrics: bool = False
    first_epochs: int | None = None
    first_schedule_is_short: bool = False
    crash_after: int | None = None
    checkpoint_every: int | None = None

    @property
    def has_classes(self):
        return self.task in ("classes", "tokens")

    @property
    def gives_probabilities(self):
        return self.formula in ON_PROBABILITIES

    @property
    def is_squashed_twice(self):
        return self.ending in ("sigmoid", "softmax") and not self.gives_probabilities

    @property
    def axis_is_given(self):
        """By the option, or by a loss that hands the output itself to one of torch's."""
        return self.class_axis or (self.form in ("lambda", "overridden") and self.formula != "nll_of_log")

    @property
    def axis_at_a_tie(self):
        """The class axis that is taken until a batch's shapes settle it."""
        if self.axis_is_given or self.ties not in ("first", "all"):
            return self.axis
        return 1 if self.form in ("partial", "subclass") else -1

    @property
    def updates(self):
        return -(-self.batches // self.accumulation)

    @property
    def steps_each_update(self):
        by_default = self.schedule in ("one_cycle", "cyclic", "chained", "sequential")
        return self.interval == "step" if self.interval else by_default


def drawn(seed, ranks=1):
    rng = random.Random(f"{seed} on {ranks}")
    task = rng.choices(list(TASKS), [5, 8, 3, 3, 3, 1, 1])[0]
    ending, formula, forms = rng.choice(TASKS[task])
    draw = Draw(seed, ranks, task, ending, formula, rng.choice(forms))
    for fill in (_draw_outputs, _draw_loss, _draw_updates, _draw_resume):
        fill(draw, rng)
    return draw


def _draw_outputs(draw, rng):
    draw.ending_is_module, draw.repeats_options = rng.random() < 0.7, rng.random() < 0.3
    if draw.gives_probabilities and (draw.form == "default" or rng.random() < 0.2):
        draw.outputs = "probabilities"
    elif not draw.gives_probabilities and draw.task in ("classes", "tokens", "binary") and rng.random() < 0.2:
        draw.outputs = "logits"
    several = draw.task == "multilabel" or (draw.task == "amounts" and rng.random() < 0.5)
    draw.columns = CLASSES if draw.has_classes else 3 if several else 1
    # Floats are amounts, unless one of torch's losses says otherwise.
    draw.float_labels = draw.form not in ("default", "handwritten") and rng.random() < 0.5
    if draw.task == "tokens":
        draw.axis, draw.ties = rng.choice([1, -1]), rng.choice([None, "first", "later", "all"])
        draw.class_axis = rng.choice([None, None, draw.axis])
    draw.metrics = draw.task not in ("signs", "counts") and rng.random() < 0.4


def _draw_loss(draw, rng):
    takes_options = draw.form not in ("default", "function", "handwritten")
    if draw.form not in ("default", "function"):
        draw.reduction = rng.choice(["mean", "mean", "sum", "none"])
    draw.loss_weight = (
        takes_options and (draw.has_classes or draw.task == "multilabel") and rng.random() < 0.4
    )
    draw.smoothing = takes_options and draw.formula == "cross_entropy" and rng.random() < 0.2
    if draw.has_classes:
        draw.ignored = rng.choice([None, -100, -100, *([0, 255] if takes_options else [])])
    draw.holds_temperature = rng.random() < 0.8
    draw.sample_weights, draw.empty_batches = rng.random() < 0.35, rng.random() < 0.5
    if (draw.has_classes or draw.task == "binary") and rng.random() < 0.25:
        draw.class_weight = (rng.choice([0.0, 0.5, 0.5]), 2.0, 1.0, 0.25)[: max(draw.columns, 2)]


def _draw_updates(draw, rng):
    draw.epochs, draw.batches, draw.accumulation = rng.randint(2, 4), rng.randint(2, 5), rng.randint(1, 3)
    draw.clipnorm, draw.optimizer = rng.choice([None, None, 0.3]), rng.choice(["sgd", "momentum", "adamw"])
    draw.frozen_norm, draw.rare_weight = rng.random() < 0.25, rng.random() < 0.4
    draw.thaw = rng.choice([None, None, None, None, "held", "added"])
    draw.optimizer_is_built = draw.form == "temperature" or draw.thaw == "added" or rng.random() < 0.5
    if draw.thaw == "added":  # torch's other schedules cannot take a new group
        draw.schedule = rng.choice([None, "exponential"])
    elif rng.random() < 0.75:
        draw.schedule = "rising_plateau" if rng.random() < 0.04 else rng.choice(SCHEDULES)
    if draw.schedule and "plateau" not in draw.schedule:
        draw.interval = rng.choice([None, None, "step", "epoch"])


def _draw_resume(draw, rng):
    where = rng.choice([None, "after an epoch", "within an epoch"])
    if where == "after an epoch":
        draw.first_epochs = rng.randrange(1, draw.epochs)
        draw.first_schedule_is_short = draw.schedule in AS_LONG_AS_THE_RUN and rng.random() < 0.7
    elif where == "within an epoch":
        draw.crash_after, draw.checkpoint_every = (
            rng.randrange(1, draw.epochs * draw.batches),
            rng.randint(1, 3),
        )


def refusals(draw):
    """Patterns, of which the ValueError must match one. With none, the draw must train."""
    weighted = draw.sample_weights or draw.class_weight
    reasons = {
        UNREDUCED: weighted and draw.form in OWN_FORMS and draw.reduction != "none",
        "ReduceLROnPlateau": draw.schedule == "rising_plateau",
    }
    return [pattern for pattern, holds in reasons.items() if holds]


def warnings_of(draw, has_idle_epoch):
    """A pattern for each DataWarning that `fit` must give."""
    unsettled = draw.ties == "all" and not draw.axis_is_given
    reasons = {
        'outputs="probabilities"': draw.is_squashed_twice and not draw.outputs,
        "class_axis=": unsettled or draw.axis_at_a_tie != draw.axis,
        "optimizer=": draw.form == "temperature" and not draw.holds_temperature,
        "metrics=": draw.metrics and draw.task == "amounts" and draw.form == "temperature",
        "scheduler_interval=": _seems_to_count_updates(draw),
        "changed no weight|rate of 0": has_idle_epoch,
    }
    return [pattern for pattern, holds in reasons.items() if holds]


def _seems_to_count_updates(draw):
    """Whether the epochs that the schedule counts happen to equal the updates of the first call."""
    is_unsaid = draw.schedule in ("cosine", "polynomial") and not draw.interval
    return (
        is_unsaid
        and not draw.first_schedule_is_short
        and draw.epochs == (draw.first_epochs or 0) * draw.updates
    )


def with_advice(draw):
    """The draw, and if it is refused or warned of, the same as a user would mend it."""
    mended = replace(draw)
    if UNREDUCED in refusals(draw):
        mended.reduction = "none"
    if draw.schedule == "rising_plateau":
        mended.schedule = "plateau"
    if "class_axis=" in warnings_of(draw, False):
        mended.class_axis = draw.axis
    if draw.is_squashed_twice and draw.form == "default" and not draw.outputs:
        mended.outputs = "probabilities"
        mended.formula = "nll_of_log" if draw.has_classes else "binary_cross_entropy"
    return [draw] if mended == draw else [draw, mended]
