"""Every reader option as a flag, for each command that opens data."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, get_args

import typer

import rowfeed
from rowfeed.cli.flag_table import FLAGS, FORMATS, WINDOW_FLAGS, Flag
from rowfeed.cli.language import asked_format
from rowfeed.compat import rules_of
from rowfeed.errors import DataError, check_choice, whole_number

Reader = Callable[..., Any]

# Arguments in Python that have another name here, or are part of another flag.
_OTHER_FLAGS = {"by": "--split-by", "at": "--split-at", "groups": "--split-groups", "keep": "--keep"}
_OTHER_FLAGS |= {
    name: f"--{name.replace('_', '-')}"
    for name in ("max_tokens", "global_batch_size", "lanes", "steps_per_epoch", "checkpoint", "plans")
}
_OTHER_FLAGS |= {"on": "--join KEY,KEY=PATH", "prefix": "--join KEY=PATH,prefix=TEXT"}
_PACKING = ("pack", "whole", "eos")


def open_data(
    path: Any, reader: dict[str, Any], like: Any = None, training: bool = False, cache: bool = False
) -> Any:
    """Open `path` with the flags that were given.

    For `training`, and without `like`, a table is standardized and a line's last field is its label.
    """
    path = one_or_all(path)
    read, options = reader_call(path, reader, like)
    windows = window_options(reader, like)
    if like is not None:
        data = read(path, **options, like=_with_windows(like, windows) if windows else like)
        return packed(data, pack_options(reader, options))
    if training and reads_numbers(read, options):
        options.setdefault("standardize", True)
    elif training and read is rowfeed.read_text and not ("pack" in reader or options.get("raw")):
        options.setdefault("label", -1)
    data = read(path, **options)
    if cache and not isinstance(data, rowfeed.Dataset):
        raise ValueError("--cache keeps a whole data set, and this is a stream, as --streaming gives.")
    data = packed(data, pack_options(reader, options))
    data = data.windows(**windows) if windows else data
    return data.cache() if cache else data


def reads_numbers(read: Reader, options: dict[str, Any]) -> bool:
    """Whether there may be numeric columns. A reader of pictures or clips takes only those that are named."""
    if read in (rowfeed.read_images, rowfeed.read_audio):
        return bool(options.keys() & {"numeric", "dates"}) or isinstance(options.get("features"), list)
    return "standardize" in options_of(read) and not options.get("raw")


def pack_options(reader: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The flags that are for `.pack()`, since they are not among the reader's `options`."""
    return {name: reader[name] for name in _PACKING if name in reader and name not in options}


def packed(data: Any, options: dict[str, Any]) -> Any:
    others = {name: value for name, value in options.items() if name != "pack"}
    return data.pack(options["pack"], **others) if options else data


def window_options(reader: dict[str, Any], like: Any = None) -> dict[str, Any]:
    """The arguments of `windows`, if any flag asks for them."""
    options = {name: reader[name] for name in WINDOW_FLAGS if name in reader}
    given = ", ".join(map(flag_name, options))
    if options and (reader.get("streaming") or reader.get("raw") or "pack" in reader):
        raise ValueError(f"Windows ({given}) cannot go with --streaming, --raw or --pack.")
    if options and like is None and not options.keys() >= {"past", "future"}:
        raise ValueError(f"Windows ({given}) need both --past and --future.")
    return options


def _with_windows(like: Any, options: dict[str, Any]) -> Any:
    """The stride is free. Any other change is then refused as a model's other encodings are."""
    from rowfeed.schema.features.windows import Windows

    schema = getattr(like, "schema", like)
    if (windows := schema.feature(Windows)) is None:
        raise ValueError(f"The model was not trained on windows. Leave out {flag_name(next(iter(options)))}.")
    for name in options.keys() & {"past", "future", "stride"}:
        whole_number(name, options[name])
    changes: Any = {name: tuple(one) if isinstance(one, list) else one for name, one in options.items()}
    return schema.with_feature(replace(windows, **changes))


def one_or_all(paths: Any) -> Any:
    """A list of one path as that path, which for images may be a folder of classes or a table."""
    return paths[0] if isinstance(paths, list) and len(paths) == 1 else paths


def reader_call(path: Any, reader: dict[str, Any], like: Any = None) -> tuple[Reader, dict[str, Any]]:
    """The reader for `path` and its options. Refuses a flag that this reader has no option for."""
    from rowfeed.readers.any_format import reader_for

    options = {name: value for name, value in reader.items() if name not in WINDOW_FLAGS}
    if "whole" in options and "pack" not in options:
        raise ValueError("--whole keeps each document within one block, and needs --pack with its length.")
    packing = {name: options.pop(name) for name in _PACKING if "pack" in reader and name in reader}
    if kind := options.pop("format", None) or (like is None and asked_format(path, reader)):
        check_choice("format", kind, FORMATS)
        read: Reader = getattr(rowfeed, f"read_{kind}")
    else:
        with rules_of(options.get("compat")):
            read = reader_for(path, options.get("storage_options"), options | {"like": like})
    if "mask" in options and str(options.get("classes")).isdecimal():
        options["classes"] = int(options["classes"])
    if read is rowfeed.read_tokens and "eos" in packing:
        options["eos"] = packing["eos"]
    elif [*packing] == ["pack"] and read not in (rowfeed.read_tokens, rowfeed.read_chat):
        options |= packing  # the reader's own option, which gives a stream
    if foreign := [flag_name(name) for name in options if name not in options_of(read)]:
        raise ValueError(
            f"{', '.join(foreign)} {'does' if len(foreign) == 1 else 'do'} not apply to "
            f"{read.__name__.removeprefix('read_')} data. If the format is another, name it with --format."
        )
    return read, options


@functools.cache
def options_of(read: Reader) -> set[str]:
    """The keyword options of a reader, those in its `**options: Unpack[...]` included."""
    options = set()
    for name, parameter in inspect.signature(read).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            options.add(name)
        elif parameter.kind is parameter.VAR_KEYWORD:
            options.update(get_args(parameter.annotation)[0].__annotations__)
    return options


def flag_name(option: str) -> str:
    # --step is a switch of `rowfeed profile`.
    return "--time-step" if option == "step" else f"--{option.replace('_', '-')}"


def flags_named_in(message: str) -> list[str]:
    """The flags for the options that a message spells as Python does, such as `on_error=`."""
    flags = {name: flag_name(name) for name in FLAGS} | _OTHER_FLAGS
    return [flags[name] for name in dict.fromkeys(re.findall(r"\b(\w+)=", message)) if name in flags]


def with_reader_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `reader` of a command by the flags. It gets those that were given, as a dict."""

    @functools.wraps(command)
    def flagged(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in FLAGS}
        reader = {name: _value(name, text) for name, text in given.items() if text is not None}
        try:
            command(reader=reader, **arguments)
        except DataError as error:
            if not _lacks_text(error) or isinstance(reader.get("text", ""), str):
                raise
            try:  # the comma or the = may be part of one column's name
                command(reader=reader | {"text": given["text"][-1]}, **arguments)
            except DataError as again:
                raise (error if _lacks_text(again) else again) from None

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [own[name] for name in own if name != "reader"]
    parameters += [_parameter(name, flag) for name, flag in FLAGS.items()]
    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flagged


def _lacks_text(error: DataError) -> bool:
    return "which text= names" in error.problem


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    spelling = flag_name(name)
    if flag.kind is bool:
        spelling += f"/{flag_name(f'no_{name}')}"
    option = typer.Option(spelling, help=flag.help, metavar=flag.metavar, show_default=False)
    annotation = Annotated[flag.kind | None, option]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(name: str, given: Any) -> Any:
    convert = FLAGS[name].convert
    try:
        return convert(given) if convert else given
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag_name(name)) from None
