"""Races two ranks of one thread against one, and prints that and the model of docs/distributed.md."""
import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path

from race import bench_command, save_workload
from workloads import WORKLOADS

MPIRUN = Path(__file__).parents[1] / "mpi" / "mpirun.sh"
ROUNDS, STEPS = 5, 60
RANKS = (2, 4, 16, 64)
# Bits a second, and the seconds that are assumed for a hop.
NETWORKS = {"10 Gbit/s": (10e9, 25e-6), "100 Gbit/s": (100e9, 3e-6)}
# A step has five small exchanges, of log2(ranks) hops each, and the sum of the gradients has twice as many.
HOPS_A_LEVEL = 7


def training_seconds(executor: str, folder: str, batch: int, ranks: int) -> float:
    """A step of `lazuli train`, in the second half of a run."""
    log = Path(folder, "log.jsonl")
    launcher = [MPIRUN, "-n", ranks, executor, "train", "--distributed"] if ranks > 1 else [executor, "train"]
    flags = [f"{folder}/graph.safetensors", "--data", f"{folder}/data.safetensors", "--batch", batch, "--threads", 1,
             "--steps", STEPS, "--log", log, "--log-every", STEPS // 2, "--out", f"{folder}/out.safetensors"]
    subprocess.run(list(map(str, launcher + flags)), capture_output=True, check=True)
    return batch / json.loads(log.read_text().splitlines()[-1])["samples_per_second"]


def compute_seconds(executor: str, folder: str, batch: int) -> float:
    command = [*bench_command(executor, folder, "train"), "--threads", "1", "--batch", str(batch)]
    return min(json.loads(subprocess.check_output(command))["seconds_per_step"] for _ in range(2))


def network_seconds(ranks: int, gradient_bytes: int, bits_a_second: float, hop: float) -> float:
    return 2 * (ranks - 1) / ranks * gradient_bytes * 8 / bits_a_second + HOPS_A_LEVEL * math.log2(ranks) * hop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("workloads", nargs="*", default=["nnue", "cnn"])
    args = parser.parse_args()
    for name in args.workloads:
        graph, data = WORKLOADS[name][1](1)
        batch = len(next(iter(data.values())))
        gradient_bytes = 4 * sum(math.prod(parameter["shape"]) for parameter in graph.doc["parameters"])
        with tempfile.TemporaryDirectory() as folder:
            save_workload(folder, graph, data)
            laps = [[training_seconds(args.executor, folder, batch, ranks) for ranks in (1, 2)] for _ in range(ROUNDS)]
            compute = {ranks: compute_seconds(args.executor, folder, batch // ranks) for ranks in (1, *RANKS)}
        one, two = map(min, zip(*laps))
        print(f"`{name}`: {gradient_bytes / 1e6:.1f} MB; one rank {one * 1e3:.1f} ms, two {two * 1e3:.1f} ms, {one / two:.2f}×")
        print(f"| `{name}`, computing |", " | ".join(f"{seconds * 1e3:.1f}" for seconds in compute.values()), "|")
        for label, network in NETWORKS.items():
            steps = (seconds + network_seconds(ranks, gradient_bytes, *network) for ranks, seconds in compute.items())
            print(f"| with {label} |", " | ".join(f"{seconds * 1e3:.1f}" for seconds in steps), "|", flush=True)


if __name__ == "__main__":
    main()
