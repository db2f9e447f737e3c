"""transformers' `Trainer`, on a `Loader`."""

from rowfeed.errors import import_extra

_transformers = import_extra("transformers", "transformers")
# Without these, a resume would quietly go by Trainer's own count of batches.
if not all(hasattr(_transformers.Trainer, name) for name in ("_run_epoch", "get_resumed_dataloader")):
    raise ImportError(
        f"rowfeed.hf does not know transformers {_transformers.__version__}. "
        'Run: pip install --upgrade "rowfeed[transformers]"'
    )

from rowfeed.hf.trainer import Trainer  # noqa: E402

__all__ = ["Trainer"]
