"""Sound files and lists of them, for tests."""

import io

import numpy as np
import soundfile

import rowfeed as rf


def tone(hertz, seconds, rate=16_000, level=0.5):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def sweep(seconds, rate=16_000):
    """A rising tone in a little noise, so that no part is like another."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(0).standard_normal(len(time))
    return (0.4 * np.sin(2 * np.pi * (200 + 900 * time / seconds) * time) + 0.02 * noise).astype(np.float32)


def encoded(samples, rate=16_000, kind="WAV", subtype=None, **options):
    stored, channels = io.BytesIO(), 1 if samples.ndim == 1 else samples.shape[1]
    with soundfile.SoundFile(stored, "w", rate, channels, subtype, format=kind, **options) as file:
        for start in range(0, len(samples), 1 << 15):  # the Vorbis encoder overflows its stack on more
            file.write(samples[start : start + (1 << 15)])
    return stored.getvalue()


def listing(folder, contents, **columns):
    """The path of a CSV file with a `path` for each of these files, a label `y`, and other columns."""
    folder.mkdir(exist_ok=True)
    for number, content in enumerate(contents):
        (folder / f"{number}.clip").write_bytes(content)
    count = len(contents)
    table = {"path": [f"{n}.clip" for n in range(count)], "y": [n + 0.5 for n in range(count)], **columns}
    rows = [table, *zip(*table.values(), strict=True)]
    (folder / "list.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder / "list.csv"


def read(folder, contents, **options):
    """Each row's label is its number and a half."""
    return rf.read_csv(listing(folder, contents), audio="path", label="y", task="regression", **options)


def heard(folder, content, **options):
    """The samples of one clip."""
    return read(folder, [content, content], **options)[0][0]["input_values"].numpy()


def pitch(samples, rate=16_000):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 8 * rate)).argmax() / 8
