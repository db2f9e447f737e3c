"""What `profile` found, and how it reads."""

from dataclasses import asdict, dataclass
from typing import Any

_BAR = 24
_CAUSES = {
    "reading": "reading from storage",
    "decoding": "decoding",
    "transforms": "your transforms",
    "batching": "putting batches together",
    "transfer": "the transfer to the device",
    "step": "the model's step",
}
_OWN_CAUSES = {
    "reading": "reading, where your data set's own code waits",
    "decoding": "decoding, or whatever else your data set's own code computes",
}
_REMEDIES = {
    "reading": "Keep the files on a faster disk, raise block_size=, or call .cache() on remote data.",
    "decoding": "More cores help, and so does .cache() on the data, which decodes it only once.",
    "transforms": "Run them in workers, or on whole batches with .map().",
    "batching": "Larger batches cost less for each row.",
    "transfer": "Send smaller types, and widen them on the device.",
    "step": "The data keeps up, so only a faster model or device will help.",
}
_OWN_REMEDY = "Run it in workers, or read the files with one of rowfeed's readers."


@dataclass(frozen=True)
class Profile:
    """What `rowfeed.profile` measured. `str` gives the report.

    Attributes:
        bottleneck: "reading", "decoding", "transforms", "batching", "transfer" or "step".
        verdict: The bottleneck in one sentence.
        setting: The option to pass to the loader, such as `{"num_workers": 4}`.
        stages: Elapsed seconds that each stage takes for one row, with no workers.
        trials: Rows a second for each value of that option that was tried.
    """

    bottleneck: str
    verdict: str
    advice: str
    setting: dict[str, int]
    rows_per_second: float
    stages: dict[str, float]
    trials: dict[int, float]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        ((option, best),) = self.setting.items()
        longest, fastest = max(self.stages.values()), max(self.trials.values())
        lines = [f"{'stage':<12}{'ms per 1,000 rows':>18}"]
        lines += [_line(name, f"{cost * 1e6:,.2f}", cost / longest) for name, cost in self.stages.items()]
        lines += ["", f"{option:<12}{'rows/s':>18}"]
        lines += [_line(str(count), f"{rate:,.0f}", rate / fastest) for count, rate in self.trials.items()]
        noise = " The faster trial's lead is within the noise." if self.trials[best] < fastest else ""
        return "\n".join([*lines, "", self.verdict, self.advice, f"Use {option}={best}.{noise}"])


def explained(bottleneck: str, share: float, *, own_dataset: bool, tokenizes: bool) -> tuple[str, str]:
    """The verdict and the advice."""
    cause, remedy = _CAUSES[bottleneck], _REMEDIES[bottleneck]
    if own_dataset and bottleneck in _OWN_CAUSES:
        cause, remedy = _OWN_CAUSES[bottleneck], _OWN_REMEDY
    if tokenizes and bottleneck == "transforms":
        cause, remedy = (
            "the tokenizer, with any transforms",
            "Call .cache() on the data, which keeps the ids.",
        )
    return f"The bottleneck is {cause}: {share:.0%} of the work.", remedy


def _line(name: str, figure: str, share: float) -> str:
    return f"{name:<12}{figure:>18}  {'#' * round(share * _BAR)}".rstrip()
