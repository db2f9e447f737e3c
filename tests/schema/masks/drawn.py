"""Pictures of shapes, with masks that say where each lies."""

import numpy as np
from PIL import Image, ImageDraw

import rowfeed as rf

COLOURS = np.array([(20, 20, 20), (230, 20, 20), (20, 230, 20), (20, 20, 230)], np.uint8)


def shapes(size=(60, 40), seed=0):
    """`[H, W]`, with an ellipse of the class 1 and a box of the class 2."""
    random, mask = np.random.default_rng(seed), Image.new("L", size)
    draw = ImageDraw.Draw(mask)
    for number, shape in ((1, draw.ellipse), (2, draw.rectangle)):
        corner = random.uniform(0, 0.55, 2) * size
        shape([*corner, *(corner + random.uniform(0.3, 0.45, 2) * size)], fill=number)
    return np.array(mask)


def painted(classes):
    return Image.fromarray(COLOURS[classes])


def with_palette(classes):
    mask = Image.fromarray(classes)
    mask.putpalette([*COLOURS.ravel().tolist(), *range(252), *range(252), *range(252)])
    return mask


def listed(folder, masks, pictures=None, suffix="png", name="list.csv", **saving):
    """A table of `PIL.Image`s or arrays. Without `pictures`, each is black and of its mask's size."""
    lines = ["photo,mask"]
    for row, mask in enumerate(masks):
        mask = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
        picture = pictures[row] if pictures else Image.new("RGB", mask.size)
        paths = f"{name[:-4]}-{row}.png", f"{name[:-4]}-{row}-mask.{suffix}"
        picture.save(folder / paths[0], exif=picture.getexif())
        mask.save(folder / paths[1], **({"exif": mask.getexif()} if mask.getexif() else {}), **saving)
        lines.append(",".join(paths))
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


def drawn(folder, count, size=(60, 40), name="list.csv"):
    masks = [shapes(size, seed) for seed in range(count)]
    return listed(folder, [*map(with_palette, masks)], [*map(painted, masks)], name=name)


def read(path, **options):
    plain = (
        {} if "like" in options else {"image": "photo", "mask": "mask", "size": (40, 60), "mean": 0, "std": 1}
    )
    return rf.read_csv(path, **plain | options)
