"""`tokenizer=` as a name on the Hugging Face Hub, or a local folder.

Only transformers knows what these mean. GPT-2's end token is in none of its files, and SmolLM2's
`tokenizer.json` splits digits in a way that `AutoTokenizer` does not.
"""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rowfeed.errors import import_extra, listed, printable, quoted

NATIVE_NAMES = ("auto", "char", "word")
# The few names that have no owner, such as "gpt2" and "roberta-base", have a digit or a hyphen.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*|(?=.*[\d-])\w[\w.-]*", re.ASCII)


def pretrained(given: str | Path) -> Any:
    """What `AutoTokenizer` loads, without running any code that comes with it."""
    name, path = str(given), Path(given).expanduser()
    if is_folder := bool(name) and path.is_dir():
        name = str(path)
    else:
        _check_name(given)
    try:
        loader = import_extra("transformers", "transformers").AutoTokenizer
    except ImportError as error:
        problem = f"tokenizer={quoted(name, None)} is loaded by transformers. {error}"
        raise type(error)(
            f"{problem}\nOr pass the path of a tokenizer.json, which needs only tokenizers."
        ) from None
    try:
        tokenizer = loader.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # transformers raises many kinds, and tokenizers a bare one
        kind = OSError if isinstance(error, OSError) else ValueError
        raise kind(f"tokenizer={quoted(name, None)} cannot be loaded: {_reason(error, is_folder)}") from error
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) < 2:  # which a model's config alone gives
        raise ValueError(
            f"tokenizer={quoted(name, None)} has a model but no vocabulary. Pass the name of the model that "
            "it was trained from, or write the files with tokenizer.save_pretrained(folder)."
        )
    return tokenizer


def _check_name(given: str | Path) -> None:
    """Refuse, without the network, what is more likely a slip than a name."""
    name = str(given)
    is_name = isinstance(given, str) and _HUB_NAME.fullmatch(name)
    if Path(name).expanduser().is_file():
        raise ValueError(f"tokenizer={quoted(name, None)} is a file, but no tokenizer.json. Pass its folder.")
    if not is_name and (isinstance(given, Path) or re.search(r"[/\\]", name)):
        raise FileNotFoundError(f"tokenizer={quoted(name, None)} is not a folder, nor a name on the Hub.")
    near = [] if "/" in name else get_close_matches(re.split(r"[\d-]", name.lower())[0], NATIVE_NAMES, 1, 0.6)
    if near or not is_name:
        raise ValueError(
            f"tokenizer= must be one of {listed([*NATIVE_NAMES, None])}, a folder, a tokenizer.json or a "
            f'name on the Hugging Face Hub such as "openai-community/gpt2", not {quoted(name)}.'
            + (f" Did you mean {quoted(near[0])}?" if near else "")
        )


def _reason(error: Exception, is_folder: bool) -> str:
    said = printable(str(error).strip().partition("\n")[0])
    if "trust_remote_code" in str(error):
        return (
            "it comes with code of its own, which rowfeed never runs. If you trust that, pass "
            "AutoTokenizer.from_pretrained(name, trust_remote_code=True) as tokenizer=."
        )
    if is_folder:
        return f"{said}\nThe folder needs the files that tokenizer.save_pretrained(folder) writes."
    return f"{said}\nCheck the name and the network, and run `hf auth login` for a private or gated model."
