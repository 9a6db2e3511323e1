"""Races the executor against its peers on each workload, and prints the table of docs/performance.md."""
import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from chart import ratio_chart
from race import bench_command, race, save_workload, speedup
from workloads import WORKLOADS

PEER_NAMES = {"torch": "PyTorch", "torch.compile": "`torch.compile`", "jax": "JAX", "onnxruntime": "ONNX Runtime"}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def dense_flops(command: list[str]) -> float:
    """The floating-point operations in one step's matmuls and convolutions, from the executor's profile."""
    profile = subprocess.run([*command, "--profile"], capture_output=True, text=True, check=True).stderr
    products = re.findall(r"([\d.]+) +[\d.]+ +[\d.]+ +([\d.]+) +(?:matmul|convolution\w*) ", profile)
    return sum(float(milliseconds) * float(rate) * 1e6 for milliseconds, rate in products)


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--chart", type=Path, help="an SVG file for the ratios")
    args = parser.parse_args()

    print("| Workload | Fastest peer | Lazuli | Ratio | Dense GFLOP/s |\n|---|---|---|---|---|")
    ratios = {}
    for name in args.workloads:
        mode, make = WORKLOADS[name]
        graph, data = make(1)
        times = race(args.executor, mode, graph, data, rounds=args.rounds)
        if float("inf") in times.values():
            return f"a contender failed on {name}, so there is no ratio"
        with tempfile.TemporaryDirectory() as folder:
            save_workload(folder, graph, data)
            rate = dense_flops(bench_command(args.executor, folder, mode)) / times["lazuli"] / 1e9
        peer = min(PEER_NAMES.keys() & times.keys(), key=times.__getitem__)
        ratios[name] = speedup(times)
        cells = [f"`{name}`", f"{PEER_NAMES[peer]}, {duration(times[peer])}", duration(times["lazuli"]), f"{ratios[name]:.3g}×"]
        print("|", " | ".join([*cells, f"{rate:.0f}"]), "|", flush=True)
    if args.chart:
        args.chart.write_text(ratio_chart(ratios), encoding="utf-8")
    return None


if __name__ == "__main__":
    sys.exit(main())
