"""Checks the results and the gradients of scatters, sorting, loops and their kin against PyTorch, both in float64."""
import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from document import save_graph
from onnx_tools import difference, run

TOLERANCE = 1e-11
rng = np.random.default_rng(0)
# The operation and its attributes, its inputs, and the same in PyTorch.
Case = tuple[str, dict[str, Any], list[np.ndarray], Callable[..., torch.Tensor]]


def floats(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
    return rng.uniform(low, high, shape)


def operations() -> Iterator[Case]:
    for name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "expm1", "log1p"):
        yield name, {}, [floats(3, 7, low=-0.9, high=0.9)], getattr(torch, name)
    yield "acosh", {}, [floats(3, 7, low=1.1, high=9)], torch.acosh
    yield "atan2", {}, [floats(3, 7), floats(7)], torch.atan2
    yield "cumsum", {"axis": 1}, [floats(3, 7, 2)], partial(torch.cumsum, dim=1)

    for ours, theirs in {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.items():
        yield ("scatter", {"axis": 1, "reduction": ours}, [floats(3, 4), rng.integers(4, size=(2, 7)), floats(2, 7)],
               partial(lambda x, indices, updates, how: x.scatter_reduce(1, indices, updates, how), how=theirs))
    yield ("scatter", {"axis": 0}, [floats(5, 2), np.array([[4, 0], [1, 4]]), floats(2, 2)],
           lambda x, indices, updates: x.scatter(0, indices, updates))
    yield ("index_scatter", {"axis": 1, "reduction": "add"}, [floats(2, 4, 3), rng.integers(4, size=6), floats(2, 6, 3)],
           lambda x, indices, updates: x.index_add(1, indices, updates))

    for equation, shapes in {"bqd,bkd->bqk": [[2, 3, 4], [2, 5, 4]], "ii->i": [[4, 4]], "...a,ab,bc": [[2, 3, 4], [4, 5], [5, 2]],
                             "ab,cb->": [[2, 3], [4, 1]]}.items():
        yield "einsum", {"equation": equation}, [floats(*shape) for shape in shapes], partial(torch.einsum, equation)

    volume, strided = floats(2, 4, 5, 6, 5), {"stride": [2, 1, 2], "padding": [1, 0, 1]}
    yield "conv3d", strided | {"groups": 2}, [volume, floats(6, 2, 3, 2, 3), floats(6)], partial(F.conv3d, groups=2, **strided)
    yield "conv_transpose3d", strided, [volume, floats(4, 3, 3, 2, 3), floats(3)], partial(F.conv_transpose3d, **strided)
    for name in ("max_pool3d", "avg_pool3d"):
        yield name, strided | {"size": [3, 2, 2]}, [volume], partial(getattr(F, name), kernel_size=[3, 2, 2], **strided)

    yield "dft", {}, [floats(3, 7, 2)], lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x)))
    yield "dft", {"inverse": True}, [floats(3, 6, 2)], lambda x: torch.view_as_real(torch.fft.ifft(torch.view_as_complex(x)))
    yield ("stft", {"hop": 3}, [floats(2, 30), floats(8)],
           lambda x, window: torch.view_as_real(torch.stft(x, 8, 3, window=window, center=False, return_complex=True).mT))


def check_operation(executor: str, path: Path, case: Case) -> float:
    """Floats are parameters, and the loss weighs each element of the result differently."""
    name, attributes, inputs, theirs = case
    leaves = {f"x{i}": torch.tensor(x, requires_grad=x.dtype == np.float64) for i, x in enumerate(inputs)}
    y = theirs(*leaves.values())
    factors = floats(*y.shape)
    (y * torch.tensor(factors)).sum().backward()

    parameters = [{"name": key, "shape": list(x.shape), "dtype": "f64" if x.requires_grad else "i64", "init": {"constant": 0}}
                  for key, x in leaves.items()]
    nodes = [{"name": "y", "op": name, "inputs": list(leaves), **attributes},
             {"name": "loss", "op": "mul", "inputs": ["y", "factors"]}]
    save_graph(path, {"lazuli": 1, "inputs": [{"name": "factors", "shape": list(y.shape), "dtype": "f64"}], "parameters": parameters,
                      "nodes": nodes, "outputs": ["y"], "loss": "loss"}, dict(zip(leaves, inputs)))
    found = run(executor, path, {"factors": factors}, "--grads")
    expected = {"y": y} | {f"{key}.grad": x.grad for key, x in leaves.items() if x.grad is not None}
    return max(difference(found[key], value.detach().numpy()) for key, value in expected.items())


class Layered(torch.nn.Module):
    """A linear layer, whose gradient has passed through `rest`."""

    def __init__(self, rest: Callable[..., torch.Tensor], layer: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.first, self.rest, self.layer = torch.nn.Linear(3, 4), rest, layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.first(x) if self.layer is None else self.layer(self.first(x))
        return (self.rest(y).flatten() + 1).cumsum(0).sin().sum()


HALVE_WHILE_LARGE = """<ir_version: 8, opset_import: ["" : 18]>
g (double[6] x) => (double y) <double[6] bias = {0.5, -1, 2, 0.25, -3, 1}, double zero = {0}, double half = {0.5},
                               int64 most = {100}, bool yes = {1}> {
  first = Add(x, bias)
  last = Loop(most, yes, first) <body = step (int64 i, bool go, double[6] h) => (bool large, double[6] next) {
    total = ReduceSum<keepdims = 0>(h)
    positive = Greater(total, zero)
    bent = If(positive) <then_branch = a () => (double[6] t) { t = Tanh(h) }, else_branch = b () => (double[6] s) { s = Sin(h) }>
    next = Mul(bent, half)
    size = ReduceL1<keepdims = 0>(next)
    large = Greater(size, half)
  }>
  y = ReduceSum<keepdims = 0>(last)
}"""


def check_loop(executor: str, path: Path) -> float:
    onnx.save(model := onnx.parser.parse_model(HALVE_WHILE_LARGE), path)
    x, bias = floats(6), torch.tensor(onnx.numpy_helper.to_array(model.graph.initializer[0]), requires_grad=True)
    h = torch.tensor(x) + bias
    while h.abs().sum() > 0.5:
        h = (h.tanh() if h.sum() > 0 else h.sin()) / 2
    h.sum().backward()
    return difference(run(executor, path, {"x": x}, "--grads", "--loss", "output")["bias.grad"], bias.grad.numpy())


def packed(layer: torch.nn.Module) -> torch.nn.Module:
    class Packed(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layer = layer

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            rnn = torch.nn.utils.rnn
            return rnn.pad_packed_sequence(self.layer(rnn.pack_padded_sequence(x, torch.tensor([6, 4, 1, 1, 1])))[0])[0]
    return Packed()


def models() -> Iterator[tuple[str, Layered]]:
    for kind in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN):
        yield kind.__name__, Layered(lambda y: y[0], kind(4, 5, 2, bidirectional=True))
        yield f"{kind.__name__} with lengths", Layered(lambda y: y, packed(kind(4, 5, bidirectional=True)))
    yield "sort", Layered(lambda y: y.sort(1).values)
    yield "top_k", Layered(lambda y: y.topk(2).values)
    yield "nonzero", Layered(lambda y: y[y > 0])


def check_model(executor: str, path: Path, net: Layered) -> float:
    """Through ONNX, which keeps the layout and the name of the first bias."""
    x = floats(6, 5, 3)
    torch.onnx.export(net.double(), (torch.tensor(x),), path, input_names=["x"], output_names=["y"], dynamo=False)
    onnx.checker.check_model(path)
    y = net(torch.tensor(x))
    y.backward()
    found = run(executor, path, {"x": x}, "--grads", "--loss", "output")
    differences = [difference(found["y"], y.detach().numpy()), difference(found["first.bias.grad"], net.first.bias.grad.numpy())]

    # The exporter reorders and joins recurrent weights, which leaves the norm of all gradients as it is.
    ours = sum(np.square(value).sum() for key, value in found.items() if key.endswith(".grad"))
    return max(*differences, abs(ours / sum(p.grad.square().sum().item() for p in net.parameters()) - 1))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    executor = parser.parse_args().executor
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        results = [(case[0], check_operation(executor, Path(folder, "graph.safetensors"), case)) for case in operations()]
        results += [(name, check_model(executor, Path(folder, "model.onnx"), net)) for name, net in models()]
        results.append(("a loop with a branch", check_loop(executor, Path(folder, "loop.onnx"))))
    failures = [f"{name} is off by {error:.0e}" for name, error in results if not error <= TOLERANCE]
    print(*failures, f"{len(results)} cases; the largest difference is {max(error for _, error in results):.0e}", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
