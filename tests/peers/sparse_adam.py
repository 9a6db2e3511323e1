"""Times a step of sparse-adam on a small and on a large embedding, beside PyTorch's SparseAdam."""
import argparse
import json
import tempfile
import timeit
from pathlib import Path

import numpy as np
import torch
from document import Builder
from race import seconds
from safetensors.numpy import save_file

BATCH, SLOTS, WIDTH = 256, 32, 32


def lazuli_seconds(executor: str, rows: int, data: dict[str, np.ndarray]) -> float:
    g = Builder(np.random.default_rng(0))
    # The executor initialises the table, so that no file has to hold it.
    g.doc["parameters"].append({"name": "table", "shape": [rows, WIDTH], "init": {"normal": 0.1}})
    score = g.affine(g.op("sparse_matmul", g.input("ids", SLOTS, dtype="i32"), "table"), WIDTH, 1)
    g.finish([score], g.op("abs_power_error", score, g.input("target", 1), power=2))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph.json").write_text(json.dumps(g.doc), encoding="utf-8")
        save_file(data, f"{folder}/data.safetensors")
        command = [executor, "bench", f"{folder}/graph.json", "--data", f"{folder}/data.safetensors"]
        return min(seconds([*command, "--optimizer", "sparse-adam", "--json"]) for _ in range(3))


def torch_seconds(rows: int, data: dict[str, np.ndarray]) -> float:
    table, head = torch.nn.EmbeddingBag(rows, WIDTH, mode="sum", sparse=True), torch.nn.Linear(WIDTH, 1)
    optimizers = [torch.optim.SparseAdam(table.parameters()), torch.optim.Adam(head.parameters(), fused=True)]
    ids, target = torch.from_numpy(data["ids"]).long(), torch.from_numpy(data["target"])

    def step() -> None:
        torch.nn.functional.mse_loss(head(table(ids)), target).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    steps = 50
    return min(timeit.repeat(step, number=steps)) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    executor = parser.parse_args().executor
    rng = np.random.default_rng(0)
    print("| Rows | PyTorch | Lazuli | Ratio |\n|---|---|---|---|")
    for rows in (100_000, 10_000_000):
        data = {"ids": rng.integers(rows, size=(BATCH, SLOTS), dtype=np.int32),
                "target": rng.random((BATCH, 1), dtype=np.float32)}
        ours, theirs = lazuli_seconds(executor, rows, data), torch_seconds(rows, data)
        print(f"| {rows:,} | {theirs * 1e3:.3g} ms | {ours * 1e3:.3g} ms | {theirs / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
