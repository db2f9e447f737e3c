"""A command that has the reader flags."""

from typing import Any

from typer.core import TyperCommand

from rowfeed.cli.flag_table import SECTIONS
from rowfeed.cli.parsing.loose_words import with_val_repeated, without_augmentations


class SectionedCommand(TyperCommand):
    """Lists the reader flags by topic, after the command's own, and gives loose words to their flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, augmentations = without_augmentations(with_val_repeated(args))
        rest = super().parse_args(ctx, words)
        if augmentations and ctx.params.get("augment"):
            ctx.params["augment"] = augmentations
        return rest

    def format_options(self, ctx: Any, formatter: Any) -> None:
        topics = {name: title for title, flags in SECTIONS.items() for name in flags}
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *SECTIONS)}
        for parameter in self.get_params(ctx):
            own = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections[topics.get(str(parameter.name), own)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
