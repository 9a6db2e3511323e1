"""The dense workloads at sizes that are drawn from a seed, so that a result does not rest on round numbers."""
from collections.abc import Callable

import numpy as np
from document import Builder
from workloads import WORKLOADS, cnn, gpt, mlp, softmax

Workload = tuple[Builder, dict[str, np.ndarray]]
Draw = Callable[[int], int]


def drawn_gpt(batch: int, near: Draw) -> Workload:
    heads = near(5)
    return gpt(batch, width=heads * near(28), length=near(128), heads=heads, vocabulary=near(256))


def drawn_mlp(batch: int, near: Draw) -> Workload:
    return mlp(batch, (near(784), near(512), near(256), near(10)))


def drawn_tiny(batch: int, near: Draw) -> Workload:
    return mlp(batch, (near(32), near(64), near(64), near(4)), "tanh")


def drawn_cnn(batch: int, near: Draw) -> Workload:
    return cnn(batch, (near(32), near(64)), near(128))


DRAWN: dict[str, Callable[[Draw], Workload]] = {
    "mlp": lambda near: drawn_mlp(near(256), near),
    "tiny": lambda near: drawn_tiny(near(64), near),
    "softmax-loss": lambda near: softmax(near(256), near(32000)),
    "cnn": lambda near: drawn_cnn(near(128), near),
    "gpt": lambda near: drawn_gpt(near(16), near),
    "softmax-infer": lambda near: softmax(near(4096), near(1000)),
    "mlp-infer": lambda near: drawn_mlp(near(256), near),
    "tiny-infer": lambda near: drawn_tiny(1, near),
    "cnn-infer": lambda near: drawn_cnn(1, near),
    "gpt-infer": lambda near: drawn_gpt(1, near),
}


def draw_workload(name: str, seed: int) -> Workload:
    """Each size is from 2/3 to 3/2 of the usual one, and no power of two. A sparse workload keeps its sizes."""
    rng = np.random.default_rng([seed, *name.removesuffix("-infer").encode()])

    def near(usual: int) -> int:
        size = round(usual * 1.5 ** rng.uniform(-1, 1))
        return near(usual) if size & (size - 1) == 0 else size

    return DRAWN[name](near) if name in DRAWN else WORKLOADS[name][1](1)
