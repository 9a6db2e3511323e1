"""The networks that speed is measured on. Each function returns a finished Builder and one batch of data."""
import lzma
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from document import Builder

# 16,384 quiet positions from Stockfish 15.1 self-play, as "FEN | score | result". Larger batches repeat them.
POSITIONS = Path(__file__).parent / "positions.txt.xz"
KING_BUCKETS = [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7] + [8] * 8 + [9] * 8


def pieces(fen):
    """(is black, piece type, square) for each piece; a1 is square 0."""
    for rank, row in enumerate(reversed(fen.split()[0].split("/"))):
        squares = "".join("." * int(c) if c.isdigit() else c for c in row)
        yield from ((c.islower(), "pnbrqk".index(c.lower()), 8 * rank + f) for f, c in enumerate(squares) if c != ".")


def features(board, black, king_buckets):
    """The padded feature indices of a board as one side sees it."""
    seen = [(colour != black, kind, square ^ (56 * black)) for colour, kind, square in board]
    offset = mirror = 0
    if king_buckets:
        king = next(square for theirs, kind, square in seen if kind == 5 and not theirs)
        mirror = 7 * (king % 8 > 3)
        offset = 768 * KING_BUCKETS[king // 8 * 4 + (king ^ mirror) % 8]
    return [offset + 384 * theirs + 64 * kind + (square ^ mirror) for theirs, kind, square in seen] + [-1] * (32 - len(seen))


def chess_batch(batch, king_buckets=False, path=POSITIONS):
    rows = []
    with lzma.open(path, "rt") as lines:
        for fen, score, result in (line.split(" | ") for line in islice(cycle(lines), batch)):
            board, black = list(pieces(fen)), fen.split()[1] == "b"
            target = 0.75 / (1 + np.exp(-int(score) / 400)) + 0.25 * float(result)
            rows.append((features(board, black, king_buckets), features(board, not black, king_buckets),
                         (len(board) - 2) // 4, [1 - target if black else target]))
    types = {"stm": np.int32, "ntm": np.int32, "bucket": np.int32, "target": np.float32}
    return {name: np.array(column, dtype) for (name, dtype), column in zip(types.items(), zip(*rows))}


def threat_batch(batch: int, slots: int = 128) -> dict[str, np.ndarray]:
    from threat_features import active_inputs  # Only this workload needs python-chess.

    with lzma.open(POSITIONS, "rt") as lines:
        fens = [line.split(" | ")[0] for line in islice(cycle(lines), batch)]
    padded = lambda active: active + [-1] * (slots - len(active))
    return {f"{side}_threats": np.array([padded(active_inputs(fen, side == "stm")) for fen in fens], np.int32)
            for side in ("stm", "ntm")}


def value_net(batch, width, deep, threats=False):
    g = Builder(np.random.default_rng(0))
    sides = [g.input(side, 32, dtype="i32") for side in ("stm", "ntm")]
    bucket, target = g.input("bucket", dtype="i32"), g.input("target", 1)
    weights, bias = g.parameter(7680 if deep else 768, width, std=0.1), g.parameter(width)
    if deep:
        weights = g.op("add", weights, g.op("repeat", g.parameter(768, width), axis=0, times=10))
    halves = [g.op("add", g.op("sparse_matmul", side, weights), bias) for side in sides]
    if threats:
        table = g.parameter(64368, width, std=0.05)
        halves = [g.op("add", half, g.op("sparse_matmul", g.input(f"{side}_threats", 128, dtype="i32"), table))
                  for half, side in zip(halves, ("stm", "ntm"))]
    halves = [g.op("pairwise_mul", g.op("crelu", h)) if deep else g.op("screlu", h) for h in halves]
    x, n = g.op("concat", *halves, axis=1), width if deep else 2 * width
    for m in (16, 32) if deep else ():
        x, n = g.op("screlu", g.op("select", g.affine(x, n, 8 * m), bucket, buckets=8)), m
    score = g.op("select", g.affine(x, n, 8), bucket, buckets=8, name="score")
    loss = g.op("abs_power_error", g.op("sigmoid", score), target, power=2, name="loss")
    return g.finish([score], loss), chess_batch(batch, king_buckets=deep) | (threat_batch(batch) if threats else {})


def policy(batch, width=256, moves=1880, slots=64):
    g = Builder(np.random.default_rng(0))
    board, legal, target = g.input("stm", 32, dtype="i32"), g.input("legal", slots, dtype="i32"), g.input("target", slots)
    hidden = g.op("relu", g.op("add", g.op("sparse_matmul", board, g.parameter(768, width, std=0.1)), g.parameter(width)))
    logits = g.op("take", g.affine(hidden, width, moves), legal, fill="-inf")
    g.finish([g.op("softmax", logits, name="policy")], g.op("softmax_cross_entropy", logits, target, name="loss"))
    present = np.arange(slots) < g.rng.integers(5, slots, (batch, 1))
    visits = g.rng.random((batch, slots)) * present
    chosen = g.rng.random((batch, moves)).argsort(1)[:, :slots]
    return g, {"stm": chess_batch(batch)["stm"], "legal": np.where(present, chosen, -1).astype(np.int32),
               "target": (visits / visits.sum(1, keepdims=True)).astype(np.float32)}


def classifier(g, logits, batch, dims, classes):
    g.finish([g.op("softmax", logits, name="probabilities")],
             g.op("softmax_cross_entropy", logits, g.input("label", dtype="i32"), name="loss"))
    return g, {"x": g.rng.normal(size=(batch, *dims)).astype(np.float32),
               "label": g.rng.integers(classes, size=batch, dtype=np.int32)}


def mlp(batch, widths=(784, 512, 256, 10), activation="relu"):
    g = Builder(np.random.default_rng(0))
    x = g.input("x", widths[0])
    for fan_in, fan_out in zip(widths[:-2], widths[1:-1]):
        x = g.op(activation, g.affine(x, fan_in, fan_out))
    return classifier(g, g.affine(x, *widths[-2:]), batch, widths[:1], widths[-1])


def softmax(batch, classes):
    g = Builder(np.random.default_rng(0))
    return classifier(g, g.op("add", g.input("x", classes), g.parameter(classes, std=1.0)), batch, [classes], classes)


def cnn(batch, filters=(32, 64), hidden=128):
    g = Builder(np.random.default_rng(0))
    x, channels = g.input("x", 1, 28, 28), 1
    for n in filters:
        x = g.op("conv2d", x, g.parameter(n, channels, 3, 3, std=(9 * channels) ** -0.5), g.parameter(n), padding=[1, 1])
        x, channels = g.op("max_pool2d", g.op("relu", x), size=[2, 2], stride=[2, 2]), n
    x = g.op("relu", g.affine(g.op("reshape", x, shape=["batch", 49 * channels]), 49 * channels, hidden))
    return classifier(g, g.affine(x, hidden, 10), batch, [1, 28, 28], 10)


def gpt(batch, width=128, length=128, layers=2, heads=4, vocabulary=256):
    g = Builder(np.random.default_rng(0))
    norm = lambda t: g.op("layer_norm", t, g.parameter(width, fill=1.0), g.parameter(width))
    turn = lambda t: g.op("transpose", t, axes=[0, 2, 1, 3])
    x = g.op("embedding", g.input("tokens", length, dtype="i32"), g.parameter(vocabulary, width, std=0.1))
    x = g.op("add", x, g.parameter(length, width, std=0.1))
    for _ in range(layers):
        h = norm(x)
        qkv = [turn(g.op("reshape", g.affine(h, width, width), shape=["batch", length, heads, width // heads])) for _ in "qkv"]
        h = g.op("reshape", turn(g.op("attention", *qkv, causal=True)), shape=["batch", length, width])
        x = g.op("add", x, g.affine(h, width, width))
        x = g.op("add", x, g.affine(g.op("gelu", g.affine(norm(x), width, 4 * width)), 4 * width, width))
    logits = g.affine(norm(x), width, vocabulary)
    g.finish([logits], g.op("softmax_cross_entropy", logits, g.input("next", length, dtype="i32"), name="loss"))
    return g, {name: g.rng.integers(vocabulary, size=(batch, length), dtype=np.int32) for name in ("tokens", "next")}


# name: (mode, how to make it at `scale` times the CPU batch)
WORKLOADS = {
    "nnue": ("train", lambda scale: value_net(16384 * scale, 512, deep=False)),
    "nnue-deep": ("train", lambda scale: value_net(16384 * scale, 1024, deep=True)),
    "nnue-threats": ("train", lambda scale: value_net(16384 * scale, 768, deep=True, threats=True)),
    "policy": ("train", lambda scale: policy(4096 * scale)),
    "mlp": ("train", lambda scale: mlp(256 * scale)),
    "tiny": ("train", lambda scale: mlp(64 * scale, (32, 64, 64, 4), "tanh")),
    "softmax-loss": ("train", lambda scale: softmax(256 * scale, 32000)),
    "cnn": ("train", lambda scale: cnn(128 * scale)),
    "gpt": ("train", lambda scale: gpt(16 * scale)),
    "softmax-infer": ("infer", lambda scale: softmax(4096 * scale, 1000)),
    "mlp-infer": ("infer", lambda scale: mlp(256 * scale)),
    "tiny-infer": ("infer", lambda scale: mlp(scale, (32, 64, 64, 4), "tanh")),
    "cnn-infer": ("infer", lambda scale: cnn(scale)),
    "gpt-infer": ("infer", lambda scale: gpt(scale)),
}
