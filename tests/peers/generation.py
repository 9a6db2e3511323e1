"""Races examples/generate on distilgpt2 with ONNX Runtime and with llama.cpp's Q8_0, and measures what i8 weights do to the
perplexity. It prints the tables of docs/onnx.md. llama.cpp is left out unless llama-bench is on the PATH."""
import argparse
import json
import logging
import pydoc_data.topics
import re
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import gguf
import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import snapshot_download
from onnx_models import model_file
from onnx_tools import run, session

NAME, PROMPT, TOKENS = "distilbert/distilgpt2", "The meaning of life is", 200
LAYERS, HEADS, DEPTH = 6, 12, 64


class CachedStep(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        out = self.net(ids, past_key_values=transformers.DynamicCache(list(zip(past[::2], past[1::2]))))
        return out.logits, *(part for layer in out.past_key_values.layers for part in (layer.keys, layer.values))


def export_step(net: torch.nn.Module, path: Path) -> None:
    caches = range(2 * LAYERS)
    example = (torch.zeros(1, 1, dtype=torch.int64), *(torch.zeros(1, HEADS, 5, DEPTH) for _ in caches))
    torch.onnx.export(CachedStep(net).eval(), example, path, input_names=["ids", *(f"past.{i}" for i in caches)],
                      output_names=["logits", *(f"present.{i}" for i in caches)],
                      dynamic_shapes=({}, tuple({2: "past"} for _ in caches)), verbose=False)


def with_runtime(peer: onnxruntime.InferenceSession, prompt: list[int]) -> tuple[list[int], float]:
    """The tokens, and how many it writes a second. The caches stay in its own memory, and the prompt is not timed."""
    as_value = onnxruntime.OrtValue.ortvalue_from_numpy
    caches = [as_value(np.zeros((1, HEADS, 0, DEPTH), np.float32))] * (2 * LAYERS)
    tokens = list(prompt)
    for position in range(len(prompt) + TOKENS - 1):
        if position == len(prompt) - 1:
            start = time.perf_counter()
        feed = {"ids": as_value(np.array([[tokens[position]]]))} | {f"past.{i}": cache for i, cache in enumerate(caches)}
        logits, *caches = peer.run_with_ort_values(None, feed)
        if position == len(tokens) - 1:
            tokens.append(int(logits.numpy().argmax()))
    return tokens, TOKENS / (time.perf_counter() - start)


def with_lazuli(generate: str, folder: str, threads: int, *flags: str) -> tuple[str, float]:
    command = [generate, folder, PROMPT, "--tokens", str(TOKENS), "--temperature", "0", "--threads", str(threads), *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    count, seconds = re.findall(r"[\d.]+", done.stderr)
    return done.stdout.removesuffix("\n"), int(count) / float(seconds)


def write_gguf(net: transformers.GPT2LMHeadModel, path: Path) -> None:
    """In Q8_0, and without a vocabulary, which llama-bench does not need."""
    config, writer = net.config, gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer), gguf.GGMLQuantizationType.Q8_0
    for name, parameter in net.transformer.named_parameters():
        values, new_name = parameter.detach().numpy(), names.get_name(name, (".weight", ".bias"))
        if values.ndim == 1 or name.startswith("wpe"):
            writer.add_tensor(new_name, values)
        else:
            writer.add_tensor(new_name, gguf.quantize(values if name.startswith("wte") else values.T.copy(), q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def with_llama(model: Path, threads: int) -> float:
    if not shutil.which("llama-bench"):
        return np.nan
    command = ["llama-bench", "-m", str(model), "-p", "0", "-n", str(TOKENS), "-t", str(threads), "-r", "1", "-o", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]["avg_ts"]


def perplexity(executor: str, model: Path, windows: np.ndarray) -> float:
    data = {"input_ids": windows, "attention_mask": np.ones_like(windows)}
    logits = torch.from_numpy(next(iter(run(executor, model, data, "--batch", 1).values())))
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), torch.from_numpy(windows[:, 1:]).flatten()).exp().item()


def compare_perplexities(executor: str, folder: Path, tokenizer: transformers.PreTrainedTokenizerBase) -> float:
    """On a part of Python's language reference, which every Python has. Gives the relative change."""
    tokens = tokenizer(" ".join(pydoc_data.topics.topics["types"].split())).input_ids
    windows = np.array(tokens[:4096]).reshape(-1, 256)
    floats, narrow = model_file(NAME, folder), folder / "distilgpt2-i8.safetensors"
    narrow.unlink(missing_ok=True)
    subprocess.run([executor, "convert", floats, "--weights", "i8", "--out", narrow], check=True)
    before, after = (perplexity(executor, model, windows) for model in (floats, narrow))
    print(f"\nThe perplexity is {before:.2f} in f32 and {after:.2f} in i8: {after / before - 1:+.2%}.")
    return after / before - 1


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("generate")
    parser.add_argument("folder", type=Path, help="keeps the exported files")
    parser.add_argument("--rounds", type=int, default=5, help="of which the fastest counts")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    args.folder.mkdir(parents=True, exist_ok=True)
    published = snapshot_download(NAME, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(published)
    step, quantized = args.folder / "distilgpt2-step.onnx", args.folder / "distilgpt2-q8_0.gguf"
    if not quantized.exists():
        net = transformers.AutoModelForCausalLM.from_pretrained(published)
        export_step(net, step)
        write_gguf(net, quantized)

    print("| Threads | ONNX Runtime | Lazuli | Ratio | Lazuli, `i8` | Ratio to `f32` | llama.cpp, Q8_0 |\n" + "|---" * 7 + "|")
    for threads in (1, 2):
        peer, rounds = session(step, threads), []
        for _ in range(args.rounds):
            tokens, theirs = with_runtime(peer, tokenizer(PROMPT).input_ids)
            text, ours = with_lazuli(args.generate, published, threads)
            if text != tokenizer.decode(tokens):
                sys.exit(f"The texts differ:\n{text}\n{tokenizer.decode(tokens)}")
            rounds.append((theirs, ours, with_lazuli(args.generate, published, threads, "--i8")[1], with_llama(quantized, threads)))
        theirs, ours, narrow, llama = map(max, zip(*rounds))
        print(f"| {threads} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f}× | {narrow:.0f} | {narrow / ours:.2f}× | {llama:.0f} |",
              flush=True)
    return not abs(compare_perplexities(args.executor, args.folder, tokenizer)) <= 0.02


if __name__ == "__main__":
    sys.exit(main())
