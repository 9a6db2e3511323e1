"""Writes workloads into a folder, or times one peer on those that are there. The GPU check runs it."""
import argparse
import json
import os
import sys
import traceback
from pathlib import Path

from race import KEEP_MEMORY, PEER_STEPS, save_workload, time_peer
from workloads import WORKLOADS


def save(folder: Path, names: list[str], scale: int) -> int:
    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
        save_workload(folder / name, *WORKLOADS[name][1](scale))
    return 0


def time_all(folder: Path, names: list[str], peer: str, device: str) -> int:
    """Prints a line of JSON for each workload as soon as it is timed. One that fails does not stop the others."""
    status = 0
    for name in names:
        try:
            seconds = time_peer(peer, folder / name, WORKLOADS[name][0], device)
            print(json.dumps({"workload": name, "seconds_per_step": seconds}), flush=True)
        except Exception:
            print(f"{peer} fails on {name}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
            status = 1
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--scale", type=int, default=1, help="multiplies every batch size")
    parser.add_argument("--peer", choices=PEER_STEPS, default="torch")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    if args.action == "save":
        return save(args.folder, args.workloads, args.scale)
    if not KEEP_MEMORY.items() <= os.environ.items():  # The C library reads these only as a process starts.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | KEEP_MEMORY)
    return time_all(args.folder, args.workloads, args.peer, args.device)


if __name__ == "__main__":
    sys.exit(main())
