"""Check random graphs with free dimensions and all types against PyTorch.

Each is run at three sizes, with its gradients, and then trained on all three in turn in one process.
"""

import argparse
import collections
import functools
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import compare
import torch
from document import evaluator
from safetensors.numpy import load_file, save_file
from sequence_graphs import SequenceGraph, at_sizes
from torch_ops import TRAINING

# PyTorch also rounds the gradients of each narrow operation, which Lazuli does not. These are four units in the last place.
TOLERANCES = {None: compare.TOLERANCE, "f16": 2**-8, "bf16": 2**-5}
RATE = 0.05


def changes_in_turn(g, draws):
    """What a step of plain SGD on each set of data adds up to."""
    torch.set_default_dtype(torch.float64)
    weights = {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in g.weights.items()}
    optimizer = torch.optim.SGD(weights.values(), lr=RATE)
    for sizes, data in draws:
        optimizer.zero_grad()
        (loss,) = evaluator(at_sizes(g.doc, sizes), [g.doc["loss"]], TRAINING)(weights | {k: torch.tensor(v) for k, v in data.items()})
        loss.mean().backward()
        optimizer.step()
    return {name: (value.detach().numpy() - g.weights[name]) / RATE for name, value in weights.items()}


def check_training(executor, g, draws, folder, flags, tolerance):
    files = [folder / f"data{i}.safetensors" for i in range(len(draws))]
    for file, (_, data) in zip(files, draws):
        save_file(data, str(file))
    options = f"--optimizer sgd --momentum 0 --lr {RATE} --no-shuffle --overwrite".split()
    command = [executor, "train", folder / "graph.safetensors", "--data", *files, "--out", folder / "trained.safetensors"]
    done = subprocess.run([*command, *options, *flags], capture_output=True, text=True, timeout=300)
    if done.returncode:
        return f"train: exit {done.returncode}: {done.stderr.strip()[-200:]}"
    trained = load_file(folder / "trained.safetensors")
    changes = {name: (trained[name].astype(float) - start) / RATE for name, start in g.weights.items()}
    # A change is a difference of f32 weights, and so has fewer digits than they have.
    return compare.mismatch(changes, changes_in_turn(g, draws), tolerance, floor=0.2)


def check(executor, seed, folder, flags):
    """What is wrong, or "skipped" for a graph that is too fragile to judge, or None."""
    g = SequenceGraph(seed)
    tolerance, draws = TOLERANCES[g.narrow], [g.draw() for _ in range(3)]
    for sizes, data in draws:
        sized = types.SimpleNamespace(doc=at_sizes(g.doc, sizes), weights=g.weights, data=data, rng=g.rng)
        expected = compare.reference(sized.doc, g.weights, data, torch.float64, train=False)
        if compare.fragile(sized, expected, False, tolerance * (10 if g.narrow else 1)):
            return "skipped"
        judge = functools.partial(compare.mismatch, tolerance=tolerance)
        if fault := compare.check(executor, g.doc, g.weights, data, expected, folder, flags, judge=judge):
            return f"at {sizes}: {fault}"
    return check_training(executor, g, draws, folder, flags, tolerance)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the executor.", allow_abbrev=False)
    parser.add_argument("executor")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    args, flags = parser.parse_known_args()

    counts = collections.Counter()
    for seed in range(args.first_seed, args.first_seed + args.count):
        folder = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-"))
        fault = check(args.executor, seed, folder, flags)
        if fault in (None, "skipped"):
            shutil.rmtree(folder)
        else:
            print(f"seed {seed}: {fault} (files in {folder})", flush=True)
        counts[{None: "passed", "skipped": "skipped"}.get(fault, "failed")] += 1
    print(", ".join(f"{counts[result]} {result}" for result in ("passed", "failed", "skipped")))
    return counts["failed"] > 0 or counts["passed"] == 0


if __name__ == "__main__":
    sys.exit(main())
