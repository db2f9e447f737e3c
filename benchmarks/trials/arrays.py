"""JPEG folders and HDF5."""

import math
from functools import cached_property

import h5py
import numpy as np
import torch
from PIL import Image

from benchmarks.harness.measuring import rate, with_workers
from rowfeed import Loader, read_hdf5, read_images

MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def images(path):
    return rate(lambda: Loader(read_images(path), 64, shuffle=True), math.inf)


class PillowFolder(torch.utils.data.Dataset):
    """What torchvision's ImageFolder does with Resize(256), CenterCrop(224), ToTensor and Normalize."""

    def __init__(self, path):
        folders = sorted(path.iterdir())
        self.files = [
            (file, label) for label, folder in enumerate(folders) for file in sorted(folder.iterdir())
        ]

    def __len__(self):
        return len(self.files)

    def __getitem__(self, row):
        file, label = self.files[row]
        with Image.open(file) as image:
            size = [side * 256 // min(image.size) for side in image.size]
            image = image.convert("RGB").resize(size, Image.Resampling.BILINEAR)
        left, top = ((side - 224) // 2 for side in size)
        pixels = torch.from_numpy(np.array(image.crop((left, top, left + 224, top + 224))))
        return pixels.permute(2, 0, 1).contiguous().float().div_(255).sub_(MEAN).div_(STD), label


def pillow(path):
    return rate(lambda: with_workers(PillowFolder(path), 64, shuffle=True), math.inf)


def hdf5(path):
    return rate(
        lambda: Loader(read_hdf5(path, features="images", label="labels"), 256, shuffle=True), math.inf
    )


class RowByRow(torch.utils.data.Dataset):
    def __init__(self, path):
        self.path = path
        with h5py.File(path) as file:
            self.labels = file["labels"][:]

    @cached_property
    def images(self):
        return h5py.File(self.path)["images"]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return torch.from_numpy(self.images[row]), self.labels[row]


def h5py_by_row(path):
    return rate(lambda: with_workers(RowByRow(path), 256, shuffle=True))


def h5py_in_order(path):
    def batches():
        data = RowByRow(path)
        for start in range(0, len(data), 256):
            yield data[start : start + 256]

    return rate(batches, math.inf)
