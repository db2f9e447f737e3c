"""Libraries made for feeding models. Those that convert first do so once, and report its time and disk."""

import json
import os
import sys
from functools import partial
from types import ModuleType

import numpy as np
import torch

from benchmarks.files.inputs import FEATURES, remove
from benchmarks.harness.measuring import disk_mb, epoch_rate, rate, timed, with_workers
from benchmarks.peers.tables import batches_of, column_types, in_memory, tensors

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "LITDATA_DISABLE_VERSION_CHECK": "1"}
WIDTH = len(FEATURES) + 1


def _converted(folder, convert):
    record = folder.with_suffix(".json")
    if not record.exists():
        remove(folder)
        record.write_text(json.dumps({"conversion s": timed(convert)[0], "disk MB": disk_mb(folder)}))
    return json.loads(record.read_text())


def _arrow_batches(data):
    """The Arrow format is the quickest way out: it makes no Python object for a row."""
    for table in data.with_format("arrow").iter(1024):
        yield tensors(table.combine_chunks().to_batches()[0])


def huggingface(path, streaming):
    import datasets

    datasets.disable_progress_bars()
    folder = path.with_name("huggingface")
    features = datasets.Features.from_arrow_schema(column_types(path)[1])
    options = {"data_files": str(path), "split": "train", "features": features, "cache_dir": str(folder)}
    load = partial(datasets.load_dataset, "csv", streaming=streaming, **options)
    if streaming:
        return rate(lambda: _arrow_batches(load().with_format("arrow").shuffle(seed=0, buffer_size=10_000)))
    cost = _converted(folder, load)
    return {**rate(lambda: _arrow_batches(load().shuffle(seed=0, keep_in_memory=True))), **cost}


def _flat_rows(path, _):
    x, y = in_memory(path)
    for rows in torch.cat([x, y[:, None]], dim=1).split(8192):
        yield rows.numpy().reshape(-1)


def _x_and_y(rows):
    batch = torch.from_numpy(np.stack(rows))
    return batch[:, :-1].contiguous(), batch[:, -1].long()


def litdata(path):
    """Rows of one width are stored flat and read by `TokensLoader`, which spares each row a header."""
    import litdata

    folder = path.with_name("litdata")

    def convert():
        for name in ("DATA_OPTIMIZER_CACHE_FOLDER", "DATA_OPTIMIZER_DATA_CACHE_FOLDER"):
            os.environ[name] = str(path.with_name(name.lower()))
        options = {"chunk_size": WIDTH * 65536, "num_workers": 1, "item_loader": litdata.TokensLoader()}
        litdata.optimize(partial(_flat_rows, path), [0], str(folder), verbose=False, **options)

    def start():
        data = litdata.StreamingDataset(str(folder), item_loader=litdata.TokensLoader(WIDTH), shuffle=True)
        return with_workers(data, 1024, litdata.StreamingDataLoader, collate_fn=_x_and_y)

    cost = _converted(folder, convert)
    return {**rate(start), **cost}


def mosaic(path):
    """A row is one array of a fixed shape, which is quicker to read than a field for each column."""
    # Its data sets of pictures import torchvision, which the rest does not need.
    sys.modules["streaming.vision"] = ModuleType("vision")
    import streaming

    folder = path.with_name("mosaic")

    def convert():
        x, y = in_memory(path)
        with streaming.MDSWriter(out=str(folder), columns={"row": f"ndarray:float32:{WIDTH}"}) as writer:
            for row in torch.cat([x, y[:, None]], dim=1).numpy():
                writer.write({"row": row})

    cost = _converted(folder, convert)
    data = streaming.StreamingDataset(local=str(folder), shuffle=True, batch_size=1024)
    loader = with_workers(data, 1024, collate_fn=lambda rows: _x_and_y([one["row"] for one in rows]))
    return {**rate(lambda: loader), **cost}


def ray_data(path):
    """Arrow batches shuffled by torch, which beats `iter_torch_batches`. The cluster's start is not timed."""
    from pyarrow import csv

    from tests.trainers.ray_cluster import local_cluster

    options = {
        "read_options": csv.ReadOptions(block_size=1 << 20),
        "convert_options": csv.ConvertOptions(column_types=column_types(path)[1]),
    }
    with local_cluster(os.environ["ROWFEED_CACHE"], store_bytes=4 << 30):
        import ray

        context = ray.data.DataContext.get_current()
        context.enable_progress_bars, context.target_max_block_size = False, 16 << 20

        def start():
            data = ray.data.read_csv(str(path), override_num_blocks=1, **options)
            tables = data.iter_batches(batch_size=None, batch_format="pyarrow")
            return batches_of((tensors(batch) for table in tables for batch in table.to_batches()), 1024)

        epoch_rate(start)  # which starts its workers
        return rate(start)
