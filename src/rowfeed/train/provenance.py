"""What a model remembers of its data, so that data encoded in another way is refused."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from torch import nn

from rowfeed.errors import DataError, warn
from rowfeed.schema.features.target import Label, Task
from rowfeed.schema.schema import Schema
from rowfeed.train.changed.sampling import changes_batches
from rowfeed.train.loop.batches import schema_of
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


def check_encoding(expected: Schema | None, found: Schema | None, what: str, other_way: str = "") -> None:
    """Refuse `found` unless it encodes as `expected` does. Where either is unknown, nothing can be said."""
    if expected and found and (difference := expected.difference(found)):
        raise DataError(
            f"The model's training data and {what} are encoded differently, in {difference}. The results "
            "would be wrong. Read it with like=train, or with like=schema for the schema that rf.load "
            f"returns.{other_way}"
        )


def warn_of_unlike_parts(schemas: list[Schema]) -> None:
    """A warning, since each part may be meant to have statistics of its own."""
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
