"""What a model remembers of its data, so that data encoded in another way is refused."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from torch import nn

from rowfeed.errors import DataError, listed, warn
from rowfeed.schema.features.target import Label, Task
from rowfeed.schema.features.texts.target import target_texts
from rowfeed.schema.schema import Schema
from rowfeed.train.changed.sampling import changes_batches
from rowfeed.train.loop.given import future_of, schema_of, schemas_of
from rowfeed.train.step.calling import unwrapped

ATTRIBUTE = "rowfeed_provenance"

GivenOutputs: TypeAlias = Literal["logits", "probabilities", "amounts"] | None
Outputs: TypeAlias = GivenOutputs | Literal["other"]
"""With "other", only the loss knows how they answer the labels, as with a log rate or an embedding."""
ClassAxis: TypeAlias = Literal[1, -1] | None


@dataclass(frozen=True)
class Provenance:
    """`task` is the one that the loss implied. A model that is not `trained` was only built for `schema`.

    With `changed_inputs`, it was built for what a user's code made of the schema's `x`. `outputs` and
    `class_axis` are None until they are settled; release 0.1 kept only `gives_probabilities`.
    """

    schema: Schema | None = None
    task: Task | None = None
    gives_probabilities: bool = False
    trained: bool = False
    changed_inputs: bool = False
    outputs: Outputs = None
    class_axis: int | None = None


def provenance_of(model: nn.Module) -> Provenance:
    found: Provenance = getattr(unwrapped(model), ATTRIBUTE, Provenance())
    return found


def remember(model: nn.Module, provenance: Provenance) -> None:
    """Kept as an attribute, which follows the model through `deepcopy` and pickling."""
    setattr(unwrapped(model), ATTRIBUTE, provenance)


def classes_of(schema: Schema | None) -> list[Label]:
    return (schema and schema.classes) or []


def check_encoding(expected: Schema | None, data: object, what: str, other_way: str = "") -> None:
    """Refuse `data` unless each part encodes as `expected` does. Of an unknown one, nothing can be said."""
    for found in schemas_of(data):
        if expected and (difference := expected.difference(found)):
            raise DataError(
                f"The model's training data and {what} are encoded differently, in {difference}. The results "
                "would be wrong. Read it with like=train, or with like=schema for the schema that rf.load "
                f"returns.{other_way}"
            )


def check_labelled(expected: Schema | None, data: object, what: str) -> None:
    """Refuse data that was read with `like=` from a file that lacks the label."""
    found = schema_of(data)
    if found and not found.target and future_of(found):
        raise ValueError(f"{what} is of forecasts, whose future has no labels to compare the outputs with.")
    if expected and found and expected.media_columns and target_texts(expected) and not target_texts(found):
        raise ValueError(
            f"{what} has no text {listed(target_texts(expected))} to compare the outputs with. If it is "
            "stored under another name, pass text_target= when reading."
        )
    if expected and expected.mask and found and not found.mask:
        raise ValueError(
            f"{what} has no mask {listed(expected.mask.columns)} to compare the outputs with. If it is "
            "stored under another name, pass mask= when reading."
        )
    if expected and expected.target and found and not found.target:
        raise ValueError(
            f"{what} has no label {listed(expected.target.names)} to compare the outputs with. If it is "
            "stored apart or under another name, pass label= when reading."
        )


def warn_of_unlike_parts(data: object) -> None:
    """A warning, since each part may be meant to have statistics of its own."""
    schemas = schemas_of(data)
    if difference := next(filter(None, (schemas[0].difference(other) for other in schemas[1:])), None):
        warn(
            f"The parts of the training data are encoded differently, in {difference}. Read the later ones "
            "with like= the first, or pass all the files to one reader."
        )


def warn_of_raw_inputs(known: Provenance, data: object, what: str, *, is_raw: bool = False) -> None:
    """A warning, since the data may have been changed beforehand, or the code may only augment."""
    if known.changed_inputs and (is_raw or (schema_of(data) and not changes_batches(data))):
        warn(
            f"The model was made for inputs that your code had changed, and none runs on {what}. The results "
            "will be wrong unless that code only augments. Give it the same transform, maps and collate_fn."
        )
