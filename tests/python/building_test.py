import inspect
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazuli as lz
from lazuli import _core, operations

X = np.array([[1, -2, 3], [0.5, 4, -6]], np.float32)


def value_of(build, x=X):
    graph = lz.Graph()
    graph.add_output("y", build(graph.input("x", ["batch", *x.shape[1:]], x.dtype)))
    return lz.Program(graph).run({"x": x})["y"]


@pytest.mark.parametrize("formula", [
    lambda x: 2 - x * x / 3 + -x, lambda x: np.float32(2) * x, lambda x: 2**x % 3, lambda x: abs(x) ** 0.5, lambda x: 1 / x,
    lambda x: (x > 0) & (x <= 3) | (x == -6), lambda x: (1 > x) ^ (x != 4)])
def test_operators_mean_what_they_do_in_numpy(formula):
    assert_allclose(value_of(formula), formula(X), rtol=1e-6)


def test_division_of_integers_does_not_round():
    assert_allclose(value_of(lambda x: x / 255, np.array([51], np.uint8)), [0.2])
    assert_array_equal(value_of(lambda x: lz.div(x, 2), np.array([-7], np.int32)), [-3])


def test_large_integers_are_exact():
    assert value_of(lambda x: x + (2**62 + 1), np.array([2], np.int64))[0] == 2**62 + 3


def test_arguments_stand_in_the_order_of_cpp():
    assert_allclose(value_of(lambda x: lz.sum(x, [1], True)), X.sum(1, keepdims=True))
    assert_allclose(value_of(lambda x: lz.clamp(x, -1, 2)), X.clip(-1, 2))
    assert_allclose(value_of(lambda x: lz.slice(x, 1, 1, 3)), X[:, 1:3])
    assert_allclose(value_of(lambda x: lz.concat([x, x * 2], axis=1)), np.hstack([X, X * 2]))
    assert_allclose(value_of(lambda x: lz.einsum("bi,bj->bij", [x, x])), np.einsum("bi,bj->bij", X, X))
    assert_allclose(value_of(lambda x: lz.reshape(x, ["batch", -1, 1]) @ lz.reshape(x, [x.shape[0], 1, 3])), X[..., None] * X[:, None])
    assert_allclose(value_of(lambda x: lz.pad(x, [1, 0], mode="reflect")), np.pad(X, [(0, 0), (1, 0)], "reflect"))
    assert_array_equal(value_of(lambda x: lz.top_k(x, 2)[1]), [[2, 0], [1, 0]])
    assert_array_equal(value_of(lambda x: lz.nonzero(x < 0)), [[0, 1], [1, 2]])
    assert value_of(lambda x: lz.cast(x, "i8")).dtype == np.int8
    assert value_of(lambda x: lz.cast(x, np.float16)).dtype == np.float16


def test_every_operation_of_the_registry_is_a_documented_function():
    assert set(operations.__all__) == set(_core.operations()) and len(operations.__all__) > 100
    for name in operations.__all__:
        function = getattr(lz, name)
        assert name in function.__doc__
        assert all(parameter.annotation is not parameter.empty for parameter in inspect.signature(function).parameters.values())


def test_a_name_makes_an_operation_a_layer():
    graph = lz.Graph()
    image = graph.input("image", ["batch", 3, "height", 8])
    hidden = lz.batch_norm("norm", lz.conv2d("first", image, 4, 3, padding=1))
    y = lz.conv2d(hidden, graph.parameter("second", [5, 4, 2, 2]), stride=2)
    assert y.shape == (lz.Dim("batch"), 5, lz.Dim("height") // 2, 4)
    assert [parameter.name for parameter in graph.parameters][:3] == ["first.weight", "first.bias", "norm.weight"]


def test_an_error_is_raised_at_once_and_leaves_the_graph_usable():
    graph = lz.Graph()
    x = graph.input("x", ["batch", 3])
    with pytest.raises(ValueError, match=r"matmul.*\[batch, 3\]"):
        x @ graph.parameter("w", [4, 2])
    with pytest.raises(ValueError):
        lz.conv2d("layer", graph.input("image", ["batch", 1, 2, 2]), 4, 5)
    with pytest.raises(ValueError, match="divides by 0"):
        lz.Dim("length") // 0
    with pytest.raises(ValueError, match="graph"):
        x + lz.Graph().input("x", ["batch", 3])
    for misuse in (lambda: x + "1", lambda: x * np.ones(3), lambda: bool(x > 0), lambda: lz.add(1, 2), lambda: graph.input("z", 3),
                   lambda: graph.input("z", [2.5]), lambda: lz.cast(x, "complex64"), lambda: lz.sum(x, [None])):
        with pytest.raises(TypeError):
            misuse()

    graph.add_output("y", lz.affine("layer", x, 2))
    assert lz.Program(graph).run({"x": X})["y"].shape == (2, 2)


def test_loops_and_branches():
    def running_sums(x):
        step = lambda state, elements: ([state[0] + elements[0]], [state[0] + elements[0]])
        return lz.scan([lz.zeros(x.graph, ["batch"])], [x], step, axis=1)[1][0]
    assert_allclose(value_of(running_sums), X.cumsum(1))
    assert value_of(lambda x: lz.while_loop([lz.max(x, [0, 1])], lambda s: s[0] < 100, lambda s: [s[0] * 2])[0]) == 128
    assert_allclose(value_of(lambda x: lz.cond(lz.sum(x, [0, 1]) > 9, lambda: [x], lambda: [-x])[0]), -X)


def test_an_exception_in_a_body_passes_through_and_leaves_the_graph_usable(tmp_path):
    graph = lz.Graph()
    x = graph.input("x", ["batch", 3])
    with pytest.raises(ZeroDivisionError):
        lz.scan([], [x], lambda state, elements: 1 / 0, axis=1)
    with pytest.raises(TypeError):
        lz.cond(lz.sum(x, [0, 1]), lambda: "no list", lambda: [x])

    graph.add_output("y", x + 1)
    lz.Program(graph).save(tmp_path / "net.safetensors")
    assert_allclose(lz.load(tmp_path / "net.safetensors").run({"x": X})["y"], X + 1)


def test_a_graph_draws_itself_and_names_stay_text():
    graph = lz.Graph()
    graph.add_output("y", lz.relu(lz.affine("hidden", graph.input("<script>&\x01", ["batch", 3]), 2)))
    texts = [element.text for element in ElementTree.fromstring(graph._repr_svg_()).iter() if element.tag.endswith("text")]
    assert {"<script>&?", "hidden.weight", "matmul", "y = relu", "f32[batch, 2]"} <= set(texts)

    x = graph.outputs[0]
    for _ in range(5000):
        x = lz.tanh(x)
    assert "more nodes" in graph._repr_svg_()
    assert ElementTree.fromstring(lz.Graph()._repr_svg_()).tag.endswith("svg")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manual_runs(page, tmp_path, monkeypatch):
    source = Path(__file__).parents[2]
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```$", (source / page).read_text(encoding="utf-8"), re.M | re.S)
    assert blocks
    exec("\n".join(blocks), {})
