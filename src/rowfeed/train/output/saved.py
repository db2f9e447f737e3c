"""A trained model on disk: one safetensors file that also holds all that is needed to use the weights."""

import json
import os
from collections import OrderedDict
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, BinaryIO

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as safetensors_bytes
from torch import nn

from rowfeed.checking import checked
from rowfeed.errors import DataError, check_format, quoted
from rowfeed.schema.schema import Schema
from rowfeed.storage.atomic import replacing
from rowfeed.train.metrics.history import History
from rowfeed.train.networks import NETWORKS
from rowfeed.train.output.packing import MARK, JsonPacker, Packer, fits_safetensors, unpacked
from rowfeed.train.output.weights import copied_weights, load_plain_state
from rowfeed.train.provenance import Provenance, provenance_of, remember
from rowfeed.train.step.calling import unwrapped

FORMAT_VERSION = 2  # only where a value had to be taken apart; any other model has format 1
FILE_NAME = "model.safetensors"

_OPTIONAL_FACTS = ("changed_inputs", "outputs", "class_axis")
_TORCH_SUFFIXES = (".pt", ".pth")  # such a name promises a file that `torch.load` reads
_DAMAGE = (SafetensorError, UnpicklingError, EOFError, RuntimeError, LookupError, TypeError, ValueError)


@checked
def save(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write the weights, and what the model remembers of its data, for `load`.

    `path` is a folder, or a file that ends in .safetensors, .pt or .pth. On several ranks, call it on one.

    >>> rf.save(model, "runs/a")
    """
    is_file = Path(path).suffix in (".safetensors", *_TORCH_SUFFIXES)
    save_model(model, Path(path) if is_file else Path(path) / FILE_NAME)


@checked
def load(path: str | os.PathLike[str], *, model: nn.Module | None = None) -> tuple[nn.Module, Schema]:
    """A trained model, in evaluation mode, and the schema of its training data. No code in the files is run.

    `path` is from `save`, `rowfeed train --out`, `fit(checkpoint=)` or a `ModelCheckpoint`.
    One of `models.default` is rebuilt; for your own, pass a fresh one as `model=` to be given the weights.

    >>> model, schema = rf.load("runs/a")
    >>> rf.predict(model, rf.read_csv("test.csv", like=schema), out="predictions.csv")
    """
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise FileNotFoundError(
            f"There is no saved model at {file}. rf.save, fit(checkpoint=DIR) and `rowfeed train --out DIR` "
            "write one."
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
        load_plain_state(model, weights)
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit this model. {error}") from None
    schema = Schema.from_json(facts["schema"]) if facts["schema"] else None
    later = {name: facts[name] for name in _OPTIONAL_FACTS if name in facts}
    remember(model, Provenance(schema, facts["task"], facts["gives_probabilities"], trained=True, **later))
    return model.eval(), schema or Schema()


def save_model(model: nn.Module, file: Path) -> None:
    model, known = unwrapped(model), provenance_of(model)
    is_ours = NETWORKS.get(type(model).__name__) is type(model)
    facts = {
        "format": 1,
        "class": type(model).__name__,
        "network": type(model).__name__ if is_ours else None,
        "arguments": model.arguments if is_ours else None,
        "schema": known.schema and known.schema.to_json(),
        "task": known.task,
        "gives_probabilities": known.gives_probabilities,
        **{name: fact for name in _OPTIONAL_FACTS if (fact := getattr(known, name))},
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    write = _write_for_torch if file.suffix in _TORCH_SUFFIXES else _write_safetensors
    with replacing(file) as draft, open(draft, "wb") as opened:
        write(opened, dict(copied_weights(model)), facts)


def save_run(folder: Path, model: nn.Module, history: History) -> None:
    """The model, with its schema and history beside it for people and other programs to read."""
    save_model(model, folder / FILE_NAME)
    schema = provenance_of(model).schema or Schema()
    for name, text in (("schema.json", schema.to_json()), ("history.json", history.to_json())):
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


def _write_for_torch(file: BinaryIO, weights: dict[str, Any], facts: dict[str, Any]) -> None:
    packer = Packer()
    state = OrderedDict(packer.pack(weights, "/model"))
    if packer.is_marked:
        facts = facts | {"format": FORMAT_VERSION}
    vars(state)["_metadata"] = {"rowfeed": json.dumps(facts)}  # where `load_state_dict` lets other facts lie
    torch.save(state, file)


def _write_safetensors(file: BinaryIO, weights: dict[str, Any], facts: dict[str, Any]) -> None:
    """What is no dense tensor, such as extra state or a sparse buffer, lies among the facts as "others"."""
    tensors = {key: part for key, part in weights.items() if fits_safetensors(part)}
    if others := {key: part for key, part in weights.items() if key not in tensors}:
        packer = JsonPacker()
        facts = facts | {"format": FORMAT_VERSION, "others": packer.pack(others, "/model")}
        # safetensors refuses tensors that share memory.
        tensors |= {name: part.cpu().contiguous().clone() for name, part in packer.tensors.items()}
    file.write(safetensors_bytes(tensors, {"rowfeed": json.dumps(facts)}))


def _read(file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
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
        if version == FORMAT_VERSION:
            weights = _unpacked_weights(weights, facts)
    except _DAMAGE as error:
        raise DataError("this is damaged, or is not a model that rowfeed saved.", path=str(file)) from error
    check_format("model", version, FORMAT_VERSION, str(file))
    return dict(weights), facts


def _unpacked_weights(stored: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
    weights = {key: unpacked(part, {}) for key, part in stored.items() if not key.startswith(MARK)}
    return {**weights, **unpacked(facts.get("others", {}), stored)}
