"""The networks for sound. What they give for a clip does not depend on its batch's padding."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.train.architectures.network import Network, dense_layers, named_tensors

_BANDS = 64
_WINDOW_SECONDS, _HOP_SECONDS = 0.032, 0.01
_SILENCE = 1e-9  # the power of a band, 90 dB below full scale
_USUAL_LOG_POWER, _LOG_POWER_SPREAD = -14, 4
_KERNEL = 5
_IMPOSSIBLE = -1e4  # a logit that half precision can hold


class LogMel(nn.Module):
    """From `[B, T]` or `[B, C, T]` to `[B, C * bands, F]`, near 1. Frame `f` starts at sample `f * hop`."""

    window: Tensor
    filters: Tensor

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.hop, size = round(sample_rate * _HOP_SECONDS), round(sample_rate * _WINDOW_SECONDS)
        mels = torch.log1p(torch.fft.rfftfreq(size, 1 / sample_rate) / 700)
        spacing = mels[-1] / (_BANDS + 1)
        filters = (1 - (mels / spacing - torch.arange(1, _BANDS + 1)[:, None]).abs()).clamp_min(0)
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("window", torch.hann_window(size) * 2 / size, persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        size = len(self.window)
        with torch.autocast(samples.device.type, enabled=False):
            padded = functional.pad(samples.float(), (0, size - 1))
            spectra = torch.fft.rfft(padded.unfold(-1, size, self.hop) * self.window.float())
            power = (spectra.real.square() + spectra.imag.square()) @ self.filters.float().T
        levels: Tensor = ((power + _SILENCE).log() - _USUAL_LOG_POWER) / _LOG_POWER_SPREAD
        return levels.transpose(-1, -2).flatten(1, -2).to(self.window.dtype)


class FrameEncoder(nn.Module):
    """From a batch of clips to `[B, width, F]`, zero under the padding, and its mask, `[B, 1, F]`.

    Each of `levels` is a convolution's stride and dilation.
    """

    def __init__(self, sample_rate: int, channels: int, width: int, levels: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.log_mel = LogMel(sample_rate)
        inputs = [channels * _BANDS, *[width] * (len(levels) - 1)]
        self.convolutions = nn.ModuleList(
            nn.Conv1d(size, width, _KERNEL, stride, dilation * (_KERNEL // 2), dilation)
            for size, (stride, dilation) in zip(inputs, levels, strict=True)
        )
        # Of each frame by itself: statistics over time or over the batch would count the padding.
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in levels)

    def forward(self, x: Any) -> tuple[Tensor, Tensor]:
        samples, mask = _samples_and_mask(x)
        frames, mask = self.log_mel(samples * mask), mask[..., :: self.log_mel.hop]
        frames = frames * mask
        for level, (convolution, norm) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            stride = convolution.stride[0]  # type: ignore[index]
            change, mask = functional.relu(norm(convolution(frames).mT)).mT, mask[..., ::stride]
            frames = (frames[..., ::stride] + change if level else change) * mask
        return frames, mask


class AudioCNN(Network):
    """For clips of any length: a dict of `input_values` and `attention_mask`, or the samples alone."""

    def __init__(self, *, sample_rate: int, channels: int, width: int, outputs: int, flat: bool) -> None:
        super().__init__(0, outputs, flat)
        self.arguments = {"sample_rate": sample_rate, "channels": channels, "width": width}
        self.arguments |= {"outputs": outputs, "flat": flat}
        self.encoder = FrameEncoder(sample_rate, channels, width, [(2, 1), (2, 1), (2, 1), (1, 2)])
        self.layers = nn.Sequential(nn.LayerNorm(2 * width), dense_layers(2 * width, [width], 0.1, outputs))

    def forward(self, x: Any) -> Tensor:
        frames, mask = self.encoder(x)
        mean = frames.sum(2) / mask.sum(2).clamp_min(1)
        return self.finish(self.layers(torch.cat([mean, frames.amax(2)], 1)))  # no value is below zero


class Transcriber(Network):
    """Gives `[B, F, tokens]`, 50 frames a second, for CTC. Under the padding only `blank` is possible."""

    def __init__(self, *, sample_rate: int, channels: int, width: int, outputs: int, blank: int) -> None:
        super().__init__(0, 0, False)
        self.arguments = {"sample_rate": sample_rate, "channels": channels, "width": width}
        self.arguments |= {"outputs": outputs, "blank": blank}
        levels = [(2, 1), (1, 1), (1, 2), (1, 4), (1, 1)]
        self.encoder = FrameEncoder(sample_rate, channels, width, levels)
        self.layers = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.1), nn.Linear(width, outputs))

    def forward(self, x: Any) -> Tensor:
        frames, mask = self.encoder(x)
        logits: Tensor = self.layers(frames.mT)
        is_token = torch.arange(logits.shape[2], device=logits.device) != self.arguments["blank"]
        return logits.masked_fill(~mask.mT & is_token, _IMPOSSIBLE)


def _samples_and_mask(x: Any) -> tuple[Tensor, Tensor]:
    """`[B, C, T]`, and bool `[B, 1, T]`."""
    given = x if isinstance(x, Mapping) else {"input_values": next(iter(named_tensors(x).values()))}
    samples = given["input_values"]
    samples = samples.unsqueeze(1) if samples.ndim == 2 else samples
    if (mask := given.get("attention_mask")) is None:
        return samples, torch.ones_like(samples[:, :1], dtype=torch.bool)
    return samples, mask.bool().unsqueeze(1)
