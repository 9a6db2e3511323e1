"""Measures how the executor's time and memory grow with threads and batch, its memory beside PyTorch's, and its start."""
import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from document import Builder
from race import THREADS, bench_command, save_workload
from workloads import WORKLOADS, classifier

ROUNDS = 3
PROJECTED_CORES = 64
SPARSE_WORKLOADS = ["nnue", "nnue-deep", "nnue-threats", "policy"]


def time_and_memory(command: list[str]) -> tuple[float, float]:
    """Seconds a step, and peak megabytes. GNU time starts the command, since a child inherits this process's peak."""
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])["seconds_per_step"], int(done.stderr.splitlines()[-1]) / 1024


def scaling_row(executor: str, name: str, folder: str) -> str:
    mode, make = WORKLOADS[name]
    graph, data = make(1)
    save_workload(folder, graph, data)
    tenfold = str(10 * len(next(iter(data.values()))))
    flags = [[], ["--threads", "1"], ["--threads", str(4 * THREADS)], ["--threads", "64"], ["--batch", tenfold]]
    laps = [[time_and_memory(bench_command(executor, folder, mode) + each) for each in flags] for _ in range(ROUNDS)]
    (step, memory), (alone, _), (crowded, _), (many, many_memory), (long, long_memory) = map(min, zip(*laps))
    _, torch = time_and_memory([sys.executable, str(Path(__file__).with_name("race.py")), "--peer", "torch", folder, mode, "cpu"])
    return (f"| `{name}` | {alone / step:.2f}× | {crowded / step:.2f}× | {many / step:.2f}×, {many_memory:.0f} MB | "
            f"{long / step:.1f}×, {long_memory / memory:.1f}× | {memory:.0f} MB | {torch:.0f} MB |")


def projection_row(span: str, name: str, folder: str) -> str:
    save_workload(folder, *WORKLOADS[name][1](1))
    command = [span, f"{folder}/graph.safetensors", f"{folder}/data.safetensors", str(PROJECTED_CORES)]
    times = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    serial = times["serial"] / times["one_thread"]
    amdahl = 1 / (serial + (1 - serial) / PROJECTED_CORES)
    return f"| `{name}` | {serial:.2%} | {amdahl:.0f}× | {times['one_thread'] / times['span']:.0f}× |"


def wall_time(command: list[str], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def deep_network(nodes: int) -> tuple[Builder, dict[str, np.ndarray]]:
    g = Builder(np.random.default_rng(0))
    x = g.input("x", 8)
    while len(g.doc["nodes"]) < nodes:
        x = g.op("add", x, g.op("tanh", g.affine(x, 8, 8)))
    return classifier(g, x, 1, [8], 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("span", help="the program of span.cc")
    parser.add_argument("workloads", nargs="*", default=[*SPARSE_WORKLOADS, "mlp", "cnn", "gpt"])
    args = parser.parse_args()
    print(f"| Workload | Speed, {THREADS} threads to 1 | Time, {4 * THREADS} threads | Time and memory, 64 threads | "
          "Time and memory, 10 times the batch | Memory | PyTorch's |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.workloads:
            print(scaling_row(args.executor, name, folder), flush=True)
        print(f"\n| Workload | Serial share | Amdahl's law, {PROJECTED_CORES} cores | By the longest tasks |\n|---|---|---|---|")
        for name in (name for name in args.workloads if name in SPARSE_WORKLOADS):
            print(projection_row(args.span, name, folder), flush=True)
        run = [args.executor, "run", f"{folder}/graph.safetensors", "--data", f"{folder}/data.safetensors"]
        save_workload(folder, *WORKLOADS["tiny-infer"][1](1))
        print(f"\n`lazuli run` on `tiny-infer`, from start to exit: {wall_time(run, 100) * 1e3:.1f} ms")
        save_workload(folder, *deep_network(10_000))
        train = [args.executor, "train", *run[2:], "--steps", "1", "--batch", "1", "--out", f"{folder}/out.safetensors"]
        print(f"On 10,000 nodes, `lazuli run`: {wall_time(run, 3):.2f} s; one step of `lazuli train`: {wall_time(train, 1):.2f} s")


if __name__ == "__main__":
    main()
