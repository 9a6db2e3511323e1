"""Seeded random graphs with shared nodes, awkward sizes and padded indices, and data to feed them."""
import numpy as np
from document import Builder

WIDTHS = [1, 2, 3, 5, 8, 15, 16, 17, 33, 64, 100, 130]
BATCHES = [1, 2, 3, 7, 33, 64, 257, 1100]
SAFE_UNARY = "neg abs square sigmoid tanh gelu silu relu crelu screlu sqrrelu stop_gradient".split()


class RandomGraph(Builder):
    """Each step takes a [batch, n] tensor and returns another with its width."""

    def __init__(self, seed, layers=False):
        super().__init__(np.random.default_rng(seed))
        self.batch = self.pick(BATCHES[:6] if layers else BATCHES)
        self.data = {}
        width = self.pick(WIDTHS)
        self.pool = [self.dense(self.feed(self.rng.normal(size=(self.batch, width))), width)]
        steps = [self.dense, self.unary, self.unary, self.guarded, self.binary, self.binary, self.broadcast,
                 self.sparse, self.select, self.take, self.pairwise, self.concat, self.slice, self.reduce,
                 self.softmax, self.blocks]
        steps += self.layer_steps() if layers else []
        for _ in range(self.rng.integers(3, 16)):
            self.pool.append(self.pick(steps)(*self.pick(self.pool[-3:])))
        losses = [self.loss(*self.pool[-1]), self.loss(*self.pick(self.pool))]
        loss = self.op("add", *losses)
        self.finish(sorted({self.pool[-1][0], self.pick(self.pool)[0], loss}), loss)

    def layer_steps(self):
        return [self.image, self.sequence] * 4

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def feed(self, value):
        integer = np.issubdtype(value.dtype, np.integer)
        name = self.input(f"x{len(self.data)}", *value.shape[1:], dtype="i32" if integer else "f32")
        self.data[name] = value.astype(np.int32 if integer else np.float32)
        return name

    def indices(self, limit, *dims, absent=0.25):
        value = self.rng.integers(limit, size=(self.batch, *dims))
        return self.feed(np.where(self.rng.random(value.shape) < absent, -1, value))

    def dense(self, x, n, width=None):
        width = width or self.pick(WIDTHS)
        product = self.op("matmul", x, self.parameter(n, width, std=n**-0.5))
        return self.op("add", product, self.parameter(width, std=0.3)), width

    def unary(self, x, n):
        return self.op(self.pick(SAFE_UNARY), x), n

    def guarded(self, x, n):
        positive = lambda: self.op("add", self.op("square", x), 0.5)
        return self.pick([
            lambda: self.op("log", positive()),
            lambda: self.op("sqrt", positive()),
            lambda: self.op("div", self.pick([x, 2.0]), positive()),
            lambda: self.op("exp", self.op("clamp", x, min=-2.0, max=1.5)),
            lambda: self.op("abs_pow", x, power=self.pick([1.0, 1.5, 2.0, 2.6])),
            lambda: self.op("fake_quantize", x, scale=4.0),
            lambda: self.op("sub", 1.0, self.op("mul", x, -0.5)),
        ])(), n

    def binary(self, x, n):
        other, m = self.pick(self.pool)
        other = other if m in (1, n) else self.dense(other, m, n)[0]
        return self.op(self.pick(["add", "sub", "mul", "minimum", "maximum"]), x, other), n

    def broadcast(self, x, n):
        operands = [x, self.parameter(*self.pick([(n,), (1, n), (1,)]), std=0.7)]
        return self.op(self.pick(["add", "sub", "mul"]), *operands[:: self.pick([1, -1])]), n

    def sparse(self, x, n):
        rows, slots, copies = self.pick([4, 40, 300]), self.pick([1, 5, 32]), self.pick([1, 3])
        weights = self.parameter(rows * copies, n, std=slots**-0.5)
        if copies > 1:
            weights = self.op("add", weights, self.op("repeat", self.parameter(rows, n, std=0.1), axis=0, times=copies))
        for _ in range(self.pick([1, 2])):
            values = [self.feed(self.rng.normal(size=(self.batch, slots)))] if self.rng.random() < 0.3 else []
            x = self.op("add", x, self.op("sparse_matmul", self.indices(rows * copies, slots), weights, *values))
        return x, n

    def select(self, x, n):
        buckets, width = self.pick([1, 3, 8]), self.pick([1, 4, 16])
        index = self.indices(buckets, absent=0.05)
        chosen = self.op("select", self.dense(x, n, buckets * width)[0], index, buckets=buckets)
        if self.rng.random() < 0.3:
            chosen = self.op("add", chosen, self.op("select", self.parameter(buckets * width, std=0.3), index, buckets=buckets))
        return chosen, width

    def take(self, x, n):
        (x, n), slots = self.pick([lambda: self.dense(x, n), lambda: (x, n)])(), self.pick([1, 6, 20])
        if self.rng.random() < 0.5:
            return self.op("take", x, self.indices(n, slots)), slots
        return self.op("softmax", self.op("take", x, self.indices(n, slots), fill="-inf")), slots

    def pairwise(self, x, n):
        x, n = (x, n) if n % 2 == 0 else self.dense(x, n, 2 * n)
        return self.op("pairwise_mul", x), n // 2

    def concat(self, x, n):
        other, m = self.pick(self.pool)
        return self.op("concat", x, other, axis=self.pick([1, -1])), n + m

    def slice(self, x, n):
        start = int(self.rng.integers(n))
        stop = int(self.rng.integers(start, n)) + 1
        return self.op("slice", x, axis=1, start=start, stop=stop), stop - start

    def reduce(self, x, n):
        op, axis = self.pick([("sum", 1), ("mean", -1), ("max", 1), ("mean", 0)])
        return self.op("add", x, self.op("tanh", self.op(op, x, axes=[axis], keepdims=True))), n

    def softmax(self, x, n):
        return self.op(self.pick(["softmax", "log_softmax"]), self.op("mul", x, self.pick([1.0, 5.0]))), n

    def blocks(self, x, n):
        a, b = self.pick([2, 3, 5]), self.pick([1, 4, 7])
        block = self.op("reshape", self.dense(x, n, a * b)[0], shape=["batch", a, b])
        turned = self.op("transpose", block, axes=[0, 2, 1])
        mixed = self.op(self.pick(["softmax", "log_softmax"]), block, axis=self.pick([1, -2, 2]))
        return self.op("reshape", self.op("matmul", mixed, turned), shape=["batch", a * a]), a * a

    def image(self, x, n):
        groups, height, width = self.pick([1, 1, 2]), self.pick([7, 8]), self.pick([7, 10])
        channels, filters = groups * self.pick([1, 3, 8]), groups * self.pick([1, 5, 16])
        kernel, stride, pad, dilation = self.pick([1, 3]), self.pick([1, 2]), self.pick([0, 1]), self.pick([1, 2])
        x = self.op("reshape", self.dense(x, n, channels * height * width)[0], shape=["batch", channels, height, width])
        weights = self.parameter(filters, channels // groups, kernel, kernel, std=0.3 / kernel)
        x = self.op("conv2d", x, weights, self.parameter(filters, std=0.3), stride=[stride, 1], padding=[pad, pad],
                    dilation=[dilation, 1], groups=groups)
        x = self.op(self.pick(["max_pool2d", "avg_pool2d"]), x, size=[2, 2], stride=[2, 1], padding=[self.pick([0, 1])] * 2)
        return self.op("mean", self.op("tanh", x), axes=[2, 3]), filters

    def sequence(self, x, n):
        length, heads, depth = self.pick([1, 5, 19]), self.pick([1, 3]), self.pick([4, 16])
        width = heads * depth
        tokens = self.op("embedding", self.indices(11, length), self.parameter(11, width, std=1.0))
        x = self.op("add", tokens, self.op("reshape", self.dense(x, n, width)[0], shape=["batch", 1, width]))
        x = self.op("layer_norm", x, self.parameter(width, std=1.0), self.parameter(width, std=0.3))
        split = lambda t: self.op("transpose", self.op("reshape", t, shape=["batch", length, heads, depth]), axes=[0, 2, 1, 3])
        x = self.op("attention", *(split(self.dense(x, width, width)[0]) for _ in "qkv"), causal=self.pick([True, False]))
        return self.op("reshape", self.op("mean", x, axes=[2]), shape=["batch", width]), width

    def loss(self, x, n):
        soft = lambda: self.feed(self.rng.dirichlet(np.ones(n), self.batch) * (self.rng.random((self.batch, n)) > 0.3))
        rows = lambda t: self.op("sum", t, axes=[1])
        return self.pick([
            lambda: rows(self.op("abs_power_error", x, soft(), power=self.pick([1.0, 2.0, 2.6]))),
            lambda: rows(self.op("cross_entropy", self.op("softmax", self.op("tanh", x)), soft())),
            lambda: self.op("softmax_cross_entropy", x, soft()),
            lambda: self.op("softmax_cross_entropy", x, self.indices(n)),
        ])()
