"""Checks pretrained models against ONNX Runtime and races it, and checks fine-tuning against PyTorch. It downloads them by
name, and prints the table of docs/onnx.md."""
import argparse
import json
import logging
import shutil
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx_tools import THREADS, check_tuning, difference_from_runtime, lazuli, session

LENGTH = 128


class Logits(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.net = transformers.AutoModelForCausalLM.from_pretrained(name)

    def forward(self, input_ids, attention_mask):
        return self.net(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits


def images(rng, batch):
    return {"image": rng.standard_normal((batch, 3, 224, 224), np.float32)}


def texts(rng, batch, length=LENGTH):
    lengths = np.linspace(length, length // 2, batch)[:, None]
    return {"input_ids": rng.integers(1000, 30000, (batch, length)), "attention_mask": (np.arange(length) < lengths).astype(np.int64)}


def text_pairs(rng, batch):
    return {**texts(rng, batch), "token_type_ids": rng.integers(0, 2, (batch, LENGTH))}


# How to get the PyTorch module, unless an ONNX file is published, and its inputs.
MODELS = {
    "timm/resnet18.a1_in1k": (lambda name: timm.create_model(f"hf-hub:{name}", pretrained=True), images),
    "Xenova/all-MiniLM-L6-v2": (None, text_pairs),
    "distilbert/distilgpt2": (Logits, texts),
}


def model_file(name, folder):
    load, inputs = MODELS[name]
    path = folder / f"{name.split('/')[1]}.onnx"
    if not path.exists() and load:
        data = inputs(np.random.default_rng(0), 2)
        sizes = [{0: "batch", 1: "length"} if x.ndim == 2 else {0: "batch"} for x in data.values()]
        torch.onnx.export(load(name).eval(), tuple(map(torch.from_numpy, data.values())), path, input_names=list(data),
                          dynamic_shapes=tuple(sizes), verbose=False)
    elif not path.exists():
        shutil.copyfile(hf_hub_download(name, "onnx/model.onnx"), path)
    return path


def runtime_seconds(model, data):
    """Timed as `lazuli bench` does."""
    peer, laps = session(model), []
    for seconds in (0.3, 1.6):
        laps.clear()
        while sum(laps) < seconds or len(laps) < 3:
            start = time.perf_counter()
            peer.run(None, data)
            laps.append(time.perf_counter() - start)
    return statistics.median(laps)


def race(executor, model, data, rounds):
    ours = lambda: json.loads(lazuli(executor, "bench", model, data, "--mode", "infer", "--threads", THREADS, "--json"))
    return map(min, zip(*[(runtime_seconds(model, data), ours()["seconds_per_step"]) for _ in range(rounds)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("folder", type=Path, help="keeps the ONNX files")
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--rounds", type=int, default=3, help="of the race; 0 leaves it out")
    parser.add_argument("--device", default="cpu", help="for the comparison of outputs")
    parser.add_argument("--tune", action="store_true", help="also check five steps of fine-tuning distilgpt2")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    args.folder.mkdir(parents=True, exist_ok=True)
    rng, differences = np.random.default_rng(1), []
    print("| Model | Batch | Difference | ONNX Runtime | Lazuli | Ratio |\n|---|---|---|---|---|---|")
    for name in args.models:
        model = model_file(name, args.folder)
        for batch in args.batches:
            data = MODELS[name][1](rng, batch)
            differences.append(difference_from_runtime(args.executor, model, data, "--device", args.device))
            theirs, ours = race(args.executor, model, data, args.rounds) if args.rounds else (np.nan, np.nan)
            print(f"| `{name}` | {batch} | {differences[-1]:.0e} | {theirs * 1e3:.4g} ms | {ours * 1e3:.4g} ms",
                  f"| {theirs / ours:.2f}× |",
                  flush=True)
    if args.tune:
        name, data = "distilbert/distilgpt2", texts(rng, 3, 16)
        differences += check_tuning(args.executor, model_file(name, args.folder), Logits(name).eval(), data,
                                    np.roll(data["input_ids"], -1, 1), rate=1e-3)
        print("\nFive steps on {} differ from PyTorch's by {:.0e} in the losses, and {:.0e} in the outputs."
              .format(name, *differences[-2:]))
    return not np.max(differences) <= 1e-4


if __name__ == "__main__":
    sys.exit(main())
