"""The flag for each reader option. Listed here because the readers themselves import torch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rowfeed.cli import flag_values as values

FORMATS = ("csv", "text", "jsonl", "parquet", "arrow", "hdf5", "npy", "images", "audio", "chat", "tokens")


class Flag(NamedTuple):
    """`kind` is the type that the parser gives, and `convert` makes the option's value from that."""

    kind: Any
    metavar: str | None
    help: str
    convert: Callable[[Any], Any] | None = None


def _columns(help: str, convert: Callable[[Any], Any] = values.names) -> Flag:
    return Flag(list[str], "COLUMNS", help, convert)


# The arguments of `Dataset.windows`, which are no reader's options.
WINDOW_FLAGS = {
    "past": Flag(int, "N", "Make windows, in which the model sees this many rows of a series."),
    "future": Flag(int, "N", "And forecasts the label in this many rows after them."),
    "series": _columns("What tells one series from another."),
    "time": Flag(str, "COLUMN", "Each row's time. No window crosses a gap in it."),
    "known": _columns("Those whose future is known, such as a planned price."),
    "stride": Flag(int, "N", "Rows from one window to the next. By default 1."),
    "step": Flag(str, "LENGTH", "From one time to the next: '15 minutes', weekday, month, a number, or row."),
}
SECTIONS: dict[str, dict[str, Flag]] = {
    "Columns (for several, repeat the flag or write a,b)": {
        "label": _columns(
            "What to predict, by name or position (-1 is the last). For HDF5 a key, for NPY a file.",
            values.one_or_several,
        ),
        "features": _columns("Use only these. For HDF5, a key.", values.one_or_several),
        "drop": _columns("Leave these out."),
        "numeric": _columns("Read these as numbers."),
        "categorical": _columns("Read these as categories."),
        "dates": Flag(
            list[str], "COLUMN=FORMAT", "Read a column as dates: day=dmy or day=%d/%m/%Y.", values.pairs
        ),
        "decimal": Flag(list[str], "[COLUMN=]CHAR", "The decimal mark.", values.marks),
        "thousands": Flag(list[str], "[COLUMN=]CHAR", "The mark between thousands.", values.marks),
        "sample_weight": Flag(str, "COLUMN", "Weigh each row's loss by this column."),
    },
    "Preparing (join, then derive, then where; each may be repeated)": {
        "join": Flag(
            list[str],
            "KEY=PATH",
            "Add the columns of another table: item_id=items.csv. With several keys, their other names "
            "there, and a prefix: shop:id,day=weather.csv,prefix=weather_. Or rf.Join's arguments as JSON.",
            values.joins,
        ),
        "derive": Flag(list[str], "NAME=SQL", "Add a column: 'rate=clicks / views'.", values.expressions),
        "where": Flag(
            list[str],
            "SQL",
            "Keep the rows that meet this, in --val too. A saved model does not repeat it.",
            values.conditions,
        ),
        "raw": Flag(bool, None, "Give each column as it is stored, to inspect or profile."),
    },
    "Labels": {
        "task": Flag(str, "TASK", "classification, regression or multilabel."),
        "classes": Flag(
            list[str],
            "NAMES",
            "The classes' names, or a file of them. For masks, also their count.",
            values.list_or_file,
        ),
        "label_map": Flag(list[str], "OLD=NEW", "Rename labels.", values.pairs),
    },
    "Encoding of values": {
        "standardize": Flag(bool, None, "Scale numbers to mean 0 and deviation 1. On for training."),
        "missing": Flag(str, "RULE", "What fills a gap: mean, zero, nan or error."),
        "na_values": Flag(list[str], "VALUES", "More values that mean a gap.", values.missing_markers),
        "one_hot": Flag(bool, None, "Give categories as one-hot columns, not codes."),
        "min_count": Flag(int, "N", "Treat rarer categories and tokens as unknown."),
        "unpack": Flag(bool, None, "Apply an HDF5 array's scale_factor, add_offset and _FillValue."),
        "max_categories": Flag(int, "N", "Hash a column that has more values than this."),
    },
    "Text and sequences": {
        "text": Flag(
            list[str],
            "[KEY=]COLUMN",
            "Tokenize this column. a,b is a pair, and title=a,body=b are separate texts.",
            values.texts,
        ),
        "text_target": Flag(str, "COLUMN", "The text to be written, such as a translation or a summary."),
        "sequences": Flag(
            list[str],
            "NAME[=COLUMN]",
            "Read lists of ids or numbers. history=item_id shares that column's vocabulary.",
            values.sequences,
        ),
        "tokenizer": Flag(
            str,
            "KIND",
            "char, word, a name on the Hugging Face Hub, a folder or a tokenizer.json.",
            values.or_none,
        ),
        "max_vocab": Flag(int, "N", "Keep at most this many tokens in the vocabulary."),
        "max_length": Flag(
            list[str], "[COLUMN=]N", "Keep a text's first tokens, or a sequence's last items.", values.lengths
        ),
        "pad_to": Flag(
            list[str], "[COLUMN=]N", "Pad every row to this many tokens or items.", values.lengths
        ),
        "pack": Flag(int, "N", "Join the rows into next-token blocks of this length."),
        "whole": Flag(bool, None, "With --pack, keep each document within one block."),
        "eos": Flag(str, "ID", "The id that ends a document. To pack text, also the token.", values.token),
    },
    "Chats (with --tokenizer)": {
        "chat_template": Flag(
            str, "TEMPLATE", "A Jinja template, its file or its name; none for plain text.", values.or_false
        ),
        "template_variables": Flag(list[str], "KEY=VALUE", "More variables for it.", values.settings),
        "today": Flag(str, "DATE", "The date that a template sees."),
        "columns": Flag(
            list[str],
            "PART[=COLUMN]",
            "Where a chat's parts are: prompt=question,completion=answer.",
            values.texts,
        ),
        "roles": Flag(list[str], "NAME=ROLE", "What a role of the file's own stands for.", values.pairs),
    },
    "Token ids": {
        "dtype": Flag(str, "TYPE", "That of a flat file's ids, such as uint16."),
        "column": Flag(str, "COLUMN", "The lists of ids in a table. By default input_ids."),
        "vocab_size": Flag(int, "N", "Refuse ids from N on."),
        "pad_id": Flag(int, "ID", "What pads a batch. By default 0."),
    },
    "Windows of time": WINDOW_FLAGS,
    "Files": {
        "format": Flag(str, "FORMAT", f"{', '.join(FORMATS)}. By default the file's own."),
        "sep": Flag(str, "CHAR", "The separator; write tab for a tab.", values.character),
        "quote": Flag(str, "CHAR", "The quote character, or none.", values.or_none),
        "escape": Flag(str, "CHAR", "Makes a quote or a separator after it plain.", values.or_none),
        "header": Flag(bool, None, "Whether the first row holds the names."),
        "names": Flag(list[str], "NAMES", "Names for the columns.", values.names),
        "skip_rows": Flag(int, "N", "Lines to pass over above the header."),
        "field": Flag(str, "KEY", "The key of a JSON object that holds the rows."),
        "encoding": Flag(str, "NAME", "The encoding, if it is not UTF-8."),
        "streaming": Flag(bool, None, "Read without a scan, as a stream."),
        "storage_options": Flag(list[str], "KEY=VALUE", "Settings for remote storage.", values.settings),
        "compat": Flag(str, "RELEASE", "0.1 chooses files, rows and columns as that release did."),
    },
    "Bad rows": {
        "on_error": Flag(str, "RULE", "raise or skip."),
        "max_bad_fraction": Flag(float, "SHARE", "Refuse to skip more than this share of the rows."),
        "ragged": Flag(bool, None, "Read short rows as having gaps."),
        "empty_rows": Flag(str, "RULE", "keep or skip rows whose fields are all empty."),
        "check_totals": Flag(bool, None, "Whether a last row that looks like totals is a bad row."),
        "max_row_bytes": Flag(int, "N", "Refuse a row that is longer than this."),
    },
    "Images and audio": {
        "image": Flag(str, "COLUMN", "Pictures, or their paths, beside the other columns."),
        "audio": Flag(str, "COLUMN", "Clips, or their paths, beside the other columns."),
        "root": Flag(str, "DIR", "The folder or archive that a table's paths start from."),
        "augment": Flag(
            bool,
            None,
            "Change images at random. Names after it choose how, from crop,flip,jitter (the default) and "
            "vflip,rot90.",
        ),
    },
    "Images": {
        "size": Flag(str, "SIZE", "The size of the crop: 224, or HEIGHTxWIDTH.", values.picture_size),
        "mean": Flag(list[str], "R,G,B", "Subtract this from each channel.", values.numbers),
        "std": Flag(list[str], "R,G,B", "Then divide by this.", values.numbers),
        "bits": Flag(int, "N", "How many bits of a 16-bit pixel are in use, such as 12."),
        "transparency": Flag(str, "RULE", "drop it, or lay images over white or black."),
        "mask": Flag(str, "COLUMN", "Masks of each pixel's class, as the label: a column, or a folder."),
        "ignore_index": Flag(int, "N", "A mask's value for pixels that have no class."),
    },
    "Audio": {
        "sample_rate": Flag(int, "HZ", "Resample each clip to this rate."),
        "duration": Flag(float, "SECONDS", "Crop or pad each clip to this length."),
        "mono": Flag(bool, None, "Whether to mix the channels into one, as is the default."),
    },
}
FLAGS = {name: flag for flags in SECTIONS.values() for name, flag in flags.items()}
