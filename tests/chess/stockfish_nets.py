"""Takes .nnue files through the executor: the network of Debian's Stockfish 15.1, and a random one of the newest layout.

Usage: stockfish_nets.py LAZULI
"""
import json
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAZULI = str(Path(sys.argv[1]).resolve())
FENS = [line.split(" | ")[0] for line in (HERE / "games.txt").read_text().splitlines()]


def lazuli(*arguments):
    return subprocess.check_output([LAZULI, *map(str, arguments)], text=True)


def scores(net, fens, *flags):
    return [float(score) for score in lazuli("chess", "eval", net, *flags, *fens).split()]


def mean_difference(some, others):
    return sum(abs(a - b) for a, b in zip(some, others, strict=True)) / len(some)


def check_round_trip(name):
    lazuli("chess", "import", f"{name}.nnue", "--out", f"{name}.safetensors")
    lazuli("chess", "export", f"{name}.safetensors", "--out", "back.nnue", "--overwrite")
    assert Path("back.nnue").read_bytes() == Path(f"{name}.nnue").read_bytes()


def check_refused(contents, *parts):
    Path("bad.nnue").write_bytes(contents)
    run = subprocess.run([LAZULI, "chess", "import", "bad.nnue", "--out", "bad.safetensors"], capture_output=True, text=True)
    assert run.returncode == 1 and all(part in run.stderr for part in parts), run.stderr
    assert not Path("bad.safetensors").exists()


def stockfish(*commands):
    program = shutil.which("stockfish") or "/usr/games/stockfish"
    return subprocess.run([program], input="\n".join(commands) + "\n", capture_output=True, text=True, check=True).stdout


def check_release_15():
    if "Stockfish 15.1" not in stockfish("export_net own.nnue"):
        print("This Stockfish is not 15.1, so its network is left out.")
        return
    check_round_trip("own")
    own = Path("own.nnue").read_bytes()
    start = 12 + struct.unpack_from("<I", own, 8)[0]
    check_refused(own[:1_000_000], f"offset {start + 4 + 2048}: it is cut off")
    check_refused(own + b"\0", f"offset {len(own)}: 1 bytes follow")
    check_refused(own[:start] + b"\0" + own[start + 1:], f"offset {start}: a hash")
    check_refused((HERE / "games.bf").read_bytes(), "offset 0", "Stockfish 15.1")

    lazuli("train", "own.safetensors", "--data", HERE / "games.binpack", "--batch", 64, "--lr", 1e-3, "--steps", 20,
           "--out", "tuned.safetensors")
    lazuli("chess", "export", "tuned.safetensors", "--out", "tuned.nnue")
    answers = stockfish("setoption name EvalFile value tuned.nnue", "setoption name UCI_Chess960 value true",
                        *(f"position fen {fen}\neval" for fen in FENS)).split("NNUE evaluation using tuned.nnue")[1:]

    # It prints White's score over 361 with two decimals, and none in check.
    printed = {fen: float(found[1]) * (361 if " w " in fen else -361) for fen, answer in zip(FENS, answers, strict=True)
               if (found := re.search(r"NNUE evaluation +([-+0-9.]+) ", answer))}
    assert len(printed) > 500
    integers = scores("tuned.safetensors", printed, "--quantised")
    assert all(abs(ours - theirs) <= 361 * 0.005 + 1e-6 for ours, theirs in zip(integers, printed.values(), strict=True))
    assert mean_difference(integers, scores("tuned.safetensors", printed)) < 1
    assert mean_difference(integers, scores("own.safetensors", printed)) > 10, "training has changed nothing"


def leb128(value):
    return bytes([value & 127]) if -64 <= value < 64 else bytes([value & 127 | 128]) + leb128(value >> 7)


def compressed(payload):
    return b"COMPRESSED_LEB128" + struct.pack("<I", len(payload)) + payload


def divide(a, b):
    return a // b if a >= 0 else -(-a // b)


class NewestNet:
    """Random integers, the file that holds them, and the score that they give."""

    def __init__(self):
        rng = random.Random(1)
        to_small = bytes((byte % 32 - 16) % 256 for byte in range(256))

        def small(count):
            return array("b", rng.randbytes(count).translate(to_small))

        def wide(count, bound):
            return [rng.randint(-bound, bound) for _ in range(count)]

        self.bias = [100 + value for value in wide(1024, 200)]
        self.pieces, self.threats = small(22528 * 1024), small(64368 * 1024)
        self.piece_psqt, self.threat_psqt = wide(22528 * 8, 20000), wide(64368 * 8, 100)
        self.stacks = [[(wide(outputs, 8000), small(outputs * inputs)) for outputs, inputs in ((32, 1024), (32, 64), (1, 128))]
                       for _ in range(8)]

    def file(self):
        def integers(values):
            return compressed(b"".join(map(leb128, values)))

        description = b"Not UTF-8: \xff \\ \"x\"\n"
        parts = [struct.pack("<III", 0x6A448AFA, 0xCB685313 ^ 0x63337116, len(description)), description,
                 struct.pack("<I", 0xCB685313), integers(self.bias)]
        for first, last in (0, 59808), (59808, 64368):
            parts += [self.threats[first * 1024:last * 1024].tobytes(), integers(self.threat_psqt[first * 8:last * 8])]
        parts += [compressed(self.pieces.tobytes().translate(bytes(range(128)) * 2)), integers(self.piece_psqt)]
        for stack in self.stacks:
            parts.append(struct.pack("<I", 0x63337116))
            for bias, weights in stack:
                parts += [struct.pack(f"<{len(bias)}i", *bias), weights.tobytes()]
        return b"".join(parts)

    def score(self, sides, bucket):
        """Each side is its list of pieces and its list of threats."""
        def affine(layer, x):
            bias, weights = self.stacks[bucket][layer]
            return [b + sum(w * v for w, v in zip(weights[row * len(x):(row + 1) * len(x)], x)) for row, b in enumerate(bias)]

        def activated(values, bits):
            return [min(v * v >> 2 * bits + 7, 127) for v in values] + [max(0, min(v >> bits, 127)) for v in values]

        hidden, psqt = [], []
        for pieces, threats in sides:
            rows = [table[i * 1024:(i + 1) * 1024] for table, used in ((self.pieces, pieces), (self.threats, threats)) for i in used]
            a = [max(0, min(sum(column), 255)) for column in zip(self.bias, *rows)]
            hidden += [a[j] * a[j + 512] >> 9 for j in range(512)]
            psqt.append(sum(self.piece_psqt[8 * i + bucket] for i in pieces) + sum(self.threat_psqt[8 * i + bucket] for i in threats))
        y = affine(0, hidden)
        u = activated(y, 7)
        output = affine(2, u + activated(affine(1, u), 6))[0]
        return divide(divide(psqt[0] - psqt[1], 2), 16) + divide(divide((output + y[30] - y[31]) * 9600, 16384), 16)


def index_lists(path):
    """The rows of each i32 tensor in a safetensors file, without their padding."""
    data = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    lists = {}
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") == "I32":
            values = array("i", data[start + entry["data_offsets"][0]:start + entry["data_offsets"][1]])
            width = len(values) // entry["shape"][0]
            lists[name] = [[v for v in values[row:row + width] if v >= 0] for row in range(0, len(values), width)]
    return lists


def check_newest():
    net = NewestNet()
    contents = net.file()
    Path("newest.nnue").write_bytes(contents)
    check_round_trip("newest")
    check_refused(contents.replace(b"COMPRESSED", b"compressed", 1), f"offset {contents.index(b'COMPRESSED')}: ", "LEB128")

    graph = HERE.parents[1] / "examples/chess/stockfish.json"
    lazuli("chess", "features", HERE / "games.txt", "--graph", graph, "--out", "inputs.safetensors")
    lists = index_lists("inputs.safetensors")
    rows = range(0, len(FENS), 23)
    expected = [net.score([(lists[side][row], lists[f"{side}_threats"][row]) for side in ("stm", "ntm")], lists["bucket"][row][0])
                for row in rows]
    assert len(set(expected)) > 20
    assert scores("newest.safetensors", [FENS[row] for row in rows], "--quantised") == expected
    assert mean_difference(scores("newest.safetensors", [FENS[row] for row in rows]), expected) < 1


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    check_release_15()
    check_newest()
