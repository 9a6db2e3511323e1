"""Races the executor against its peers on each workload, at drawn sizes, and prints the table of docs/performance.md."""
import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from chart import ratio_chart
from drawn_workloads import DRAWN, draw_workload
from race import bench_command, race, save_workload, speedup
from workloads import WORKLOADS

PEER_NAMES = {"torch": "PyTorch", "torch.compile": "`torch.compile`", "jax": "JAX", "onnxruntime": "ONNX Runtime",
              "openvino": "OpenVINO"}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def dense_flops(command: list[str]) -> float:
    """The floating-point operations in one step's matmuls, convolutions and attention, from the executor's profile."""
    profile = subprocess.run([*command, "--profile"], capture_output=True, text=True, check=True).stderr
    products = re.findall(r"([\d.]+) +[\d.]+ +[\d.]+ +([\d.]+) +(?:matmul|convolution\w*|attention\w*) ", profile)
    return sum(float(milliseconds) * float(rate) * 1e6 for milliseconds, rate in products)


class Result(NamedTuple):
    ratio: float
    peer: str
    peer_seconds: float
    seconds: float
    gigaflops_per_second: float


def race_draw(executor: str, name: str, seed: int, rounds: int) -> Result:
    mode = WORKLOADS[name][0]
    graph, data = draw_workload(name, seed)
    times = race(executor, mode, graph, data, rounds=rounds)
    if float("inf") in times.values():
        sys.exit(f"a contender failed on {name} with seed {seed}, so there is no ratio")
    with tempfile.TemporaryDirectory() as folder:
        save_workload(folder, graph, data)
        rate = dense_flops(bench_command(executor, folder, mode)) / times["lazuli"] / 1e9
    peer = min(PEER_NAMES.keys() & times.keys(), key=times.__getitem__)
    print(f"{name}, seed {seed}:", ", ".join(f"{who} {duration(seconds)}" for who, seconds in times.items()), file=sys.stderr)
    return Result(speedup(times), PEER_NAMES[peer], times[peer], times["lazuli"], rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=0, help="of the first draw of sizes")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--chart", type=Path, help="an SVG file for the median ratios")
    args = parser.parse_args()

    print("| Workload | Median ratio | Worst | Fastest peer at the median | Lazuli | Dense GFLOP/s |\n|---|---|---|---|---|---|")
    ratios = {}
    for name in args.workloads:
        seeds = range(args.seed, args.seed + (args.draws if name in DRAWN else 1))
        results = [race_draw(args.executor, name, seed, args.rounds) for seed in seeds]
        median = statistics.median_low(results)
        ratios[name] = median.ratio
        cells = [f"`{name}`", f"{median.ratio:.3g}×", f"{min(results).ratio:.3g}×" if name in DRAWN else "",
                 f"{median.peer}, {duration(median.peer_seconds)}", duration(median.seconds), f"{median.gigaflops_per_second:.0f}"]
        print("|", " | ".join(cells), "|", flush=True)
    if args.chart:
        args.chart.write_text(ratio_chart(ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
