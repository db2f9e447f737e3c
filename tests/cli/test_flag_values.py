import shlex

import pytest
import typer
from typer.testing import CliRunner

from rowfeed.cli.parsing.command import SectionedCommand
from rowfeed.cli.reader_flags import with_reader_flags


def parse(line):
    received = []

    @with_reader_flags
    def command(reader: dict, epochs: int = 1):
        received.append(reader)

    app = typer.Typer(rich_markup_mode=None)
    app.command(cls=SectionedCommand)(command)
    result = CliRunner().invoke(app, shlex.split(line))
    return received[0] if received else result.output


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--epochs 3", {}),
        ("--label -1", {"label": "-1"}),
        ("--label 'fixed acidity'", {"label": "fixed acidity"}),
        ("--label a,b --label c", {"label": ["a", "b", "c"]}),
        ("--drop 'price, net,b'", {"drop": ["price, net", "b"]}),
        ("--drop '\"a,b\",c'", {"drop": ["a,b", "c"]}),
        ("--drop 'width (\")'", {"drop": ['width (")']}),
        ("--na-values -200 --na-values n.a.,-", {"na_values": ["-200", "n.a.", "-"]}),
        ("--na-values '\"-200,0\"'", {"na_values": ["-200,0"]}),
        (r"--sep '\t' --quote none", {"sep": "\t", "quote": None}),
        ("--sep , --decimal ,", {"sep": ",", "decimal": ","}),
        ("--no-header --standardize --skip-rows 0", {"header": False, "standardize": True, "skip_rows": 0}),
        ("--dates 'day=%b %d, %Y'", {"dates": {"day": "%b %d, %Y"}}),
        (
            "--label-map '<=50K.=<=50K' --label-map '>50K.=>50K'",
            {"label_map": {"<=50K.": "<=50K", ">50K.": ">50K"}},
        ),
        ("""--label-map '{"a=b": 1}'""", {"label_map": {"a=b": 1}}),
        (
            "--storage-options anon=false --storage-options key=a==",
            {"storage_options": {"anon": False, "key": "a=="}},
        ),
        ("--size 64 --mean .5,.5,.5", {"size": 64, "mean": [0.5, 0.5, 0.5]}),
        ("--size 64x48", {"size": (64, 48)}),
    ],
)
def test_flags_become_options(line, options):
    assert parse(line) == options


@pytest.mark.parametrize(
    ("line", "advice"),
    [("--na-values -200,0", "decimal comma"), ("--dates day", "KEY=VALUE"), ("--size big", "--size")],
)
def test_an_unclear_value_is_refused(line, advice):
    assert advice in parse(line)


def test_help_lists_the_commands_own_flags_first():
    text = parse("--help")
    assert text.index("--epochs") < text.index("--label") < text.index("Bad rows:") < text.index("--on-error")
