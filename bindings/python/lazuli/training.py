"""The usual training loop."""
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import _core
from ._core import Progress, Schedule, Trainer
from .progress_bar import ProgressBar
from .types import Data, PathLike


def fit(trainer: Trainer, data: Data, *, batch: int = 128, epochs: int = 1, steps: int | None = None,
        schedule: Schedule | None = None, shuffle: bool = True, seed: int = 0, validation: Data | None = None,
        validate_every: int = 0, metrics: Sequence[str] = (), checkpoint: PathLike | None = None, checkpoint_every: int = 0,
        keep: int = 0, best: PathLike | None = None, resume: bool = False, allow_changes: bool = False, overwrite: bool = False,
        on_step: Callable[[Progress], None] | None = None, progress: bool = True) -> None:
    """Shuffles, trains, validates and saves, while other threads run.

    Ctrl-C, or an exception in `on_step`, ends the run after a whole step. The checkpoint is written first, and calling fit again
    goes on from there.

    Args:
        data: An array for each input, or the paths of files with arrays, tables or chess positions.
        epochs: The length of the run, unless `steps` is given. Both count from the trainer's very first step.
        seed: For the order of the data.
        validation: Its loss is measured after every `validate_every` steps, or else after every epoch.
        metrics: Named tensors, such as an accuracy, whose means validation reports too.
        checkpoint: It is written at the end, every two minutes, and after every `checkpoint_every` steps. The last `keep` of
            those stay beside it.
        best: A checkpoint is written here whenever the validation loss is the lowest so far.
        resume: Goes on from `checkpoint` if that exists. A setting that differs is an error, unless you `allow_changes`.
        overwrite: Discards the files of an earlier run, which are otherwise kept as NAME-replaced.
        on_step: It is called after each step, and may set `trainer.rate`.
        progress: Whether to show a bar on standard error.
    """
    options = _core.FitOptions()
    options.batch, options.epochs, options.steps, options.schedule = batch, epochs, steps, schedule
    options.shuffle, options.seed = shuffle, seed
    options.validate_every, options.metrics = validate_every, [metrics] if isinstance(metrics, str) else metrics
    options.checkpoint_every, options.keep = checkpoint_every, keep
    options.resume, options.allow_changes, options.overwrite = resume, allow_changes, overwrite
    if checkpoint is not None:
        options.checkpoint = Path(checkpoint)
    if best is not None:
        options.best = Path(best)

    with ProgressBar(sys.stderr) as bar:
        _core.fit(trainer, data, validation, options, on_step, bar.show if progress and sys.stderr else None)
