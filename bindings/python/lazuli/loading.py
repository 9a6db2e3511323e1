"""From a file to a model that runs."""
from collections.abc import Mapping, Sequence

from ._core import Program, load_graph, open_device
from .types import PathLike


def load(path: PathLike, device: str = "cpu", *, threads: int = 0, dims: Mapping[str, int] | None = None,
         outputs: Sequence[str] | None = None) -> Program:
    """Compiles a graph file, a checkpoint or an ONNX model for inference.

    Args:
        threads: For the CPU. 0 takes all that the process may use.
        dims: Sizes for dimensions that would otherwise stay free.
        outputs: The names of the tensors to compute, by default the graph's outputs.
    """
    return Program(load_graph(path, dims), open_device(device, threads=threads), outputs=outputs)
