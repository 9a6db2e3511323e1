"""The progress of fit(), for a terminal, a notebook or a log."""
import shutil
import sys
import time
from datetime import timedelta
from typing import TextIO

from ._core import Progress

BAR_WIDTH = 20
SECONDS_BETWEEN_LOG_LINES = 5


class ProgressBar:
    """A terminal or a notebook has one line, which is redrawn. A validation loss and the last step get a line that stays."""

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._last_shown = time.monotonic()
        self._open_width = 0

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._open_width:
            print(file=self._out, flush=True)

    def show(self, progress: Progress) -> None:
        stays = progress.validation_loss is not None or progress.step == progress.total_steps
        line = describe(progress)
        if self._out.isatty() or "ipykernel" in sys.modules:
            # A line that wraps could not be redrawn.
            if self._out.isatty() and not stays:
                line = line[:shutil.get_terminal_size().columns - 1]
            print("\r" + line.ljust(self._open_width), end="\n" if stays else "", file=self._out, flush=True)
            self._open_width = 0 if stays else len(line)
        elif stays or time.monotonic() - self._last_shown >= SECONDS_BETWEEN_LOG_LINES:
            print(line, file=self._out, flush=True)
            self._last_shown = time.monotonic()


def describe(progress: Progress) -> str:
    done = BAR_WIDTH * progress.step // progress.total_steps
    parts = [f"[{'#' * done:{BAR_WIDTH}}] {progress.step}/{progress.total_steps}", f"loss {progress.loss:.4g}"]
    if progress.validation_loss is not None:
        parts.append(f"validation {progress.validation_loss:.4g}")
    parts += [f"{name if name.isprintable() else ascii(name)} {value:.4g}" for name, value in progress.metrics.items()]
    left = timedelta(seconds=round(min(progress.seconds_left, 1e9)))
    return "  ".join([*parts, f"{progress.samples_per_second:.0f} samples/s", f"{left} left"])
