"""Seeded random graphs with free dimensions and all types, and data of several sizes for each."""

import copy
import re

import numpy as np
from document import Builder

INTEGERS = {"i8": np.int8, "u8": np.uint8, "i32": np.int32, "i64": np.int64}
STORED = INTEGERS | {"bool": np.bool_, "f16": np.float16, "f32": np.float32, "f64": np.float64}
SIZES = {"batch": [1, 2, 3, 9], "length": [1, 2, 3, 7, 16, 17, 40], "past": [0, 1, 5]}
SIZED_ATTRIBUTES = ("shape", "start", "stop", "count", "value")


def at_sizes(doc, sizes):
    """The document with numbers in place of the sizes in its nodes."""
    def size(text):
        is_expression = isinstance(text, str) and re.fullmatch(r"(batch|length|past|[-+*/() 0-9])+", text)
        return eval(text.replace("/", "//"), {}, sizes) if is_expression else text

    sized = copy.deepcopy(doc)
    for node in sized["nodes"]:
        for key in node.keys() & SIZED_ATTRIBUTES:
            node[key] = [size(each) for each in node[key]] if isinstance(node[key], list) else size(node[key])
    return sized


class SequenceGraph(Builder):
    """Each step takes an f32 tensor [batch, self.length, self.width], and returns another."""

    def __init__(self, seed):
        super().__init__(np.random.default_rng(seed))
        self.narrow = self.pick([None, None, "f16", "bf16"])
        self.length, self.width = "length", self.pick([2, 6, 16, 34])
        self.exact_outputs = []
        x = self.affine(self.floats("length", self.width), self.width, self.width)
        steps = [self.layer, self.attended, self.resized, self.reduced, self.with_integers, self.with_positions]
        for _ in range(self.rng.integers(2, 7)):
            x = self.pick(steps + [self.in_16_bits] * (3 if self.narrow else 0))(x)
        self.finish([x, *self.exact_outputs], self.op("mean", self.op("tanh", x), axes=[1, 2]))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def new_input(self, *dims, dtype):
        return self.input(f"x{len(self.doc['inputs'])}", *dims, dtype=dtype)

    def floats(self, *dims):
        dtype = self.pick(["f32", "f32", "f16", "f64", "u8"])
        x = self.op("cast", self.new_input(*dims, dtype=dtype), dtype="f32")
        return self.op("div", x, 255.0) if dtype == "u8" else x

    def draw(self):
        """Sizes, and data of those sizes."""
        sizes = {name: self.pick(choices) for name, choices in SIZES.items()}
        data = {}
        for entry in self.doc["inputs"]:
            shape, stored = [sizes.get(size, size) for size in entry["shape"]], STORED[entry["dtype"]]
            if entry["dtype"] in INTEGERS:
                data[entry["name"]] = self.rng.integers(np.iinfo(stored).min, np.iinfo(stored).max, shape, stored, endpoint=True)
            else:
                noise = self.rng.normal(size=shape)
                data[entry["name"]] = noise > 0 if stored is np.bool_ else noise.astype(stored)
        return sizes, data

    def layer(self, x):
        hidden = self.pick([3, 40])
        x = self.op("add", x, self.affine(self.op("gelu", self.affine(x, self.width, hidden)), hidden, self.width))
        if self.width < 6:
            return x
        return self.op("layer_norm", x, self.parameter(self.width, std=1.0), self.parameter(self.width, std=0.3))

    def attended(self, x):
        def heads():
            split = self.op("reshape", self.affine(x, self.width, self.width), shape=["batch", self.length, 2, -1])
            return self.op("transpose", split, axes=[0, 2, 1, 3])

        mixed = self.op("attention", heads(), heads(), heads(), causal=self.pick([True, False]))
        return self.op("reshape", self.op("transpose", mixed, axes=[0, 2, 1, 3]), shape=["batch", -1, self.width])

    def resized(self, x):
        choice, length = self.rng.integers(4), self.length
        if choice == 0:
            self.length = f"past + {length}"
            return self.op("concat", self.floats("past", self.width), x, axis=1)
        if choice == 1:
            self.length = f"({length}) - ({length}) / 3"
            return self.op("slice", x, axis=1, start=f"({length}) / 3", stop=length)
        if choice == 2:
            self.length = f"({length} + 1) / 2"
            filters = self.parameter(self.width, self.width, 3, std=(3 * self.width) ** -0.5)
            x = self.op("conv1d", self.op("transpose", x, axes=[0, 2, 1]), filters, stride=2, padding=1)
            return self.op("transpose", x, axes=[0, 2, 1])
        rows = self.op("tanh", self.op("reshape", x, shape=[-1, self.width]))
        return self.op("reshape", rows, shape=["batch", length, self.width])

    def reduced(self, x):
        return self.pick([
            lambda: self.op("sub", x, self.op("mean", self.op("square", x), axes=[1], keepdims=True)),
            lambda: self.op("div", self.op("cumsum", x, axis=1), self.op("constant", value=self.length)),
            lambda: self.op("add", x, self.op("softmax", x, axis=1)),
        ])()

    def with_positions(self, x):
        table = self.parameter(80, self.width, std=1.0)
        if self.rng.random() < 0.5:
            return self.op("add", x, self.op("slice", table, axis=0, start=0, stop=self.length))
        return self.op("add", x, self.op("embedding", self.op("arange", count=self.length), table))

    def in_16_bits(self, x):
        narrow = lambda tensor: self.op("cast", tensor, dtype=self.narrow)
        y = self.op("matmul", narrow(x), narrow(self.parameter(self.width, self.width, std=self.width**-0.5)))
        y = self.op(self.pick(["softmax", "log_softmax", "tanh", "sigmoid"]), y)
        return self.op("add", x, self.op("cast", self.op("mul", y, 0.5), dtype="f32"))

    def with_integers(self, x):
        dtype = self.pick([*INTEGERS, "i64"])
        a, b, mask = (self.new_input("length", dtype=each) for each in (dtype, dtype, "bool"))
        for _ in range(self.rng.integers(1, 5)):
            divisor = self.op("add", self.op("remainder", b, 100), 1)
            b = self.pick([
                lambda b, divisor: self.op("add", self.op("mul", a, b), 77),
                lambda b, divisor: self.op("sub", self.op("div", a, divisor), b),
                lambda b, divisor: self.op("add", self.op("fmod", a, divisor), b),
                lambda b, divisor: self.op("where", mask, self.op("maximum", a, b), self.op("neg", a)),
                lambda b, divisor: self.op("cumsum", b, axis=1),
                lambda b, divisor: self.op("sub", b, self.op(self.pick(["sum", "max", "min"]), a, axes=[1], keepdims=True)),
                lambda b, divisor: self.op("cast", self.op("cast", b, dtype=self.pick([*INTEGERS, "bool"])), dtype=dtype),
            ])(b, divisor)
        self.exact_outputs.append(b)
        rows = self.op("embedding", self.op("remainder", b, 11), self.parameter(11, self.width, std=1.0))
        return self.op("add", x, self.op("mean", rows, axes=[1], keepdims=True))
