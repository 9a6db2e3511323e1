"""Random graphs with every layer, in chains that change layout and fold, and with every attribute in play."""
import numpy as np
from random_graphs import RandomGraph

COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


class LayerGraph(RandomGraph):
    """The steps that start with `on_` take a [batch, channels, ...] tensor and its other sizes, and return both anew."""

    def __init__(self, seed):
        super().__init__(seed, layers=True)

    def layer_steps(self):
        return [self.feature_maps] * 16 + [self.functions, self.choice, self.places, self.masked_attention, self.other_losses] * 3

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shaped(self, x, n, *dims):
        return self.op("reshape", self.dense(x, n, int(np.prod(dims)))[0], shape=["batch", *dims])

    def flat(self, x, dims):
        """As a tensor of a few columns, to which every element matters."""
        n = int(np.prod(dims))
        return self.dense(self.op("reshape", x, shape=["batch", n]), n, self.pick([3, 16]))

    def feature_maps(self, x, n):
        dims = [self.pick([1, 4, 6, 18]), *(self.between(2, 9) for _ in range(self.pick([1, 2, 2, 2])))]
        x = self.shaped(x, n, *dims)
        steps = [self.on_convolution] * 4 + [self.on_batch_norm] * 2 + [self.on_elements, self.on_pad, self.on_branches]
        steps += [self.on_pool] * 2 + [self.on_resize] if len(dims) == 3 else []
        for _ in range(self.between(1, 5)):
            x, dims = self.pick(steps)(x, dims) if np.prod(dims) < 5000 else (x, dims)
        if self.rng.random() < 0.3:
            x, dims = self.op(self.pick(["global_max_pool", "global_avg_pool"]), x, keepdims=self.pick([True, False])), dims[:1]
        return self.flat(x, dims)

    def on_convolution(self, x, dims):
        channels, transposed = dims[0], self.rng.random() < 0.4
        groups = self.pick([g for g in (1, 1, 2, channels) if channels % g == 0])
        filters, axes = groups * self.pick([1, 1, 3, 17 if groups < 3 else 2]), []
        while len(axes) < len(dims) - 1:
            kernel, stride, padding, dilation = (self.between(*bounds) for bounds in ((1, 4), (1, 3), (0, 3), (1, 3)))
            size, span, extra = dims[1 + len(axes)], (kernel - 1) * dilation + 1, self.between(0, max(stride, dilation) - 1)
            result = (size - 1) * stride + span + extra - 2 * padding if transposed else (size + 2 * padding - span) // stride + 1
            axes += [(kernel, stride, padding, dilation, extra, result)] if result > 0 else []
        kernel, stride, padding, dilation, extra, result = map(list, zip(*axes))
        shape = [channels, filters // groups] if transposed else [filters, channels // groups]
        weights = self.parameter(*shape, *kernel, std=float(channels // groups * np.prod(kernel)) ** -0.5)
        bias = self.pick([[], [self.parameter(filters, std=0.3)]])
        settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        settings |= {"output_padding": extra} if transposed else {}
        name = f"conv{'_transpose' * transposed}{len(axes)}d"
        return self.op(name, x, weights, *bias, **settings), [filters, *result]

    def on_batch_norm(self, x, dims):
        x, dims = self.on_convolution(x, dims) if len(dims) > 1 and self.rng.random() < 0.5 else (x, dims)
        if self.batch * np.prod(dims[1:]) < 4:
            return x, dims
        learnt = [self.parameter(dims[0], std=0.7) for _ in range(2)]
        running = [self.frozen(self.rng.normal(size=dims[0])), self.frozen(self.rng.uniform(0.5, 2, dims[0]))]
        return self.op("batch_norm", x, *learnt, *running, momentum=self.pick([0.1, 0.5]), epsilon=self.pick([1e-2, 0.5])), dims

    def on_pool(self, x, dims):
        size = [self.between(1, min(d + 1, 4)) for d in dims[1:]]
        padding = [self.between(int(k > d), k // 2) for k, d in zip(size, dims[1:])]
        stride = self.pick([size, [self.between(1, 3), self.between(1, 3)]])
        result = [(d + 2 * p - k) // s + 1 for d, p, k, s in zip(dims[1:], padding, size, stride)]
        x = self.op(self.pick(["max_pool2d", "avg_pool2d"]), x, size=size, stride=stride, padding=padding)
        return x, [dims[0], *result]

    def on_pad(self, x, dims):
        mode = self.pick(["constant", "reflect", "replicate", "circular"])
        widths = [[self.between(0, min(d - 1, 3) if mode in ("reflect", "circular") else 3) for _ in range(2)] for d in dims[1:]]
        padding = [width for pair in reversed(widths) for width in pair]
        x = self.op("pad", x, padding=padding, mode=mode, value=0.25 * (mode == "constant"))
        return x, [dims[0], *(d + sum(pair) for d, pair in zip(dims[1:], widths))]

    def on_resize(self, x, dims):
        size, mode = [self.between(1, 14), self.between(1, 14)], self.pick(["nearest", "bilinear"])
        aligned = mode == "bilinear" and self.pick([True, False])
        return self.op("resize", x, size=size, mode=mode, align_corners=aligned), [dims[0], *size]

    def on_elements(self, x, dims):
        ones = [1] * (len(dims) - 1)
        x = self.op("mul", x, self.parameter(*self.pick([[dims[0], *ones], dims[-1:], dims]), std=1.0))
        return self.pick([self.functions, self.undone_dropout])(x, 0)[0], dims

    def on_branches(self, x, dims):
        other = self.op(f"conv{len(dims) - 1}d", x, self.parameter(dims[0], dims[0], *[1] * (len(dims) - 1), std=dims[0] ** -0.5))
        if self.rng.random() < 0.5:
            return self.op("add", x, self.op("relu", other)), dims
        axis = self.between(0, len(dims) - 1)
        return self.op("concat", x, other, axis=1 + axis), [d * (1 + (i == axis)) for i, d in enumerate(dims)]

    def undone_dropout(self, x, n):
        """Two libraries drop different elements, so this puts them back: in training, if the scale is right, it gives x."""
        dropped = self.op("dropout", x, p=0.25)
        return self.op("where", dropped, self.op("mul", dropped, 0.75), x), n

    def functions(self, x, n):
        positive = lambda: self.op("add", self.op("square", x), 0.5)
        return self.pick([
            lambda: self.op(self.pick(["sin", "cos", "erf", "gelu_tanh", "leaky_relu", "softplus"]), x),
            lambda: self.op("leaky_relu", x, negative_slope=0.2),
            lambda: self.op("softplus", x, beta=2.0, threshold=3.0),
            lambda: self.op("pow", positive(), self.op("tanh", x)),
            lambda: self.op("pow", self.op("tanh", x), 3.0),
            lambda: self.op("pow", 2.0, self.op("tanh", x)),
        ])(), n

    def choice(self, x, n):
        if self.rng.random() < 0.5:
            truth = self.op(self.pick(COMPARISONS), self.indices(4, n), self.pick([1, self.indices(4, 1)]))
        else:
            truth = self.op(self.pick(COMPARISONS), x, self.pick([0.1, self.parameter(n, std=0.5)]))
        return self.pick([
            lambda: self.op("where", truth, x, self.pick([0.5, self.parameter(n, std=1.0)])),
            lambda: self.op("mul", x, self.op("cast", truth, dtype="f32")),
            lambda: self.op("add", x, self.op("cast", self.op("cast", self.op("mul", x, 3.0), dtype="i32"), dtype="f32")),
        ])(), n

    def places(self, x, n):
        dims, axis = [self.between(1, 5) for _ in range(3)], self.between(0, 2)
        x, fewer = self.shaped(x, n, *dims), [self.between(1, 7 if i == axis else d) for i, d in enumerate(dims)]
        kept = [1 if i == axis else d for i, d in enumerate(dims)]
        return self.pick([
            lambda: self.flat(self.op("gather", x, self.indices(dims[axis], *fewer), axis=axis - 3), fewer),
            lambda: self.flat(self.op("gather", x, self.op("argmax", x, axis=1 + axis, keepdims=True), axis=1 + axis), kept),
            lambda: self.flat(self.op("min", x, axes=[1 + axis]), kept),
        ])()

    def masked_attention(self, x, n):
        heads, queries, keys, depth, width = (self.pick(sizes) for sizes in ([1, 3], [1, 6], [2, 9], [2, 8], [2, 5]))
        q, k, v = (self.shaped(x, n, heads, *dims) for dims in ([queries, depth], [keys, depth], [keys, width]))
        q = self.op("rms_norm", q, self.parameter(depth, std=1.0), epsilon=1e-2)
        hidden = (self.rng.random((self.batch, 1, 1, keys)) < 0.3) & (np.arange(keys) > 0)
        mask = self.pick([self.parameter(queries, keys, std=1.0), self.feed(np.where(hidden, -np.inf, 0.0))])
        return self.flat(self.op("attention", q, k, v, mask, causal=self.pick([True, False])), [heads, queries, width])

    def other_losses(self, x, n):
        dims, axis = [self.between(1, 5), self.between(2, 5)], self.pick([1, 2])
        log_p = self.op("log_softmax", self.shaped(x, n, *dims), axis=axis)
        target = lambda: self.op("sigmoid", self.dense(x, n, n)[0])
        return self.pick([
            lambda: (self.op("nll_loss", log_p, self.indices(dims[axis - 1], dims[2 - axis]), axis=axis), dims[2 - axis]),
            lambda: (self.op("binary_cross_entropy_with_logits", self.op("mul", x, 4.0), target()), n),
            lambda: (self.op("accuracy", log_p, self.indices(dims[1], dims[0])), dims[0]),
            lambda: (self.on_batch_norm(self.dense(x, n, 5)[0], [5])[0], 5),
        ])()
