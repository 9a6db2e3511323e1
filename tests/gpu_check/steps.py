"""Runs the steps of check.py against deadlines, and keeps their log and their results.

Both files are brought up to date with every line that a step prints, so a run that is killed loses nothing.
"""
import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

OK, FAILED, PEER_FAILED = "ok", "FAILED", "peer failed"
CUT_SHORT, NOT_RUN, RUNNING = "cut short", "not run", "running"

# What a check prints at a failure before it goes on, so that one which is cut short still fails. In this order:
# conformance, doctest, compare.py, compute-sanitizer, and a step that could not become a CUDA graph.
SIGNS_OF_FAILURE = re.compile(r"^FAILED |: (FATAL )?ERROR: |\(files in |^=+ (Invalid|Error: Race|Barrier error)|cannot be recorded")
# compute-sanitizer says this in some virtual machines.
SIGN_OF_NO_SUPPORT = "Device not supported"
# In a command, it stands for the seconds after which the step should start nothing new.
SECONDS_TO_SPEND = object()


@dataclass
class Step:
    name: str
    command: Sequence[object]
    environment: dict[str, str] = field(default_factory=dict)
    # The step's lines of JSON are this contender's times. They are for `workload`, unless they name one.
    contender: str = ""
    workload: str = ""
    # What a failure counts as. That of a peer says nothing about Lazuli.
    on_failure: str = FAILED

    verdict: str = NOT_RUN
    seconds: float = 0
    last_lines: list[str] = field(default_factory=list)


def end_of_share(share: float, deadline: float, least_seconds: float = 30) -> float:
    """When `share` of the remaining time is over. A share is kept long enough to start PyTorch and get a result."""
    now = time.monotonic()
    return min(deadline, now + max(least_seconds, share * (deadline - now)))


class Session:
    """One run of the check. Any thread may run steps."""

    def __init__(self, steps: list[Step], facts: dict[str, object], folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.log_path, self.results_path = folder / "gpu-check.log", folder / "gpu-check.json"
        self.log = self.log_path.open("w", buffering=1)
        self.steps = steps
        self.facts = facts
        self.seconds_per_step: dict[str, dict[str, float]] = {}
        self.is_stopping = False
        self.started = time.monotonic()
        self.lock = threading.RLock()
        self.save()

    def say(self, text: str) -> None:
        """For the terminal and the log."""
        with self.lock:
            self.log.write(text + "\n")
            print(text, flush=True)

    def save(self) -> None:
        with self.lock:
            steps = {step.name: {"verdict": step.verdict, "seconds": round(step.seconds, 1), "last_lines": step.last_lines}
                     for step in self.steps}
            results = self.facts | {"seconds_per_step": self.seconds_per_step, "steps": steps}
            temporary = self.results_path.with_suffix(".json.new")
            temporary.write_text(json.dumps(results, indent=1) + "\n")
            temporary.replace(self.results_path)

    def run_in_turn(self, steps: list[Step], deadline: float) -> None:
        for step in steps:
            self.run(step, deadline)

    def run_beside(self, first: Step, others: list[Step], deadline: float, workers: int) -> None:
        """Each may take all the time."""
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda step: self.run(step, deadline), [first, *others]))

    def run_together(self, steps: list[Step], deadline: float, workers: int) -> None:
        """Where there are more steps than workers, none takes more than its share of the time."""

        def run_within_share(place: int) -> None:
            self.run(steps[place], end_of_share(workers / (len(steps) - place), deadline))

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run_within_share, range(len(steps))))

    def run(self, step: Step, deadline: float) -> None:
        start = time.monotonic()
        if self.is_stopping or start >= deadline:
            return
        # The rest is for starting Python, and for the piece of work that is under way.
        seconds_to_spend = round(0.6 * (deadline - start), 1)
        command = [str(seconds_to_spend if word is SECONDS_TO_SPEND else word) for word in step.command]
        step.verdict = RUNNING
        self.write_to_log(step, "$ " + " ".join(command))
        self.save()

        process = subprocess.Popen(command, env=os.environ | step.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                   stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True)
        with ThreadPoolExecutor(1) as reader:
            output = reader.submit(self.follow, step, process)
            while process.poll() is None and time.monotonic() < deadline and not self.is_stopping:
                time.sleep(0.02)
            status = process.poll()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

        step.seconds = time.monotonic() - start
        step.verdict = verdict_of(step, status, output.result())
        self.save()
        shown = step.last_lines if step.verdict == step.on_failure else step.last_lines[-1:]
        self.say(f"{step.verdict:12}{step.name} ({step.seconds:.0f} s)  " + "\n".join(shown))

    def follow(self, step: Step, process: subprocess.Popen[str]) -> list[str]:
        """Records the step's output as it comes, and returns it."""
        lines = []
        for line in map(str.rstrip, process.stdout or []):
            lines.append(line)
            self.write_to_log(step, line)
            with self.lock:
                step.last_lines = lines[-10:]
                if SIGNS_OF_FAILURE.search(line):
                    step.verdict = step.on_failure
                if step.contender and line.startswith("{") and "seconds_per_step" in line:
                    timing = json.loads(line)
                    times = self.seconds_per_step.setdefault(timing.get("workload", step.workload), {})
                    times[step.contender] = timing["seconds_per_step"]
                self.save()
        return lines

    def write_to_log(self, step: Step, line: str) -> None:
        with self.lock:
            self.log.write(f"{time.monotonic() - self.started:6.1f} [{step.name}] {line}\n")


def verdict_of(step: Step, status: int | None, output: list[str]) -> str:
    """`status` is None for a step that was stopped."""
    if any(SIGN_OF_NO_SUPPORT in line for line in output):
        return NOT_RUN
    if status not in (0, None) or any(map(SIGNS_OF_FAILURE.search, output)):
        return step.on_failure
    return OK if status == 0 else CUT_SHORT
