"""Train on image-shaped rows of a compressed HDF5 file, and test on another."""

from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

import rowfeed as rf


def write_stripes(path: Path, rows: int, seed: int) -> None:
    """Noisy pictures with one bright line, which runs across or down."""
    random = np.random.default_rng(seed)
    images = random.integers(0, 128, (rows, 16, 16, 3), dtype=np.uint8)
    images[np.arange(rows), random.integers(0, 16, rows)] = 255
    down = random.random(rows) < 0.5
    images[down] = images[down].transpose(0, 2, 1, 3)
    with h5py.File(path, "w") as file:
        # Chunks of a few whole rows shuffle well; h5py's automatic ones do not.
        file.create_dataset("images", data=images, chunks=(64, 16, 16, 3), compression="gzip")
        file["labels"] = np.where(down, b"down", b"across")


with TemporaryDirectory() as temporary:
    folder = Path(temporary)
    write_stripes(folder / "train.h5", 1024, seed=0)
    write_stripes(folder / "test.h5", 256, seed=1)

    train = rf.read_hdf5(folder / "train.h5", features="images", label="labels")
    model = rf.models.default(train)
    rf.fit(model, train, epochs=3, batch_size=32)
    print(rf.evaluate(model, rf.read_hdf5(folder / "test.h5", like=train)))
