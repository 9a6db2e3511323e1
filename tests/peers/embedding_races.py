"""Races exported C, the library, the Python package and ONNX Runtime at batch 1 on one thread.

The contenders take turns, and a time is the best of all rounds. It prints the draw of sizes with the median ratio.
"""
import argparse
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import onnxruntime
from drawn_workloads import draw_workload
from race import bench_command, export_onnx, save_workload, seconds

import lazuli

TIMER = r"""
#include <stdio.h>
#include <time.h>
#include "net.h"
int main(void) {
  static float x[NET_IN_X_ELEMENTS], y[NET_OUT_PROBABILITIES_ELEMENTS];
  long runs = 0;
  if (fread(x, sizeof x, 1, stdin) != 1) return 1;
  const clock_t start = clock();
  for (; clock() - start < CLOCKS_PER_SEC / 2; runs += 500)
    for (int i = 0; i < 500; ++i) net_run(x, y);
  printf("%g", (double)(clock() - start) / CLOCKS_PER_SEC / runs);
}
"""


def seconds_per_call(call: Callable[[], object]) -> float:
    calls, total = timeit.Timer(call).autorange()
    return total / calls


def race(executor: str, name: str, seed: int, folder: Path, rounds: int = 5) -> dict[str, float]:
    graph, data = draw_workload(name, seed)
    save_workload(folder, graph, data)
    inputs = {"x": data["x"]}
    subprocess.run([executor, "export-c", folder / "graph.safetensors", "--out", folder / "net.c"], check=True)
    (folder / "timer.c").write_text(TIMER, encoding="utf-8")
    subprocess.run(["cc", "-O3", "-march=native", "net.c", "timer.c", "-lm", "-o", "timer"], cwd=folder, check=True)

    export_onnx(graph.doc, graph.weights, data, folder / "net.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "net.onnx", options)
    feed = {session.get_inputs()[0].name: data["x"]}
    model = lazuli.load(folder / "graph.safetensors", threads=1)

    timers: dict[str, Callable[[], float]] = {
        "C": lambda: float(subprocess.check_output([folder / "timer"], input=data["x"].tobytes())),
        "library": lambda: seconds([*bench_command(executor, folder, "infer"), "--threads", "1"]),
        "Python": lambda: seconds_per_call(lambda: model.run(inputs)),
        "ONNX Runtime": lambda: seconds_per_call(lambda: session.run(None, feed))}
    laps = [{contender: timer() for contender, timer in timers.items()} for _ in range(rounds)]
    return {contender: min(lap[contender] for lap in laps) for contender in timers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw of sizes")
    parser.add_argument("--draws", type=int, default=5)
    args = parser.parse_args()

    print("| Workload | Ours | Against | Median | Worst | Times at the median |\n|---|---|---|---|---|---|")
    for name in ("tiny-infer", "cnn-infer"):
        draws = []
        for seed in range(args.seed, args.seed + args.draws):
            with tempfile.TemporaryDirectory() as folder:
                draws.append(race(args.executor, name, seed, Path(folder)))
        for ours, other in (("C", "library"), ("C", "ONNX Runtime"), ("Python", "ONNX Runtime")):
            results = [(times[other] / times[ours], times[ours] * 1e6, times[other] * 1e6) for times in draws]
            ratio, own_time, other_time = statistics.median_low(results)
            cells = [f"`{name}`", ours, other, f"{ratio:.3g}×", f"{min(results)[0]:.3g}×", f"{own_time:.3g} µs, {other_time:.3g} µs"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
