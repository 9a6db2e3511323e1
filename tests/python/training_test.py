import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazuli as lz


def test_a_step_is_what_it_is_by_hand(line, points):
    # The errors are 2, 1 and 0.
    trainer = lz.Trainer(line, "cpu", lz.Sgd(0.3, momentum=0), outputs=["y"])
    assert trainer.step(points) == pytest.approx(5 / 3)
    assert_allclose(trainer.read("y"), [1, 3, 5])
    assert trainer.parameters.get_all() == pytest.approx({"w": 1.8, "b": 0.4})

    with pytest.raises(FloatingPointError, match="step 2"):
        trainer.step(points | {"x": [0, 1, np.inf]})
    assert trainer.steps == 1 and trainer.parameters.get("w") == pytest.approx(1.8)


@pytest.mark.parametrize("optimizer", [lz.Sgd, lz.Adam, lz.AdamW, lz.SparseAdam, lz.RAdam, lz.Ranger])
def test_fit_finds_the_line(line, points, optimizer):
    trainer = lz.Trainer(line, "cpu", optimizer(rate=0.05, weight_decay=0))
    lz.fit(trainer, points, epochs=3000, schedule=lz.Schedule("cosine"), progress=False)
    assert lz.Program(line, trainer.parameters).run({"x": [10]})["y"] == pytest.approx(29, abs=0.05)


def test_validation_metrics_and_settings(line, points):
    line.name("size", abs(line.outputs[0] * line.input("factor", ["batch"])))
    trainer, seen = lz.Trainer(line, settings=[lz.ParameterSettings("*", rate_factor=0)]), []
    lz.fit(trainer, points, validation=points | {"factor": [1, 1, -1]}, metrics=["size"], on_step=seen.append)
    assert (seen[0].step, seen[0].validation_loss, seen[0].metrics) == (1, pytest.approx(5 / 3), {"size": 3})


def test_a_missing_folder_is_not_a_missing_tensor(line, points, tmp_path):
    with pytest.raises(FileNotFoundError):
        lz.fit(lz.Trainer(line), points, checkpoint=tmp_path / "nope" / "run.safetensors")
    with pytest.raises(KeyError, match="nope"):
        lz.fit(lz.Trainer(line), points, validation=points, metrics="nope")


def test_the_bar_is_redrawn_only_on_a_terminal(line, points, monkeypatch):
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", out := io.StringIO())
        out.isatty = lambda: is_terminal
        lz.fit(lz.Trainer(line), points, epochs=5)
        assert "[####################] 5/5  loss" in out.getvalue() and ("\r" in out.getvalue()) == is_terminal


@pytest.fixture
def foreground():
    """A shell starts a background job with SIGINT ignored, and Python then installs no handler."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_saves_the_run_and_it_resumes(line, points, tmp_path, foreground):
    trainer, checkpoint = lz.Trainer(line), tmp_path / "run.safetensors"
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        lz.fit(trainer, points, steps=10**12, checkpoint=checkpoint, progress=False)

    resumed, steps = lz.Trainer(line), []
    lz.fit(resumed, points, steps=trainer.steps + 2, checkpoint=checkpoint, resume=True, on_step=lambda at: steps.append(at.step))
    assert steps == [trainer.steps + 1, trainer.steps + 2]


def test_a_callback_may_set_the_rate_but_not_step(line, points):
    trainer = lz.Trainer(line, "cpu", lz.Sgd(0.3, momentum=0))
    lz.fit(trainer, points, steps=5, on_step=lambda at: setattr(trainer, "rate", 0))
    assert trainer.parameters.get("w") == pytest.approx(1.8)
    with pytest.raises(RuntimeError, match="fit"):
        lz.fit(trainer, points, steps=9, on_step=lambda at: trainer.step(points))
    assert trainer.steps == 6


def test_fit_reads_tables_and_chess_positions(line, tmp_path):
    (tmp_path / "points.csv").write_text("x,target\n0,-1\n1,2\n2,5\n")
    trainer = lz.Trainer(line)
    lz.fit(trainer, tmp_path / "points.csv")
    assert trainer.loss == pytest.approx(5 / 3)

    chess, losses = Path(__file__).parents[2] / "examples" / "chess", []
    trainer = lz.Trainer(lz.load_graph(chess / "standard.json"))
    lz.fit(trainer, [chess / "train.binpack"], batch=1024, steps=200, on_step=lambda at: losses.append(at.loss))
    assert losses[-1] < 0.7 * losses[0]


def test_the_executor_trains_what_python_has_built(line, points, tmp_path):
    lz.Program(line).save(tmp_path / "line.safetensors")
    lz.save_arrays(tmp_path / "points.safetensors", points)
    executor = os.environ.get("LAZULI_EXECUTOR", "lazuli")
    subprocess.run([executor, "train", "line.safetensors", "--data", "points.safetensors", "--steps", "1",
                    "--optimizer", "sgd", "--lr", "0.3", "--out", "trained.safetensors"], cwd=tmp_path, check=True)
    assert lz.load(tmp_path / "trained.safetensors").parameters.get("w") == pytest.approx(1.8)
