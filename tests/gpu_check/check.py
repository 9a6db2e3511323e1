#!/usr/bin/env python3
"""Checks Lazuli on a device within a few minutes, the most telling things first.

1. Conformance.
2. Lazuli's time for a training step of each workload, and then each one's profile.
3. The peers' times: PyTorch, on CUDA also as one CUDA graph, and then JAX and torch.compile.
4. The hard cases, results against PyTorch in float64, and compute-sanitizer.

It writes gpu-check.log and gpu-check.json as it goes. The exit status is 1 if a check fails, conformance does not
finish, a signal ends the run, or Python lacks NumPy, safetensors or PyTorch. Later steps that run out of time are listed.
"""
import argparse
import collections
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from steps import FAILED, NOT_RUN, OK, PEER_FAILED, SECONDS_TO_SPEND, Session, Step, end_of_share

HERE = Path(__file__).resolve().parent
LAZULI = HERE / "lazuli"
# The quickest come first, so that a stage which is cut short has something to show.
WORKLOADS = ["tiny", "mlp", "nnue", "cnn", "gpt", "softmax-loss", "policy", "nnue-deep"]
# The cases whose kernels share memory. They leave out cuBLAS, whose kernels are not ours to judge.
SHARING_CASES = ["reduce/", "row/", "sparse/", "check/"]
MAX_WORKERS = 12


@dataclass
class Plan:
    conformance: Step
    # They write the workloads' files, on the cores that conformance leaves idle.
    preparations: list[Step]
    timings: list[Step]
    profiles: list[Step]
    peers: list[Step]
    comparisons: list[Step]

    def steps(self) -> list[Step]:
        return [self.conformance, *self.preparations, *self.timings, *self.profiles, *self.peers, *self.comparisons]


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def python(script: str, *arguments: object) -> list[object]:
    return [sys.executable, HERE / "peers" / script, *arguments]


def bench(device: str, folder: Path, *flags: str) -> list[object]:
    files = [folder / "graph.safetensors", "--data", folder / "data.safetensors"]
    return [LAZULI, "bench", *files, "--mode", "train", "--device", device, *flags]


def peer_steps(device: str, work: Path) -> list[Step]:
    """One process for each peer, since starting one takes longer than timing a workload."""
    is_cuda = device.startswith("cuda")
    peers = (["torch.cudagraph"] if is_cuda else []) + ["torch", "jax", "torch.compile"]
    place = ["--device", "cuda" if is_cuda else "cpu"]
    return [Step(f"time {peer}", python("saved_workloads.py", "time", work, *WORKLOADS, "--peer", peer, *place),
                 contender=peer, on_failure=PEER_FAILED)
            for peer in peers if is_installed(peer.split(".")[0])]


def comparison_steps(device: str) -> list[Step]:
    compare = python("compare.py", LAZULI, "--device", device, "--seconds", SECONDS_TO_SPEND, "--list-passed")
    selections: dict[str, list[object]] = {
        "edge cases": ["--count", 0],
        "training": ["--train", "--count", 40],
        "layers": ["--no-edges", "--all-layers", "--count", 50],
        "random graphs": ["--no-edges", "--count", 150],
        "workloads": ["--workloads", *WORKLOADS],
    }
    return [Step(f"{name} against PyTorch", [*compare, *flags], {"OMP_NUM_THREADS": "2"}) for name, flags in selections.items()]


def find_sanitizer() -> str | None:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=f"{toolkit}/bin")


def sanitizer_steps(sanitizer: str, device: str) -> list[Step]:
    runs = [("memcheck", "")] + [(tool, cases) for tool in ("racecheck", "synccheck") for cases in SHARING_CASES]
    flags = ["--error-exitcode", 1, "--target-processes", "all"]
    conformance = [LAZULI, "conformance", "--device", device, "--only"]
    return [Step(f"{tool} {cases}".strip(), [sanitizer, "--tool", tool, *flags, *conformance, cases]) for tool, cases in runs]


def make_plan(device: str, scale: int, work: Path, missing: list[str]) -> Plan:
    """It leaves out what needs a tool or a package that is `missing`."""
    workloads = [] if {"numpy", "safetensors"} & set(missing) else WORKLOADS
    on_device = {"LAZULI_TEST_DEVICE": device}
    comparisons = [Step(name.replace("_", " "), [HERE / "ops_tests", f"--source-file=*/{name}_test.cc"], on_device)
                   for name in ("hard_cases", "long_sums")]
    if not missing:
        comparisons += comparison_steps(device)
    if device.startswith("cuda") and (sanitizer := find_sanitizer()):
        comparisons += sanitizer_steps(sanitizer, device)
    return Plan(
        conformance=Step("conformance", [LAZULI, "conformance", "--device", device]),
        preparations=[Step(f"prepare {name}", python("saved_workloads.py", "save", work, name, "--scale", scale))
                      for name in workloads],
        timings=[Step(f"time {name}", bench(device, work / name, "--json"), contender="lazuli", workload=name)
                 for name in workloads],
        profiles=[Step(f"profile {name}", bench(device, work / name, "--profile")) for name in workloads],
        peers=peer_steps(device, work) if workloads else [],
        comparisons=comparisons,
    )


def carry_out(plan: Plan, session: Session, deadline: float) -> None:
    """Conformance may take all the time. Each later stage gets a share of what is left, so that none starves the next."""

    def prepared(steps: list[Step]) -> list[Step]:
        return [step for step, preparation in zip(steps, plan.preparations) if preparation.verdict == OK]

    workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
    session.run_beside(plan.conformance, plan.preparations, deadline, workers)
    if plan.conformance.verdict == FAILED and "cannot open device" in "".join(plan.conformance.last_lines):
        return

    # Whatever is timed runs alone.
    session.run_in_turn(prepared(plan.timings), end_of_share(1 / 2, deadline))
    session.run_in_turn(prepared(plan.profiles), end_of_share(1 / 6, deadline, least_seconds=0))
    end_of_peers = end_of_share(3 / 5, deadline)
    for peer in plan.peers:
        session.run(peer, end_of_peers if peer is plan.peers[-1] else end_of_share(1 / 2, end_of_peers))

    session.run_together(plan.comparisons, deadline, workers)


def table_of(seconds_per_step: dict[str, dict[str, float]]) -> str:
    contenders = list(dict.fromkeys(name for times in seconds_per_step.values() for name in times))
    rows = [["ms a step", *contenders]]
    for workload, times in seconds_per_step.items():
        rows.append([workload, *(f"{times[name] * 1e3:.4g}" if name in times else "-" for name in contenders)])
    return "\n".join("".join(f"{cell:17}" for cell in row).rstrip() for row in rows)


def set_environment() -> None:
    # PyTorch's own NVRTC and cuBLAS will do if the machine has no others.
    wheels = [str(lib) for folder in sys.path for lib in Path(folder).resolve().glob("nvidia/*/lib")]
    os.environ.update(LAZULI_CUDA_LIBRARIES=":".join(wheels), PYTHONUNBUFFERED="1")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=5, help="the time for everything (default: 5)")
    parser.add_argument("--scale", type=int, help="multiplies the workloads' batches (default: 4 on CUDA, else 1)")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the two files (default: the current one)")
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes
    is_cuda = args.device.startswith("cuda")
    scale = args.scale or (4 if is_cuda else 1)
    set_environment()
    missing = [name for name in ("numpy", "safetensors", "torch") if not is_installed(name)]
    optional = {"jax": is_installed("jax"), "compute-sanitizer": not is_cuda or find_sanitizer()}
    absent = missing + [name for name, is_there in optional.items() if not is_there]
    version = subprocess.run([LAZULI, "--version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout.strip()

    with tempfile.TemporaryDirectory(prefix="lazuli-gpu-check-") as work:
        # A peer that is cut short can leave half a file in its cache, which would break the user's own torch.compile.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(work) / "inductor")
        plan = make_plan(args.device, scale, Path(work), missing)
        facts = {"outcome": "unfinished", "version": version, "device": args.device, "scale": scale, "not_installed": absent}
        session = Session(plan.steps(), facts, args.out)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(session, "is_stopping", True))
        session.say(f"{version}, on {args.device}" + (f"; not installed: {', '.join(absent)}" if absent else ""))
        carry_out(plan, session, deadline)

    counts = collections.Counter(step.verdict for step in session.steps)
    is_whole = plan.conformance.verdict == OK and not missing and not session.is_stopping
    outcome = "failed" if counts[FAILED] else "passed" if is_whole else "unfinished"
    session.facts["outcome"] = outcome
    session.save()
    if session.seconds_per_step:
        session.say(table_of(session.seconds_per_step))
    if counts[NOT_RUN]:
        session.say("Not run: " + ", ".join(step.name for step in session.steps if step.verdict == NOT_RUN))
    summary = ", ".join(f"{count} {verdict.lower()}" for verdict, count in counts.items())
    session.say(f"{outcome.capitalize()}: {summary}. See {session.log_path} and {session.results_path}.")
    return 0 if outcome == "passed" else 1


if __name__ == "__main__":
    sys.exit(main())
