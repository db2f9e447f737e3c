"""What a run prints: a bar on a terminal, plain lines elsewhere, and a line for each epoch."""

import math
from time import perf_counter

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rowfeed.data.stock.models import needs_language_model
from rowfeed.errors import counted, listed, printable
from rowfeed.schema.features.target import Task
from rowfeed.schema.schema import Schema
from rowfeed.train.metrics.history import RUN_FIGURES
from rowfeed.train.step.transcripts import transcript_of

PLAIN_INTERVAL = 30.0  # seconds between lines within an epoch, where there is no bar


def figure_text(value: float) -> str:
    """Four digits that matter, without an exponent for everyday sizes."""
    size = abs(value)
    if not math.isfinite(value) or size >= 1e7 or 0 < size < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.{4 if size < 1 else max(0, 3 - int(math.log10(size)))}f}"


def duration_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}h{rest // 60:02}m" if hours else f"{rest // 60}m{rest % 60:02}s"


class Progress:
    """It has no thread: the loop calls `show` a few times a second."""

    def __init__(self, epochs: int, shown: bool) -> None:
        self._epochs, self._shown = epochs, shown
        self._console = Console(markup=False, highlight=False, emoji=False, force_jupyter=False)
        self._has_bar = shown and self._console.is_terminal and not self._console.is_dumb_terminal
        self._live: Live | None = None
        self._last_line = perf_counter()
        self._announced = False

    def say(self, text: str | Text) -> None:
        if self._shown:
            self._console.print(text, soft_wrap=True)
        self._last_line = perf_counter()

    def announce(
        self, task: Task | None, schema: Schema | None, setting: str, note: str | None = None
    ) -> None:
        """Say what is being learnt, once it is known."""
        if self._announced:
            return
        self._announced = True
        what: str = task or "the loss of step="
        if transcript := transcript_of(schema):
            what = f"transcribing {listed(transcript.columns)}"
        elif task and needs_language_model(schema):
            what = "predicting tokens"
        elif task and schema and (label := schema.target or schema.mask):
            what += f" of {listed(label.columns, 4)}"
            if task in ("classification", "segmentation") and schema.classes:
                what += f" into {counted(len(schema.classes), 'class')} ({listed(schema.classes, 4)})"
        self.say(f"Task: {what}. {setting}")
        if note:
            self.say(note)

    def show(self, epoch: int, step: int, steps: int | None, loss: float, rate: float, pace: float) -> None:
        """`rate` is in rows a second, and `pace` in seconds a step."""
        facts = [f"{step:,}/{steps:,}" if steps else f"{counted(step, 'step')}"]
        facts += [f"loss {figure_text(loss)}"] if math.isfinite(loss) else []
        facts += [f"{rate:,.0f} rows/s"]
        facts += [f"{duration_text(max(0, steps - step) * pace)} left"] if steps else []
        if self._has_bar:
            line = Table.grid(padding=(0, 2))
            bar = ProgressBar(steps, step, width=max(4, min(30, self._console.width - 72)))
            line.add_row(Text(self._heading(epoch), "bold"), bar, Text("  ".join(facts), no_wrap=True))
            self._draw(line)
        elif perf_counter() - self._last_line > PLAIN_INTERVAL:
            self.say("  ".join([self._heading(epoch), *facts]))

    def show_validation(self, epoch: int) -> None:
        if self._live:
            self._draw(Text.assemble((self._heading(epoch), "bold"), "  validating"))

    def finish_epoch(self, epoch: int, figures: dict[str, float], seconds: float) -> None:
        self.close()
        line = Text.assemble((self._heading(epoch), "bold"))
        # The history has every figure; these are the ones that fit a terminal's width.
        prefix = "val_" if "val_loss" in figures else ""
        for name, value in figures.items():
            if name == "loss" or (name.startswith(prefix) and name not in (*RUN_FIGURES, f"{prefix}mae")):
                line.append(f"  {printable(name)} ").append(figure_text(value), "cyan")
        pace = f"  {figures['rows_per_second']:,.0f} rows/s  {duration_text(seconds)}"
        if not self._has_bar or len(line) + len(pace) <= self._console.width:
            line.append(pace, "dim")
        self.say(line)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None

    def _heading(self, epoch: int) -> str:
        return f"Epoch {epoch + 1}/{self._epochs}".ljust(len(f"Epoch {self._epochs}/{self._epochs}"))

    def _draw(self, line: Table | Text) -> None:
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        self._live.update(line, refresh=True)
