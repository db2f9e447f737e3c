"""A trained model on disk: one safetensors file that also holds all that is needed to use the weights."""

import json
import os
from collections import OrderedDict
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from rowfeed.checking import checked
from rowfeed.errors import DataError, check_format, quoted
from rowfeed.schema.schema import Schema
from rowfeed.storage.atomic import replacing
from rowfeed.train.metrics.history import History
from rowfeed.train.networks import NETWORKS
from rowfeed.train.provenance import Provenance, provenance_of, remember
from rowfeed.train.step.calling import unwrapped

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"

_TORCH_SUFFIXES = (".pt", ".pth")  # such a name promises a file that `torch.load` reads
_DAMAGE = (SafetensorError, UnpicklingError, EOFError, RuntimeError, LookupError, TypeError, ValueError)


@checked
def load(path: str | os.PathLike[str], *, model: nn.Module | None = None) -> tuple[nn.Module, Schema]:
    """A trained model, in evaluation mode, and the schema of its training data. No code in the files is run.

    `path` is the folder of `rowfeed train --out` or `fit(checkpoint=)`, or a `ModelCheckpoint`'s file.
    One of `models.default` is rebuilt; for your own, pass a fresh one as `model=` to be given the weights.

    >>> model, schema = rf.load("runs/a")
    >>> rf.predict(model, rf.read_csv("test.csv", like=schema), out="predictions.csv")
    """
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise FileNotFoundError(
            f"There is no saved model at {file}. `rowfeed train --out DIR` and fit(checkpoint=DIR) write one."
        )
    weights, facts = _read(file)
    if model is None:
        if facts["network"] not in NETWORKS:
            raise ValueError(
                f"{path} holds the weights of a {quoted(facts['class'])}, which rowfeed cannot build. Pass a "
                "fresh one: rf.load(path, model=...)."
            )
        model = NETWORKS[facts["network"]](**facts["arguments"])
    try:
        unwrapped(model).load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit this model. {error}") from None
    schema = Schema.from_json(facts["schema"]) if facts["schema"] else None
    changed = facts.get("changed_inputs", False)
    remember(
        model,
        Provenance(schema, facts["task"], facts["gives_probabilities"], trained=True, changed_inputs=changed),
    )
    return model.eval(), schema or Schema()


def save_model(model: nn.Module, file: Path) -> None:
    model, known = unwrapped(model), provenance_of(model)
    is_ours = NETWORKS.get(type(model).__name__) is type(model)
    facts = {
        "format": FORMAT_VERSION,
        "class": type(model).__name__,
        "network": type(model).__name__ if is_ours else None,
        "arguments": model.arguments if is_ours else None,
        "schema": known.schema and known.schema.to_json(),
        "task": known.task,
        "gives_probabilities": known.gives_probabilities,
        **({"changed_inputs": True} if known.changed_inputs else {}),
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    weights, metadata = copied_weights(model), {"rowfeed": json.dumps(facts)}
    with replacing(file) as draft, open(draft, "wb") as opened:
        if file.suffix in _TORCH_SUFFIXES:
            state = OrderedDict(weights)
            vars(state)["_metadata"] = metadata  # where `load_state_dict` lets other facts lie
            torch.save(state, opened)
        else:
            opened.write(save(weights, metadata))


def save_run(folder: Path, model: nn.Module, history: History) -> None:
    """The model, with its schema and history beside it for people and other programs to read."""
    save_model(model, folder / FILE_NAME)
    schema = provenance_of(model).schema or Schema()
    for name, text in (("schema.json", schema.to_json()), ("history.json", history.to_json())):
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


def copied_weights(model: nn.Module) -> dict[str, Tensor]:
    """Copies on the host. Tied weights come apart, as safetensors needs."""
    weights = unwrapped(model).state_dict().items()
    return {key: part.to("cpu", copy=True).contiguous() for key, part in weights if isinstance(part, Tensor)}


def _read(file: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights, and the facts about them."""
    try:
        if file.suffix in _TORCH_SUFFIXES:
            weights = torch.load(file, map_location="cpu", weights_only=True)
            metadata = vars(weights)["_metadata"]
        else:
            with safe_open(file, "pt") as opened:
                weights, metadata = load_file(file), opened.metadata()
        facts = json.loads(metadata["rowfeed"])
        version = facts["format"]
    except _DAMAGE as error:
        raise DataError("this is damaged, or is not a model that rowfeed saved.", path=str(file)) from error
    check_format("model", version, FORMAT_VERSION, str(file))
    return weights, facts
