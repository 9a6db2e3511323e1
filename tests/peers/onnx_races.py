"""Races an exported LSTM with ONNX Runtime in inference and with PyTorch in training, and the int8 MiniLM with ONNX Runtime.
It prints the table of docs/onnx.md, and checks that recurrent models fine-tune to PyTorch's losses."""
import argparse
import json
import logging
import shutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from onnx_models import text_pairs
from onnx_tools import check_tuning, lazuli, session

WORDS, CLASSES = 1000, 10


class Tagger(torch.nn.Module):
    """Two layers, in both directions."""

    def __init__(self, layer: type[torch.nn.RNNBase], hidden: int) -> None:
        super().__init__()
        self.table = torch.nn.Embedding(WORDS, hidden // 2)
        self.layer = layer(hidden // 2, hidden, 2, batch_first=True, bidirectional=True)
        self.head = torch.nn.Linear(2 * hidden, CLASSES)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(self.table(ids))[0])


def exported(net: Tagger, path: Path) -> Path:
    torch.onnx.export(net, (torch.zeros(2, 5, dtype=torch.int64),), path, input_names=["ids"], dynamo=False,
                      dynamic_axes={"ids": {0: "batch", 1: "length"}})
    return path


def peer_seconds(step: Callable[[], object]) -> float:
    laps: list[float] = []
    while sum(laps) < 1 or len(laps) < 5:
        start = time.perf_counter()
        step()
        laps.append(time.perf_counter() - start)
    return statistics.median(laps)


def training_step(net: Tagger, data: dict[str, np.ndarray]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    ids, labels = torch.from_numpy(data["ids"]), torch.from_numpy(data["label"])

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(ids).flatten(0, 1), labels.flatten()).backward()
        optimizer.step()
    return step


def race(args: argparse.Namespace, work: str, model: Path, data: dict[str, np.ndarray], net: Tagger | None = None) -> None:
    """Prints a row. With a net it is one of training."""
    flags = ["--mode", "train", "--loss", "cross-entropy"] if net else ["--mode", "infer"]
    cells = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        step = training_step(net, data) if net else partial(session(model, threads).run, None, data)
        bench = partial(lazuli, args.executor, "bench", model, data, *flags, "--threads", threads, "--json")
        theirs, ours = map(min, zip(*[(peer_seconds(step), json.loads(bench())["seconds_per_step"]) for _ in range(args.rounds)]))
        cells.append(f"{theirs * 1e3:.3g} ms | {ours * 1e3:.3g} ms | {theirs / ours:.2f}×")
    print(f"| {work} | {' | '.join(cells)} |", flush=True)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("folder", type=Path, help="for the exported files")
    parser.add_argument("--rounds", type=int, default=5, help="of which the fastest counts")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    rng, path = np.random.default_rng(0), args.folder / "recurrent.onnx"

    print("| Work | Peer, 1 thread | Lazuli | Ratio | Peer, 2 threads | Lazuli | Ratio |\n" + "|---" * 7 + "|")
    minilm = Path(shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), args.folder / "int8.onnx"))
    for batch in (1, 8):
        race(args, f"MiniLM in int8, batch {batch}", minilm, text_pairs(rng, batch))
    for hidden, batch in ((128, 1), (128, 4), (256, 32)):
        ids = rng.integers(WORDS, size=(batch, 50))
        race(args, f"LSTM of {hidden}, batch {batch}", exported(Tagger(torch.nn.LSTM, hidden), path), {"ids": ids})
    for hidden, batch in ((128, 4), (128, 32), (256, 32)):
        net, ids = Tagger(torch.nn.LSTM, hidden), rng.integers(WORDS, size=(batch, 50))
        race(args, f"Training an LSTM of {hidden}, batch {batch}", exported(net, path), {"ids": ids, "label": ids % CLASSES}, net)

    differences: list[float] = []
    for layer in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN):
        net, ids = Tagger(layer, 48), rng.integers(WORDS, size=(5, 13))
        (args.folder / "tuned.safetensors").unlink(missing_ok=True)
        (args.folder / "tuned.onnx").unlink(missing_ok=True)
        differences += check_tuning(args.executor, exported(net, path), net, {"ids": ids}, ids % CLASSES, rate=0.3, steps=20)
        print("\n20 steps of an {} differ from PyTorch's by {:.0e} in the losses, and {:.0e} in the outputs."
              .format(layer.__name__, *differences[-2:]))
    return not max(differences) <= 1e-4


if __name__ == "__main__":
    sys.exit(main())
