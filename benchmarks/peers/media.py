"""WebDataset, Hugging Face datasets and a hand-written `Dataset` of clips, each with two workers."""

import math
import os
import random

import numpy as np
import soundfile
import soxr
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from benchmarks.harness.measuring import rate, with_workers
from benchmarks.trials.arrays import MEAN, STD

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}


def cropped(image):
    """What torchvision's RandomResizedCrop(224), RandomHorizontalFlip, ToTensor and Normalize do."""
    width, height = image.size
    for _ in range(10):
        area, shape = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            image = image.crop((left, top, left + across, top + down))
            break
    image = image.resize((224, 224), Image.Resampling.BILINEAR)
    if random.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    pixels = torch.from_numpy(np.array(image))
    return pixels.permute(2, 0, 1).contiguous().float().div_(255).sub_(MEAN).div_(STD)


def web_dataset(path):
    import webdataset

    def batches():
        shards = webdataset.WebDataset(sorted(map(str, path.iterdir())), shardshuffle=100)
        samples = shards.shuffle(1000).decode("pil").to_tuple("jpg", "cls").map_tuple(cropped, int)
        return with_workers(samples, 64)

    return rate(batches, math.inf)


def _transformed(batch):
    return {"x": [cropped(image) for image in batch["image"]], "y": batch["label"]}


def hugging_face(path):
    """Its conversion to Arrow is not timed."""
    import datasets

    datasets.disable_progress_bars()
    data = datasets.Dataset.from_parquet(str(path), cache_dir=str(path.with_suffix(".converted")))
    data = data.with_transform(_transformed)
    return rate(lambda: ((one["x"], one["y"]) for one in with_workers(data, 64, shuffle=True)), math.inf)


class Clips(torch.utils.data.Dataset):
    def __init__(self, path):
        self.files = [(str(file), int(file.parent.name[-1])) for file in sorted(path.glob("*/*.flac"))]

    def __len__(self):
        return len(self.files)

    def __getitem__(self, row):
        file, label = self.files[row]
        samples, own_rate = soundfile.read(file, dtype="float32")
        if samples.ndim > 1:
            samples = (samples[:, 0] + samples[:, 1]) / 2  # several times as fast as `mean`
        return torch.from_numpy(soxr.resample(samples, own_rate, 16_000)), label


def _padded(samples):
    clips, labels = zip(*samples, strict=True)
    values, lengths = pad_sequence(clips, batch_first=True), torch.tensor([*map(len, clips)])
    mask = torch.arange(values.shape[1]) < lengths[:, None]
    return {"input_values": values, "attention_mask": mask}, torch.tensor(labels)


def clips(path):
    return rate(lambda: with_workers(Clips(path), 32, shuffle=True, collate_fn=_padded), math.inf)
