"""Running one ONNX file with the executor and with ONNX Runtime."""
import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from safetensors.numpy import load_file, save_file

THREADS = 2


def session(model, threads=THREADS):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def lazuli(executor, command, model, data, *flags):
    """The standard output of a command on these arrays."""
    path = Path(model).with_name("data.safetensors")
    save_file(data, path)
    done = subprocess.run([executor, command, model, "--data", path, *map(str, flags)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return done.stdout


def run(executor, model, data, *flags):
    out = Path(model).with_name("out.safetensors")
    lazuli(executor, "run", model, data, "--out", out, *flags)
    return load_file(out)


def difference(found, expected):
    """The largest, as a share of the largest expected value."""
    return float(np.abs(found - expected).max() / np.abs(expected).max()) if found.shape == expected.shape else np.inf


def difference_from_runtime(executor, model, data, *flags):
    peer, found = session(model), run(executor, model, data, *flags)
    return max(difference(found[info.name], value) for info, value in zip(peer.get_outputs(), peer.run(None, data)))


def check_tuning(executor, model, net, data, labels, rate, steps=5, flags=()):
    """Trains `net` and its exported `model` alike, with SGD. Gives the largest difference between their losses, and that
    between their outputs afterwards, from the checkpoint and from ONNX Runtime on the model that is written back."""
    folder = Path(model).parent
    log, checkpoint, tuned = folder / "log.jsonl", folder / "tuned.safetensors", folder / "tuned.onnx"
    log.unlink(missing_ok=True)
    lazuli(executor, "train", model, {**data, "label": labels}, "--loss", "cross-entropy", "--optimizer", "sgd", "--lr", rate,
           "--steps", steps, "--no-shuffle", "--log", log, "--out", checkpoint, *flags)
    subprocess.run([executor, "convert", checkpoint, "--original", model, "--out", tuned], check=True)

    inputs, optimizer, losses = [torch.from_numpy(x) for x in data.values()], torch.optim.SGD(net.parameters(), rate, 0.9), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(*inputs).flatten(0, -2), torch.from_numpy(labels).flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    found = np.array([json.loads(line)["loss"] for line in log.read_text().splitlines()])
    expected = net(*inputs).detach().numpy()
    outputs = [*run(executor, checkpoint, data).values(), *session(tuned).run(None, data)]
    return float(np.abs(found / losses - 1).max()), max(difference(each, expected) for each in outputs)
