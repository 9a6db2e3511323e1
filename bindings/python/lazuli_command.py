"""The `lazuli` command of the wheel. It is outside the package, so that it starts without importing NumPy."""
import os
import sys


def main() -> None:
    executor = os.path.join(os.path.dirname(__file__), "lazuli", "bin", "lazuli")
    os.execv(executor, [executor, *sys.argv[1:]])
