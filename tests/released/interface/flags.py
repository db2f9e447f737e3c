"""Each command's arguments and flags, from its `--help`, in the form of `signatures.parameters`."""

import io
import re
import runpy
import sys
from contextlib import redirect_stdout, suppress
from unittest.mock import patch

from tests.released.interface.signatures import REQUIRED, UNSTATED

COMMANDS = ["", "inspect", "train", "evaluate", "predict", "profile", "cache", "cache list", "cache clear"]


def flags_of(command):
    found = {}
    # An entry is indented by two spaces, and goes on in the lines that are indented by more.
    for spelling, rest in re.findall(r"^  (\S+(?: \S+)*)(.*(?:\n {3,}.*)*)", _help(command), re.MULTILINE):
        notes = " ".join(re.sub(r"-\n +", "-", rest).split())
        stated = re.search(r"\[default: ([^];]*)", notes)
        default = REQUIRED if "required]" in notes else stated[1] if stated else UNSTATED
        if spelling.startswith("-"):
            kind = "switch" if spelling.split()[-1].startswith("-") else "value"
            found |= {flag: [kind, default] for flag in re.findall(r"(?<!\S)--?[\w-]+", spelling)}
        elif argument := re.match(r"[A-Z]{2,}\b", spelling):
            found[argument[0]] = ["POSITIONAL", default]
    return found


def _help(command):
    arguments = ["rowfeed", *command.split(), "--help"]
    with patch.object(sys, "argv", arguments), redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        runpy.run_module("rowfeed", run_name="__main__")
    return out.getvalue()
