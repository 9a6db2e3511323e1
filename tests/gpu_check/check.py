#!/usr/bin/env python3
"""Checks Lazuli on a device: conformance, hard cases, results against PyTorch, compute-sanitizer, and a race.

It needs PyTorch and safetensors. JAX races too if it is installed. The exit status is 1 if a check fails.
"""
import argparse
import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAZULI = HERE / "lazuli"
WORKLOADS = ["nnue", "mlp", "tiny", "policy", "softmax-loss", "nnue-deep", "cnn", "gpt"]
# The cases whose kernels share memory. They leave out cuBLAS, whose kernels are not ours to judge.
SHARING_CASES = ["reduce/", "row/", "sparse/", "check/"]


@dataclass
class Step:
    name: str
    command: list[object]


class Checks:
    """Runs steps until a deadline, with a line and a log for each."""

    def __init__(self, seconds: float, logs: Path):
        self.deadline = time.monotonic() + seconds
        self.logs = logs
        self.verdicts: list[str] = []

    def report(self, verdict: str, name: str, detail: str) -> None:
        self.verdicts.append(verdict)
        print(f"{verdict:8}{name}: {detail}", flush=True)

    def run(self, step: Step, is_required: bool = True) -> None:
        """A required step fails if the time runs out, since that may be a hang."""
        start = time.monotonic()
        log = self.logs / (step.name.replace(" ", "-").replace("/", "") + ".log")
        with log.open("w") as file:
            process = subprocess.Popen(list(map(str, step.command)), stdout=file, stderr=file, start_new_session=True)
        try:
            status = process.wait(self.deadline - start)
        except subprocess.TimeoutExpired:
            return self.report("FAILED" if is_required else "not run", step.name, "the time was up; --minutes gives more")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        last_lines = log.read_text(errors="replace").splitlines()[-1 if status == 0 else -15 :]
        self.report("ok" if status == 0 else "FAILED", f"{step.name} ({time.monotonic() - start:.0f} s)", "\n".join(last_lines))


def correctness_steps(device: str, seconds_to_compare: float) -> list[Step]:
    compare = [sys.executable, HERE / "peers/compare.py", LAZULI, "--device", device, "--seconds", seconds_to_compare]
    return [
        Step("conformance", [LAZULI, "conformance", "--device", device]),
        Step("hard cases", ["env", f"LAZULI_TEST_DEVICE={device}", HERE / "ops_tests", "--source-file=*/hard_cases_test.cc"]),
        Step("edge cases against PyTorch", [*compare, "--count", 0]),
        Step("random graphs against PyTorch", [*compare, "--no-edges", "--count", 150]),
        Step("layers against PyTorch", [*compare, "--no-edges", "--all-layers", "--count", 50]),
        Step("training against PyTorch", [*compare, "--train", "--count", 40]),
        Step("workloads against PyTorch", [*compare, "--workloads", *WORKLOADS]),
    ]


def sanitizer_steps(sanitizer: str, device: str) -> list[Step]:
    runs = [("memcheck", "")] + [(tool, cases) for tool in ("racecheck", "synccheck") for cases in SHARING_CASES]
    flags = ["--error-exitcode", 1, "--target-processes", "all"]
    conformance = [LAZULI, "conformance", "--device", device, "--only"]
    return [Step(f"{tool} {cases}".strip(), [sanitizer, "--tool", tool, *flags, *conformance, cases]) for tool, cases in runs]


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=9.5, help="races that are not done by then are left out")
    parser.add_argument("--logs", type=Path, help="the folder for each step's output; a temporary one by default")
    args = parser.parse_args()
    if missing := [name for name in ("torch", "safetensors") if not importlib.util.find_spec(name)]:
        return f"{sys.executable} lacks {' and '.join(missing)}"
    # PyTorch's own NVRTC and cuBLAS will do if the machine has no others.
    wheels = [str(lib) for folder in sys.path for lib in Path(folder).glob("nvidia/*/lib")]
    os.environ["LAZULI_CUDA_LIBRARIES"] = ":".join(wheels)
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    if subprocess.run([LAZULI, "conformance", "--device", args.device, "--only", "map/dense"]).returncode != 0:
        return 1

    logs = args.logs or Path(tempfile.mkdtemp(prefix="lazuli-gpu-check-"))
    logs.mkdir(parents=True, exist_ok=True)
    checks = Checks(60 * args.minutes, logs)
    is_cuda = args.device.startswith("cuda")
    steps = correctness_steps(args.device, 6 * args.minutes)
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    if is_cuda and (sanitizer := shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{toolkit}/bin")):
        steps += sanitizer_steps(sanitizer, args.device)
    elif is_cuda:
        checks.report("not run", "compute-sanitizer", "it is not installed")
    with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
        list(pool.map(checks.run, steps))

    # One at a time, on a machine that is otherwise idle.
    race = [sys.executable, HERE / "peers/race.py", "--executor", LAZULI, "--device", args.device, "--rounds", 1]
    for workload in WORKLOADS:
        checks.run(Step(f"race {workload}", [*race, "--scale", 4 if is_cuda else 1, workload]), is_required=False)

    counts = ", ".join(f"{checks.verdicts.count(verdict)} {verdict}" for verdict in ("ok", "FAILED", "not run"))
    print(f"{counts.lower()}; the logs are in {logs}")
    return int("FAILED" in checks.verdicts)


if __name__ == "__main__":
    sys.exit(main())
