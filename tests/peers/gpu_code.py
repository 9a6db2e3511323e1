"""Counts what a training step of each workload takes on an H100, and reads the code that nvcc makes of it. It needs no card.

A kernel is hot if it moves a twentieth of the step's bytes or more. The script fails unless each hot kernel has 128-bit loads
and no spills, and no kernel has a 64-bit division or an atomic addition of floats.
"""
import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from race import save_workload
from workloads import WORKLOADS

SCALE = 4
HOT_SHARE = 0.05
TRAINED = [name for name, (mode, _) in WORKLOADS.items() if mode == "train"]


@dataclass
class Kernel:
    name: str
    share: float
    ptx: str
    registers: int
    spilled_bytes: int

    @property
    def is_hot(self) -> bool:
        return self.share >= HOT_SHARE

    def has(self, instruction: str) -> bool:
        return re.search(instruction, self.ptx) is not None

    def faults(self) -> list[str]:
        found = {"no 128-bit load": self.is_hot and not self.has(r"ld\.global(\.nc)?\.v4\.[bfsu]32"),
                 "spills": self.is_hot and self.spilled_bytes > 0,
                 "a 64-bit division": self.has(r"\b(div|rem)\.[su]64"),
                 "an atomic addition of floats": self.has(r"\b(atom|red)\.\S*f(32|64)")}
        return [f"{self.name} has {fault}" for fault, is_there in found.items() if is_there]


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True, stderr=subprocess.STDOUT)


def compile_kernels(source: str, folder: Path) -> list[Kernel]:
    """With the options that the CUDA back end gives NVRTC."""
    (folder / "step.cu").write_text(source, encoding="utf-8")
    output_of("nvcc", "-w", "-arch=sm_90", "--fmad=false", "-ptx", folder / "step.cu", "-o", folder / "step.ptx")
    report = output_of("ptxas", "-v", "-arch=sm_90", "--fmad=false", folder / "step.ptx", "-o", folder / "step.cubin")

    moved: Counter[str] = Counter()
    for name, count in re.findall(r"^// (.+) moves (\d+) bytes$", source, re.MULTILINE):
        moved[name] += int(count)
    ptx = (folder / "step.ptx").read_text(encoding="utf-8")
    bodies = {body.split("(")[0]: body for body in ptx.split(".entry ")[1:]}
    usage = re.findall(r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", report, re.DOTALL)
    return [Kernel(name, moved[name] / moved.total(), bodies[name], int(registers), int(spilled))
            for name, spilled, registers in usage]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("workloads", nargs="*", default=TRAINED, help=", ".join(TRAINED))
    args = parser.parse_args()

    print("| Workload | Launches | Bytes moved | Hot kernels | Their most registers | Kernels with shuffles |")
    print("|---|---|---|---|---|---|")
    faults = []
    for name in args.workloads:
        graph, data = WORKLOADS[name][1](1)
        with tempfile.TemporaryDirectory() as folder:
            save_workload(Path(folder), graph, data)
            inspect = [args.executor, "inspect", f"{folder}/graph.safetensors", "--device", "cuda", "--mode", "train",
                       "--batch", SCALE * len(next(iter(data.values())))]
            counts = json.loads(output_of(*inspect, "--json"))
            kernels = compile_kernels(output_of(*inspect, "--source"), Path(folder))

        hot = [kernel for kernel in kernels if kernel.is_hot]
        cells = [f"`{name}`", counts["launches"], f"{counts['bytes_moved'] / 1e6:,.1f} MB", len(hot),
                 max(kernel.registers for kernel in hot), sum(kernel.has(r"shfl\.sync") for kernel in kernels)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        faults += [f"{name}: {fault}" for kernel in kernels for fault in kernel.faults()]
    sys.exit("\n".join(faults) if faults else 0)


if __name__ == "__main__":
    main()
