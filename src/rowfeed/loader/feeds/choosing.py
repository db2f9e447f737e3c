"""Which feed serves what a user passed to a `Loader`."""

import inspect
from dataclasses import replace
from typing import Any

from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.generators import from_generator
from rowfeed.data.streams.source import CountedSource
from rowfeed.data.wrappers import for_evaluation
from rowfeed.loader.feeds.counted_tokens import TokenDatasetFeed, TokenMixFeed
from rowfeed.loader.feeds.dataset import DatasetFeed
from rowfeed.loader.feeds.feed import Feed
from rowfeed.loader.feeds.lanes import LaneDatasetFeed, LaneMixFeed
from rowfeed.loader.feeds.stream import MixFeed, StreamFeed
from rowfeed.loader.feeds.stream_tokens import BucketedStreamFeed, TokenStreamFeed
from rowfeed.loader.feeds.widths import Widths
from rowfeed.loader.settings import Settings
from rowfeed.order.plan import ORDER_FORMAT
from rowfeed.schema.features.packing import Packing


def choose_feed(given: Any, settings: Settings) -> tuple[Any, Feed]:
    """What a user passed as rowfeed's own kind of data, and its feed."""
    generates = inspect.isgeneratorfunction(given) or inspect.isgenerator(given)
    data: Dataset | Stream = from_generator(given) if generates else from_dataset(given)
    if settings.evaluation:
        data = for_evaluation(data)
    if data.schema.feature(Packing):  # blocks are of one length already
        settings = replace(settings, bucket=False)
    if settings.global_batch_size:
        settings = replace(settings, order_format=ORDER_FORMAT)
        return data, LaneMixFeed(data, settings) if isinstance(data, Stream) else LaneDatasetFeed(
            data, settings
        )
    if settings.max_tokens:
        name = data.source.name if isinstance(data, Stream) else data.origin.name
        widths = Widths(data.recipe, name, settings)
        if (by_rows := widths.as_rows(settings)) is None:
            return data, _by_tokens(data, settings, widths)
        settings = by_rows
    if isinstance(data, Stream):
        return data, (MixFeed if isinstance(data.source, CountedSource) else StreamFeed)(data, settings)
    return data, DatasetFeed(data, settings)


def _by_tokens(data: Dataset | Stream, settings: Settings, widths: Widths) -> Feed:
    if isinstance(data, Dataset):
        return TokenDatasetFeed(data, settings, widths)
    if isinstance(data.source, CountedSource):
        return TokenMixFeed(data, settings, widths)
    return (BucketedStreamFeed if settings.bucket else TokenStreamFeed)(data, settings, widths)
