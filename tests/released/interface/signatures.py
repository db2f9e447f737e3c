"""The public names and their parameters, and what counts as breaking them."""

import inspect
from typing import Unpack, get_args, get_origin, get_type_hints

import torch

import rowfeed as rf

_CALLBACKS = ["Callback", "EarlyStopping", "ModelCheckpoint", "ReduceLROnPlateau", "CSVLogger", "TensorBoard"]
_MEMBERS = {
    "Dataset": "__len__ __getitem__ split subset with_transform map without_augmentation cache labels column "
    "records bad_rows schema fingerprint",
    "Stream": "__iter__ schema bad_rows with_transform map shuffle",
    "Schema": "numeric categorical label task classes num_features cardinalities vocab_size encode to_json "
    "from_json numbers categories text image array target weight standardize one_hot missing na_values "
    "decimal thousands columns",
    "Loader": "__len__ __iter__ __enter__ __exit__ set_epoch state_dict load_state_dict close dataset "
    "as_dataloader for_evaluation batch_size schema world_size",
    "DataError": "path line row column",
    "Callback": "on_train_begin on_train_end on_epoch_begin on_epoch_end on_train_batch_begin "
    "on_train_batch_end on_batch_begin on_batch_end on_test_begin on_test_end state_dict load_state_dict "
    "model optimizer params",
    "History": "plot last to_json",
    "Profile": "bottleneck verdict advice setting rows_per_second stages trials as_dict",
}
_WITHOUT_A_PUBLIC_CONSTRUCTOR = {"Dataset", "Stream", "DataWarning"}
REQUIRED, UNSTATED = "required", "unstated"


def public_signatures():
    """By name, the parameters of what can be called, and None for all else."""
    found = {
        name: None if name in _WITHOUT_A_PUBLIC_CONSTRUCTOR else parameters(getattr(rf, name))
        for name in rf.__all__
    }
    found |= {f"callbacks.{name}": parameters(getattr(rf.callbacks, name)) for name in _CALLBACKS}
    found["models.default"] = parameters(rf.models.default)
    for owner, instance in _instances().items():
        for member in _MEMBERS[owner].split():
            if hasattr(instance, member):
                value = getattr(instance, member)
                found[f"{owner}.{member}"] = parameters(value) if inspect.isroutine(value) else None
    return found


def _instances():
    """Members are looked up on instances, where a property and an attribute are the same."""
    data = rf.read_npy("x.npy", label="y.npy")
    loader, callback = rf.Loader(data), rf.callbacks.Callback()
    return {
        "Dataset": data,
        "Stream": rf.read_csv("table.csv", streaming=True),
        "Schema": data.schema,
        "Loader": loader,
        "DataError": rf.DataError("bad"),
        "Callback": callback,
        "History": rf.fit(torch.nn.Linear(3, 3), data, callbacks=[callback], device="cpu", verbose=False),
        "Profile": rf.profile(loader, seconds=0.01, verbose=False),
    }


def parameters(function):
    """`{name: [kind, default]}` in order. The keys of `**options: Unpack[...]` count as keywords."""
    if not callable(function):
        return None
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and (keys := _unpacked_keys(function, name)):
            found |= {key: ["KEYWORD_ONLY", UNSTATED] for key in keys}
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found["*" if parameter.kind is parameter.VAR_POSITIONAL else "**"] = ["VARIADIC", UNSTATED]
        else:
            default = REQUIRED if parameter.default is parameter.empty else repr(parameter.default)
            found[name] = [parameter.kind.name, default]
    return found


def _unpacked_keys(function, name):
    hint = get_type_hints(function).get(name)
    if get_origin(hint) is not Unpack:
        return []
    (options,) = get_args(hint)
    return sorted(options.__required_keys__ | options.__optional_keys__)


def breaks(released, current):
    """How a call that worked with the `released` parameters could fail or differ with the `current` ones."""
    if released is None or current is None:
        return [] if released is None else ["can no longer be called"]
    problems = [
        f"{name} is new and required"
        for name, (_, default) in current.items()
        if name not in released and default == REQUIRED
    ]
    for position, (name, (kind, default)) in enumerate(released.items()):
        if name not in current:
            problems.append(f"{name} is gone")
            continue
        new_kind, new_default = current[name]
        if new_kind != kind:
            problems.append(f"{name} was {kind} and is {new_kind}")
        elif (kind.startswith("POSITIONAL") or name == "*") and list(current).index(name) != position:
            problems.append(f"{name} has moved")
        if new_default != default and (default != UNSTATED or new_default == REQUIRED):
            problems.append(f"the default of {name} was {default} and is {new_default}")
    return problems
