"""Pictures as Hugging Face's `datasets` itself stores them."""

import pytest

from tests.readers.media.containers import CLASSES, class_numbers
from tests.readers.media.test_same_batches import assert_same_batches, photographs

pytestmark = pytest.mark.trainers


def test_its_parquet_and_arrow_give_the_batches_of_the_folder(real_data, tmp_path):
    datasets = pytest.importorskip("datasets")
    files = photographs(real_data)
    data = datasets.Dataset.from_dict(
        {
            "image": [{"bytes": one, "path": name} for name, one in files.items()],
            "label": class_numbers(files),
        },
        datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES)}),
    )
    data.to_parquet(tmp_path / "train.parquet")
    data.save_to_disk(tmp_path / "saved")
    assert_same_batches(real_data / "ants-bees/train", [tmp_path / "train.parquet", tmp_path / "saved"])
