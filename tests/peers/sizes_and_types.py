"""Times a first pass over new lengths beside ONNX Runtime, and weights of 16 bits beside those of 32. It prints the tables
of "New sizes and 16 bits" in docs/performance.md."""
import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from onnx_models import model_file
from onnx_tools import session
from safetensors.numpy import save_file

LENGTHS = range(5, 45)
WIDTH, LAYERS = 4096, 6


def bench(executor, graph, files, threads):
    command = [executor, "bench", graph, "--data", *files, "--mode", "infer", "--threads", str(threads), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def runtime_passes(model, sentences, threads):
    """The seconds of the first pass and of the second."""
    peer, seconds = session(model, threads), []
    for _ in range(2):
        start = time.perf_counter()
        for sentence in sentences:
            peer.run(None, sentence)
        seconds.append(time.perf_counter() - start)
    return seconds


def race_new_lengths(executor, model, folder, rounds):
    rng, sentences, files = np.random.default_rng(0), [], []
    for length in rng.permutation(LENGTHS):
        ones = np.ones((1, length), np.int64)
        sentences.append({"input_ids": rng.integers(1000, 30000, ones.shape), "attention_mask": ones, "token_type_ids": 0 * ones})
        files.append(folder / f"sentence{length}.safetensors")
        save_file(sentences[-1], files[-1])

    print("| Threads | First pass: ONNX Runtime | Lazuli | Ratio | Later passes: ONNX Runtime | Lazuli | Ratio |\n" + "|---" * 7 + "|")
    for threads in (1, 2):
        times = []
        for _ in range(rounds):
            ours = bench(executor, model, files, threads)
            our_passes = [ours["first_pass_seconds"], ours["seconds_per_step"] * len(files)]
            times.append(runtime_passes(model, sentences, threads) + our_passes)
        their_first, their_later, our_first, our_later = np.median(times, axis=0) * 1e3
        cells = [f"{theirs:.0f} ms | {ours:.0f} ms | {theirs / ours:.2f}×"
                 for theirs, ours in ((their_first, our_first), (their_later, our_later))]
        print(f"| {threads} | {' | '.join(cells)} |", flush=True)


def race_narrow_weights(executor, folder, rounds):
    layers = range(LAYERS)
    document = {"lazuli": 1, "inputs": [{"name": "x0", "shape": ["batch", WIDTH]}], "outputs": [f"x{LAYERS}"],
                "parameters": [{"name": f"w{i}", "shape": [WIDTH, WIDTH], "init": {"normal": WIDTH**-0.5}} for i in layers],
                "nodes": [{"name": f"x{i + 1}", "op": "matmul", "inputs": [f"x{i}", f"w{i}"]} for i in layers]}
    (folder / "layers.json").write_text(json.dumps(document))
    save_file({"x0": np.ones((1, WIDTH), np.float32)}, folder / "sample.safetensors")
    graphs = {dtype: folder / f"{dtype}.safetensors" for dtype in ("f32", "f16", "bf16")}
    for dtype, graph in graphs.items():
        flags = [] if dtype == "f32" else ["--weights", dtype]
        subprocess.run([executor, "convert", folder / "layers.json", "--out", graph, *flags], check=True, capture_output=True)

    print("\n| Weights | File | One thread | Two threads |\n|---|---|---|---|")
    times = {(dtype, threads): [] for threads in (1, 2) for dtype in graphs}
    for _ in range(rounds):
        for (dtype, threads), found in times.items():
            found.append(bench(executor, graphs[dtype], [folder / "sample.safetensors"], threads)["seconds_per_step"] * 1e3)
    medians = {key: statistics.median(found) for key, found in times.items()}
    for dtype, graph in graphs.items():
        cells = [f"{medians[dtype, threads]:.1f} ms, {medians['f32', threads] / medians[dtype, threads]:.2f}×" for threads in (1, 2)]
        print(f"| `{dtype}` | {graph.stat().st_size / 1e6:.0f} MB | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("folder", type=Path, help="keeps the ONNX file")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        race_new_lengths(args.executor, model_file("Xenova/all-MiniLM-L6-v2", args.folder), Path(scratch), args.rounds)
        race_narrow_weights(args.executor, Path(scratch), args.rounds)


if __name__ == "__main__":
    main()
