"""Check the executor's outputs, gradients and AdamW steps against PyTorch in float64, on edge cases and random graphs."""
import argparse
import collections
import functools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from document import evaluator, in_f64, save_graph
from edge_graphs import edge_graphs
from layer_graphs import LayerGraph
from random_graphs import RandomGraph
from safetensors.numpy import load_file, save_file
from torch_ops import EXACT, TRAINING
from workloads import WORKLOADS

TOLERANCE, F64_TOLERANCE = 1e-4, 1e-10
INFERRED = " in inference"  # ends the name of an output that is not computed for training
STEPS, RATE, DECAY, EPSILON = 3, 0.01, 0.1, 1e-3  # a large epsilon keeps near-zero gradients well conditioned


def reference(doc, weights, data, dtype, train):
    """Outputs and gradients, or with `train` the parameters after STEPS full-batch steps."""
    torch.set_default_dtype(dtype)
    cast = lambda a: torch.tensor(a, dtype=dtype if a.dtype in (np.float32, np.float64) else None)
    leaves = {name: cast(value) for name, value in (weights | data).items()}
    trained = {p["name"]: leaves[p["name"]].requires_grad_() for p in doc["parameters"] if p.get("trainable", True)}
    inferred = {} if train else dict(zip(doc["outputs"], evaluator(doc, doc["outputs"], EXACT)(leaves)))
    evaluate = evaluator(doc, [doc["loss"], *([] if train else doc["outputs"])], TRAINING)
    optimizer = torch.optim.AdamW(trained.values(), lr=RATE, weight_decay=DECAY, eps=EPSILON)
    for _ in range(STEPS if train else 1):
        for p in trained.values():
            p.grad = torch.zeros_like(p)
        loss, *outputs = evaluate(leaves)
        if loss.requires_grad:
            (loss.sum() / len(loss) if loss.ndim else loss).backward()
        if train:
            optimizer.step()
    found = dict(zip(doc["outputs"], outputs)) | {f"{name}.grad": p.grad for name, p in trained.items()}
    found |= {name + INFERRED: value for name, value in inferred.items()}
    found = {name: leaves[name] for name in weights} if train else found
    return {name: (value.double() if value.is_floating_point() else value).detach().numpy() for name, value in found.items()}


def mismatch(found, expected, tolerance=TOLERANCE, floor=0.02):
    """Says what is wrong with the first tensor that is off, or returns None. Elements below `floor` count as small."""
    for name, want in expected.items():
        if name not in found or found[name].shape != want.shape:
            return f"{name} is missing or not of shape {want.shape}"
        if want.dtype.kind != "f" and not np.array_equal(found[name], want):
            return f"{name} is not exact"
        got, finite = found[name].astype(np.float64), np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return f"{name} differs where it must be infinite or NaN"
        error = np.linalg.norm(got[finite] - want[finite]) / (np.linalg.norm(want[finite]) + floor * want.size**0.5)
        if not error <= tolerance:
            return f"{name} is off by {error:.1e}"
    return None


def fragile(g, expected, train, tolerance=TOLERANCE):
    """Whether rounding alone could move the result: cancellation, or a value that sits on a kink."""
    if mismatch(reference(g.doc, g.weights, g.data, torch.float32, train), expected, tolerance / 20):
        return True
    noise = {name: g.rng.normal(0, 1e-6, value.shape) for name, value in g.weights.items()}
    nudged = ({name: value * (1 + sign * noise[name]) for name, value in g.weights.items()} for sign in (1, -1))
    return any(mismatch(reference(g.doc, w, g.data, torch.float64, train), expected, tolerance / 2) for w in nudged)


def check(executor, doc, weights, data, expected, folder, flags=(), train=False, judge=mismatch):
    """Runs the executor on one graph in `folder`; returns what is wrong, or None."""
    graph, feed, out = (folder / f"{name}.safetensors" for name in ("graph", "data", "out"))
    save_graph(graph, doc, weights)
    save_file(data, str(feed))
    if train:
        runs = [(["train", "--optimizer", "adamw", "--lr", RATE, "--weight-decay", DECAY, "--epsilon", EPSILON,
                  "--steps", STEPS, "--batch", len(next(iter(data.values()))), "--no-shuffle"], expected)]
    else:
        runs = [(["run"], {name: expected[name + INFERRED] for name in doc["outputs"]}),
                (["run", "--grads"], {name: value for name, value in expected.items() if not name.endswith(INFERRED)})]
    for (verb, *options), wanted in runs:
        out.unlink(missing_ok=True)
        command = [str(word) for word in (executor, verb, graph, "--data", feed, "--out", out, *options, *flags)]
        (folder / "command").write_text(" ".join(command) + "\n")
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode:
            return f"exit {done.returncode}: {done.stderr.strip()[-200:]}"
        if fault := judge(load_file(out), wanted):
            return fault
    return None


def full_size_judge(weights, train):
    """At full size gradients and updates are small, and a few of millions of values always sit on a kink.

    So errors are relative, to the change in a parameter rather than its value, with a wider tolerance.
    The floor allows for AdamW magnifying rounding noise where the true gradient is zero, as in attention's key bias.
    """
    change = lambda tensors: {name: tensors[name] - start for name, start in weights.items() if name in tensors}

    def judge(found, expected):
        found, expected = (change(found), change(expected)) if train else (found, expected)
        typical = np.median([np.sqrt(np.mean(want**2)) for want in expected.values()])
        return mismatch(found, expected, 50 * TOLERANCE, floor=typical / (5 if train else 100))

    return judge


def cases(args):
    """(name, graph, data, expected, judge); `expected` is None for a graph that is too fragile to judge."""
    for name in args.workloads:
        g, data = WORKLOADS[name][1](1)
        yield name, g, data, reference(g.doc, g.weights, data, torch.float64, args.train), full_size_judge(g.weights, args.train)
    for name, (g, data) in () if args.workloads or args.train or args.no_edges else edge_graphs():
        yield name, g, data, reference(g.doc, g.weights, data, torch.float64, train=False), mismatch
    for seed in () if args.workloads else range(args.first_seed, args.first_seed + args.count):
        g = LayerGraph(seed) if args.all_layers else RandomGraph(seed, args.layers)
        expected = reference(g.doc, g.weights, g.data, torch.float64, args.train)
        yield f"seed-{seed}", g, g.data, None if fragile(g, expected, args.train) else expected, mismatch


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the executor.", allow_abbrev=False)
    parser.add_argument("executor")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--layers", action="store_true", help="add convolution, pooling and attention")
    parser.add_argument("--all-layers", action="store_true", help="add every operation")
    parser.add_argument("--f64", action="store_true", help="run the graphs in f64")
    parser.add_argument("--train", action="store_true", help="compare trained parameters")
    parser.add_argument("--no-edges", action="store_true", help="leave out the fixed edge cases")
    parser.add_argument("--workloads", nargs="+", default=[], choices=WORKLOADS, help="check these at full size instead")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no graph after this long")
    parser.add_argument("--list-passed", action="store_true", help="print a line for each graph that passes, too")
    args, flags = parser.parse_known_args()
    deadline = time.monotonic() + args.seconds
    counts = collections.Counter()
    for name, g, data, expected, judge in cases(args):
        if expected is None:
            counts["skipped"] += 1
            continue
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-"))
        doc, weights, data = in_f64(g.doc, g.weights, data) if args.f64 else (g.doc, g.weights, data)
        judge = functools.partial(mismatch, tolerance=F64_TOLERANCE) if args.f64 else judge
        if fault := check(args.executor, doc, weights, data, expected, folder, flags, args.train, judge):
            print(f"{name}: {fault} (files in {folder})")
        else:
            shutil.rmtree(folder)
            if args.list_passed:
                print(f"{name}: passed")
        counts["failed" if fault else "passed"] += 1
        if time.monotonic() > deadline:
            break
    print(", ".join(f"{counts[result]} {result}" for result in ("passed", "failed", "skipped")))
    return counts["failed"] > 0 or counts["passed"] == 0


if __name__ == "__main__":
    sys.exit(main())
