import numpy as np
import pytest

import lazuli as lz


@pytest.fixture
def line():
    """y = x * w + b with w = 2 and b = 1, and the loss (y - target)²."""
    graph = lz.Graph()
    y = graph.input("x", ["batch"]) * graph.parameter("w", [], lz.Init.constant(2)) + graph.parameter("b", np.array(1.0))
    graph.add_output("y", y)
    graph.set_loss((y - graph.input("target", ["batch"])) ** 2)
    return graph


@pytest.fixture
def points():
    return {"x": [0, 1, 2], "target": [-1, 2, 5]}
