"""Runs examples/generate on a tiny GPT-2 in the published files' formats, against the model's formulas in plain Python."""
import json
import math
import random
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

GENERATE = sys.argv.pop(1)
WIDTH, HEADS, LAYERS, CONTEXT = 32, 2, 2, 16
# "Ġ" spells a space, and "Ã©" the two bytes of an é.
SPELLINGS = ["a", "b", "Ġ", "Ã", "©", "!", "ab", "Ġab", "Ã©", "bĠ", "<|endoftext|>"]
TEXTS = [b"a", b"b", b" ", b"\xc3", b"\xa9", b"!", b"ab", b" ab", "é".encode(), b"b "]
MERGES = "#version: 0.2\nb Ġ\na b\nĠ ab\nÃ ©\n"
CONFIG = {"n_head": HEADS, "n_embd": WIDTH, "n_layer": LAYERS, "n_positions": CONTEXT, "vocab_size": len(SPELLINGS),
          "eos_token_id": len(TEXTS)}


def shapes():
    yield from {"wte.weight": [len(SPELLINGS), WIDTH], "wpe.weight": [CONTEXT, WIDTH]}.items()
    layers = {"ln_1": [1], "ln_2": [1], "attn.c_attn": [1, 3], "attn.c_proj": [1, 1], "mlp.c_fc": [1, 4], "mlp.c_proj": [4, 1]}
    for name, sizes in [("ln_f", [1]), *((f"h.{i}.{name}", sizes) for i in range(LAYERS) for name, sizes in layers.items())]:
        yield f"{name}.weight", [size * WIDTH for size in sizes]
        yield f"{name}.bias", [sizes[-1] * WIDTH]


rng = random.Random(1)
WEIGHTS = {name: [rng.randint(-64, 64) / 128 for _ in range(math.prod(shape))] for name, shape in shapes()}
WEIGHTS["wte.weight"][-WIDTH:] = [0] * WIDTH  # So the text does not end.


def dot(a, b):
    return sum(x * y for x, y in zip(a, b))


def add(a, b):
    return [x + y for x, y in zip(a, b)]


def row(name, index):
    return WEIGHTS[name][index * WIDTH:(index + 1) * WIDTH]


def affine(name, x):
    bias = WEIGHTS[name + ".bias"]
    return [dot(x, WEIGHTS[name + ".weight"][i::len(bias)]) + each for i, each in enumerate(bias)]


def norm(name, x):
    centered = [each - sum(x) / WIDTH for each in x]
    deviation = math.sqrt(dot(centered, centered) / WIDTH + 1e-5)
    return add([each / deviation * scale for each, scale in zip(centered, WEIGHTS[name + ".weight"])], WEIGHTS[name + ".bias"])


def attend(projected):
    """For the last token."""
    depth = WIDTH // HEADS
    for head in range(0, WIDTH, depth):
        weights = [math.exp(dot(projected[-1][head:head + depth], each[WIDTH + head:]) / math.sqrt(depth)) for each in projected]
        yield from (dot(weights, [each[2 * WIDTH + head + i] for each in projected]) / sum(weights) for i in range(depth))


def continued(tokens, count):
    caches = [[] for _ in range(LAYERS)]
    for position in range(len(tokens) + count - 1):
        x = add(row("wte.weight", tokens[position]), row("wpe.weight", position))
        for i, cache in enumerate(caches):
            cache.append(affine(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)))
            x = add(x, affine(f"h.{i}.attn.c_proj", list(attend(cache))))
            hidden = affine(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x))
            hidden = [h / 2 * (1 + math.tanh((2 / math.pi)**0.5 * (h + 0.044715 * h**3))) for h in hidden]
            x = add(x, affine(f"h.{i}.mlp.c_proj", hidden))
        if position == len(tokens) - 1:
            tokens.append(max(range(len(SPELLINGS)), key=lambda token, x=x: dot(norm("ln_f", x), row("wte.weight", token))))
    return b"".join(TEXTS[token] for token in tokens)


class GenerateTest(unittest.TestCase):
    def generate(self, *arguments, **config):
        with tempfile.TemporaryDirectory() as folder:
            header, data = {}, b""
            for name, shape in shapes():
                start, data = len(data), data + struct.pack(f"<{len(WEIGHTS[name])}f", *WEIGHTS[name])
                header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
            text = json.dumps(header).encode()
            Path(folder, "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
            Path(folder, "merges.txt").write_bytes(MERGES.encode())
            Path(folder, "vocab.json").write_text(json.dumps({spelling: i for i, spelling in enumerate(SPELLINGS)}))
            Path(folder, "config.json").write_text(json.dumps(CONFIG | config))
            return subprocess.run([GENERATE, folder, *arguments], capture_output=True)

    def test_it_takes_the_likeliest_tokens(self):
        done = self.generate("ab abé!".encode(), "--tokens", "12", "--temperature", "0")
        self.assertEqual(done.stdout, continued([6, 7, 8, 5], 12) + b"\n", done.stderr)

    def test_samples_follow_the_seed(self):
        texts = [self.generate("a", "--tokens", "12", "--temperature", "3", "--i8", "--seed", seed).stdout for seed in "112"]
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])

    def test_mistakes_are_named(self):
        self.assertIn(b"room for 16 tokens", self.generate("ab", "--tokens", "16").stderr)
        self.assertIn(b"not UTF-8", self.generate(b"a\xff").stderr)
        self.assertIn(b"config.json: n_head", self.generate("a", n_head=0).stderr)

    def test_the_end_of_a_text_is_one_token(self):
        self.assertIn(b"the prompt takes 3,", self.generate("a<|endoftext|>b", "--tokens", "16").stderr)


unittest.main()
