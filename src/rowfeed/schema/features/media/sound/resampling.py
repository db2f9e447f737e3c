"""A clip's samples at another rate, and with its channels mixed."""

from math import gcd

import numpy as np

from rowfeed.schema.features.media.sound.clip import Clip
from rowfeed.schema.features.media.sound.sndfile import Samples, library

_FILTER_REACH = 256  # in samples at the lower rate; soxr's reaches about 100 to each side


def resampled_length(clip: Clip, rate: int) -> int:
    return max(1, (2 * clip.length * rate + clip.rate) // (2 * clip.rate))


def resampled(clip: Clip, rate: int, mono: bool, start: int, stop: int) -> Samples:
    """What these frames would be if the whole clip were resampled, though only they and a margin are read."""
    # Both rates have a sample at the start of each period.
    periods = gcd(rate, clip.rate)
    ours, theirs = rate // periods, clip.rate // periods
    margin = 0 if rate == clip.rate else -(-_FILTER_REACH * rate // min(rate, clip.rate))
    first = max(0, start - margin) // ours
    span = first * theirs, min(clip.length, -(-(stop + margin) * theirs // ours))
    samples = _whole_span(clip, rate, mono, *span)[start - first * ours :][: stop - start]
    lacking = stop - start - len(samples)  # soxr may round half a sample down
    return np.pad(samples, ((0, lacking), (0, 0))) if lacking else samples


def _whole_span(clip: Clip, rate: int, mono: bool, start: int, stop: int) -> Samples:
    soxr, stream, left, parts = library("soxr"), None, stop - start, []
    for piece in clip.pieces(start, stop):
        piece, left = _mixed(piece) if mono else piece, left - len(piece)
        if rate == clip.rate:
            parts.append(piece)
        elif left or stream:
            stream = stream or soxr.ResampleStream(clip.rate, rate, piece.shape[1])
            parts.append(stream.resample_chunk(piece, last=not left))
        else:
            parts.append(soxr.resample(piece, clip.rate, rate))
    return np.concatenate(parts) if parts[1:] else parts[0]


def _mixed(samples: Samples) -> Samples:
    """NumPy's `mean` over so short an axis takes thirty times as long."""
    if (channels := samples.shape[1]) == 1:
        return samples
    total = samples[:, 0] + samples[:, 1]
    for channel in range(2, channels):
        total += samples[:, channel]
    total /= channels
    return total[:, None]
