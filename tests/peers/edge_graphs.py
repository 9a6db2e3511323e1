"""One operation each, at the points that random values never hit: kinks, ties, masks and NaN."""
import numpy as np
from document import Builder

INF, NAN = np.inf, np.nan


class Table:
    """An operand that is a parameter, with no batch."""

    def __init__(self, values):
        self.values = np.array(values, np.float32)


def graph(op, *operands, gradient=True, batched_loss=True, **attributes):
    """Lists of ints are indices. Lists of floats are inputs plus a zero parameter, which shows their gradient."""
    g, data, inputs = Builder(np.random.default_rng(0)), {}, []
    for operand in operands:
        if isinstance(operand, Table):
            inputs.append(g.parameter(*operand.values.shape))
            g.weights[inputs[-1]] = operand.values
            continue
        value, name = np.array(operand), f"x{len(data)}"
        indices = value.dtype.kind == "i"
        data[name] = value.astype(np.int32 if indices else np.float32)
        g.input(name, *value.shape[1:], dtype="i32" if indices else "f32")
        inputs.append(name if indices else g.op("add", name, g.parameter(*value.shape[1:])))
    y = g.op(op, *inputs, **attributes)
    loss = g.op("mul", y if gradient else g.op("stop_gradient", y), 0.75)
    if op == "transpose":  # an even upstream gradient would hide a wrong permutation
        loss = g.op("square", loss)
    return g.finish([y], loss if batched_loss else g.op("sum", loss, axes=[0, 1])), data


def edge_graphs():
    """(name, (builder, data)) for each case."""
    kinks, zeros = [[-1.0, 0.0, 1.0, 0.125, 0.375, -0.625, 2.0]], [[0.0] * 7]
    piecewise = {"relu": {}, "abs": {}, "crelu": {}, "screlu": {}, "sqrrelu": {},
                 "clamp": {"min": -1, "max": 1}, "fake_quantize": {"scale": 4}}
    for op, attributes in piecewise.items():
        yield f"{op}-kinks", graph(op, kinks, **attributes)
        yield f"{op}-nonfinite", graph(op, [[NAN, INF, -INF]], gradient=False, **attributes)
    for op in ("exp", "log", "sqrt", "sigmoid", "tanh"):
        yield f"{op}-nonfinite", graph(op, [[NAN, INF, -INF, 0.0, -200.0]], gradient=False)
    for op in ("gelu", "silu"):
        yield f"{op}-nan", graph(op, [[NAN, -200.0, 200.0]], gradient=False)
    for power in (0.5, 1, 2.6):
        yield f"abs_pow-{power}", graph("abs_pow", kinks, power=power)
        yield f"abs_power_error-{power}", graph("abs_power_error", kinks, zeros, power=power)
    for op in ("minimum", "maximum"):
        yield f"{op}-ties", graph(op, kinks, zeros)
        yield f"{op}-nan", graph(op, [[NAN, 1.0]], [[1.0, NAN]], gradient=False)
    yield "max-ties", graph("max", [[1.0, 1.0, 0.0], [2.0, 2.0, 2.0]], axes=[1])
    yield "max-nan", graph("max", [[NAN, 1.0], [1.0, NAN]], axes=[1], gradient=False)
    yield "log_softmax-masked", graph("log_softmax", [[-INF, -INF, -INF], [0.0, -INF, 1.0]])
    yield "cross_entropy-zeros", graph("cross_entropy", [[0.0, 0.5, 0.25]], [[0.0, 1.0, 0.0]])
    yield "soft-target-masked", graph("softmax_cross_entropy", [[-INF, 0.0, 1.0]], [[0.0, 0.5, 2.0]])
    yield "label-absent", graph("softmax_cross_entropy", [[NAN, 0.0], [0.0, 1.0]], [-1, 0])
    yield "sparse-absent", graph("sparse_matmul", [[-1, 1, 1]], Table([[NAN, NAN], [1, 2], [NAN, NAN]]), [[NAN, 2.0, 3.0]])
    yield "select-absent", graph("select", [[NAN, NAN, 1.0, 2.0], [NAN] * 4], [1, -1], buckets=2)
    yield "take-absent", graph("take", [[NAN, 1.0, NAN]], [[-1, 1, 1]], fill=3)
    yield "transpose-cycle", graph("transpose", np.arange(27.0).reshape(1, 3, 3, 3), axes=[0, 2, 3, 1])
    yield "unbatched-loss", graph("square", [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], batched_loss=False)
    yield from layer_edge_graphs()


def layer_edge_graphs():
    specials = [[NAN, INF, -INF, 0.0, -200.0, 200.0]]
    for op in ("sin", "erf", "leaky_relu", "softplus"):
        yield f"{op}-nonfinite", graph(op, specials, gradient=False)
    yield "leaky_relu-kink", graph("leaky_relu", [[-1.0, 0.0, 1.0]], negative_slope=0.25)
    yield "softplus-far", graph("softplus", [[-100.0, 0.0, 19.0, 100.0]])
    yield "gelu_tanh-far", graph("gelu_tanh", [[-200.0, 0.0, 200.0]])
    yield "pow-zeros", graph("pow", [[0.0, 0.0, 0.0, 2.0]], [[0.0, 1.0, 2.0, 0.0]])
    yield "logistic-far", graph("binary_cross_entropy_with_logits", [[-200.0, 200.0, 0.0, 200.0]], [[1.0, 0.0, 0.5, 1.0]])
    yield "min-ties", graph("min", [[1.0, 1.0, 2.0]], axes=[1])
    yield "where-unchosen", graph("where", [[1, 0]], [[1.0, NAN]], [[INF, 2.0]])
    yield "gather-absent", graph("gather", [[NAN, 1.0]], [[-1, 1, 1]], axis=1)
    yield "nll-absent", graph("nll_loss", [[NAN, -1.0], [-2.0, -INF]], [-1, 0])
    ties = [[[[1.0, 1.0, 0.0, 2.0], [1.0, 1.0, 2.0, 2.0], [-INF, -INF, 3.0, NAN], [-INF, -INF, 4.0, 0.0]]]]
    yield "max_pool-ties", graph("max_pool2d", ties, size=[2, 2], stride=[2, 2])
    yield "max_pool-padded", graph("max_pool2d", ties, size=[2, 2], stride=[1, 1], padding=[1, 1])
    yield "global_max_pool-ties", graph("global_max_pool", [[[2.0, 1.0, 2.0]]])
    yield "layer_norm-offset", graph("layer_norm", [[1000.0, 1001.0, 1002.0], [5.0] * 3], Table([1, 2, 3]), Table([0, 1, 0]))
    pairs = [[[[1.0, 2.0], [3.0, -1.0]]]]
    yield "attention-all-masked", graph("attention", pairs, pairs, pairs, [[[[-INF, -INF], [0.0, -INF]]]])
