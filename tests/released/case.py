"""One way to read and load some data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import rowfeed as rf

# A schema does not hold these, so a user passes them again beside `like=`.
_NOT_IN_A_SCHEMA = {"streaming", "pack", "on_error", "max_bad_fraction", "labels", "transform", "augment"}


@dataclass(frozen=True)
class Case:
    """`read(**options)` runs in the folder of inputs, and `view` derives the data from its result."""

    read: Callable
    options: dict = field(default_factory=dict)
    view: Callable = lambda data: data
    loader_options: dict = field(default_factory=dict)
    takes_like: bool = False
    needed_again: tuple[str, ...] = ()
    is_big: bool = False  # then only digests are stored, so its values must be exact on any CPU
    tolerance: float = 1e-5
    is_corrected: bool = False  # then only the release's own rules give what was recorded
    column: str | None = None  # where given, `labels`, `records` and this column are recorded

    def open(self):
        needs_compat = self.is_corrected and find_spec("rowfeed.compat")  # which the release itself lacks
        return self.view(self.read(**self.options, **{"compat": "0.1"} if needs_compat else {}))

    def open_like(self, schema):
        kept = {*_NOT_IN_A_SCHEMA, *self.needed_again}
        return self.view(self.read(like=schema, **{k: v for k, v in self.options.items() if k in kept}))

    def loader(self, data):
        return rf.Loader(data, **{"batch_size": 5, "shuffle": True, "seed": 7, **self.loader_options})

    def but(self, **changes):
        return replace(self, **changes)

    def reading(self, **options):
        return replace(self, options=self.options | options, column=None)

    def loading(self, **options):
        return replace(self, loader_options=self.loader_options | options)

    def order(self, **options):
        """Another order of the same rows, which has nothing more to show about `like=`."""
        return replace(self.loading(**options), takes_like=False, column=None)

    def big(self, batch_size):
        return replace(self.loading(batch_size=batch_size), is_big=True, takes_like=False, column=None)


def reading(reader, path, **options):
    return Case(lambda **given: reader(path, **given), options, takes_like=True)
