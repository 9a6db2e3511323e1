"""Lazuli trains and runs neural networks. You build a lazy graph, and it compiles the whole step into fused kernels.

    import lazuli as lz

    graph = lz.Graph()
    guess = lz.affine("line", graph.input("x", ["batch", 1]), 1)
    graph.add_output("guess", guess)
    graph.set_loss((guess - graph.input("y", ["batch", 1])) ** 2)

    trainer = lz.Trainer(graph, "cpu", lz.Sgd(rate=0.05))
    lz.fit(trainer, {"x": [[0], [1], [2]], "y": [[1], [4], [7]]}, epochs=300)
    lz.Program(graph, trainer.parameters).run({"x": [[3]]})

`lz.load(path)` gives a Program for a graph file or an ONNX model.
"""
from ._core import (
    Adam,
    AdamW,
    Affine,
    BulletAdamW,
    Device,
    Dim,
    Graph,
    Init,
    NamedType,
    Optimizer,
    Parameters,
    ParameterSettings,
    Program,
    Progress,
    RAdam,
    Ranger,
    Schedule,
    Sgd,
    SparseAdam,
    TensorRef,
    Trainer,
    __version__,
    affine,
    chunk,
    compress,
    cond,
    gru,
    load_arrays,
    load_graph,
    load_plugin,
    lstm,
    nodes_of,
    open_device,
    parse_graph,
    rnn,
    save_arrays,
    save_graph,
    save_onnx,
    scan,
    self_attention,
    size_from,
    sort,
    split,
    top_k,
    unique,
    while_loop,
    with_state,
)
from .loading import load
from .operations import *
from .training import fit
