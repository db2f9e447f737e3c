"""Train a small CNN on a folder with a subfolder for each class, then label new pictures."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw

import rowfeed as rf

COLOURS = {"lime": (90, 200, 60), "orange": (250, 150, 30), "plum": (120, 40, 140)}


def draw_fruit(kind: str, path: Path) -> None:
    image = Image.new("RGB", (80, 60), (random.randint(150, 255),) * 3)
    left, top, width = random.randint(10, 25), random.randint(0, 12), random.randint(36, 50)
    ImageDraw.Draw(image).ellipse((left, top, left + width, top + width), fill=COLOURS[kind])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


random.seed(0)
with TemporaryDirectory() as temporary:
    folder = Path(temporary)
    for kind in COLOURS:
        draw_fruit(kind, folder / "new" / f"{kind}.jpg")
        for number in range(60):
            draw_fruit(kind, folder / "fruit" / kind / f"{number}.jpg")

    # Only the first part of a split keeps the augmentation.
    train, val = rf.read_images(folder / "fruit", size=32, augment=True).split(0.8, 0.2)
    model = rf.models.default(train)
    rf.fit(model, train, val, epochs=4, batch_size=16)

    rf.predict(model, rf.read_images(folder / "new", like=train), out=folder / "labels.csv", keep=["path"])
    print((folder / "labels.csv").read_text())
