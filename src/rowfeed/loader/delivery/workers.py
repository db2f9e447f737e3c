"""Running a user's Python code in processes, by way of torch's `DataLoader`."""

import multiprocessing
import pickle
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.utils.data import DataLoader, get_worker_info

from rowfeed.batch.by_value import sent_by_value
from rowfeed.batch.transforms import unchanged
from rowfeed.errors import DataError
from rowfeed.loader.delivery.processes import workers_tied_to_parent
from rowfeed.loader.settings import Settings
from rowfeed.stages import stage


def in_workers(
    function: Callable[[Any], Any], jobs: Iterable[Any], settings: Settings, dataset: object = None
) -> Generator[Any]:
    """`map` in `settings.num_workers` processes, which end with the generator.

    Each has its own copy of `function`, and the jobs go round from the first worker. `dataset` is the
    user's own that `function` reads, for `get_worker_info` to give.
    """
    loader = DataLoader(
        _Calls(function, dataset),
        batch_size=None,
        sampler=jobs,
        collate_fn=unchanged,
        num_workers=settings.num_workers,
        worker_init_fn=_show_own_dataset,
        timeout=settings.timeout,
        multiprocessing_context=settings.multiprocessing_context,
        generator=torch.Generator(),  # or it would draw from the global one
    )
    with workers_tied_to_parent(loader), _pickling_explained(loader.multiprocessing_context), _released():
        results = iter(loader)
    try:
        while True:
            with stage("wait"), _failures_explained(settings), _released():
                result = next(results, _Calls)
            if result is _Calls:
                return
            if isinstance(result, DataError):
                raise result
            yield result
    finally:
        del results  # torch ends the workers with the last reference


class _Calls(torch.utils.data.Dataset[Any]):
    def __init__(self, function: Callable[[Any], Any], dataset: object) -> None:
        self._function, self.dataset = function, dataset  # pickled together, so that there is one copy

    def __getitem__(self, job: Any) -> Any:
        try:
            return sent_by_value(self._function(job))
        except DataError as error:
            # torch would raise it anew from its text, without `path`, `line` and `column`.
            return error


def _show_own_dataset(_: int) -> None:
    worker: Any = get_worker_info()
    if worker.dataset.dataset is not None:
        object.__setattr__(worker, "dataset", worker.dataset.dataset)  # torch freezes it


@contextmanager
def _released() -> Iterator[None]:
    """Keeps an error's traceback from holding on to torch's iterator, and so to the workers."""
    try:
        yield
    except BaseException as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("torch."):
                with suppress(RuntimeError):  # it is still running
                    frame.clear()
        raise


@contextmanager
def _pickling_explained(context: Any) -> Iterator[None]:
    try:
        yield
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        if "pickle" not in str(error) and "local object" not in str(error):
            raise
        method = (context or multiprocessing).get_context().get_start_method()
        raise TypeError(
            f'num_workers= starts processes by "{method}", which must pickle the data '
            f"set, its transforms and collate_fn, but: {error}. Define functions and classes at the top of a "
            "module (no lambda), open files on first use and not in __init__, or pass num_workers=0."
        ) from error


@contextmanager
def _failures_explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if str(error).startswith("DataLoader timed out"):
            raise RuntimeError(
                f"a worker timed out: it made no batch within timeout={settings.timeout} seconds. Raise "
                "timeout=, or pass num_workers=0 and press Ctrl-C to see where the code is stuck."
            ) from None
        if str(error).startswith("DataLoader worker (pid"):
            raise RuntimeError(
                f"a worker process died: {str(error).strip()} It may have run out of memory or crashed in "
                "native code. Pass num_workers=0 to run the same code in this process."
            ) from None
        raise
