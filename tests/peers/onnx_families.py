"""Checks models of families that stress loops, sizes from data and scatters against ONNX Runtime, each at two shapes.
Two are downloaded by name, and the others are small and have random weights."""
import argparse
import contextlib
import io
import logging
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnx_tools import difference_from_runtime
from torch._higher_order_ops import scan

Arrays = dict[str, np.ndarray]
rng = np.random.default_rng(0)


class Applied(torch.nn.Module):
    def __init__(self, net: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.net, self.function = net, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.net, *inputs)


def export(net: torch.nn.Module, function: Callable[..., Any], example: Arrays, axes: dict[int, str], path: Path,
           dynamo: bool = False) -> None:
    """All inputs have the free `axes`."""
    free = {"dynamic_shapes": ((axes,) * len(example),)} if dynamo else {"dynamic_axes": dict.fromkeys(example, axes)}
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(Applied(net, function).eval(), tuple(map(torch.from_numpy, example.values())), path,
                          input_names=list(example), dynamo=dynamo, opset_version=18, **free)


def images(size: int, *names: str) -> Arrays:
    return {name: rng.random((1, 3, 128 + 32 * size, 192 - 32 * size), np.float32) for name in names or ["image"]}


def tokens(size: int) -> Arrays:
    return {"ids": rng.integers(100, size=(2 + size, 9 + 14 * size))}


def phonemes(size: int) -> Arrays:
    """The scales turn the noise off."""
    length = 20 + 17 * size
    return {"input": rng.integers(1, 100, (1, length)), "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}


def points(size: int) -> Arrays:
    return {"points": rng.standard_normal((2 + size, 60 + 41 * size, 3), np.float32)}


def vits(path: Path) -> None:
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"), path)


def detr(path: Path) -> None:
    net = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export(net, lambda net, x: net(x, return_dict=False)[:2], images(0), {2: "height", 3: "width"}, path)


def faster_rcnn(path: Path) -> None:
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=5)
    net = detection.FasterRCNN(backbone, 4, min_size=128, max_size=192, rpn_post_nms_top_n_test=20, box_detections_per_img=5)
    export(net, lambda net, x: tuple(net([x[0]])[0].values()), images(0), {2: "height", 3: "width"}, path)


def raft(path: Path) -> None:
    export(torchvision.models.optical_flow.raft_small(), lambda net, a, b: net(a, b, 3)[-1], images(0, "a", "b"), {0: "batch"}, path)


def experts(path: Path) -> None:
    """Each expert takes the tokens that are routed to it, however many those are."""
    def forward(net: torch.nn.ModuleList, ids: torch.Tensor) -> torch.Tensor:
        table, router, *all_experts = net
        x = table(ids).flatten(0, 1)
        weights, chosen = router(x).softmax(-1).topk(2)
        total = torch.zeros_like(x)
        for number, expert in enumerate(all_experts):
            rows, slots = torch.where(chosen == number)
            total = total.index_put((rows,), total[rows] + expert(x[rows]).relu() * weights[rows, slots, None])
        return total
    layers = [torch.nn.Embedding(100, 32), torch.nn.Linear(32, 12), *(torch.nn.Linear(32, 32) for _ in range(12))]
    export(torch.nn.ModuleList(layers), forward, tokens(0), {0: "batch", 1: "length"}, path)


def state_space(path: Path) -> None:
    """Mamba's selective scan."""
    def step(state: torch.Tensor, elements: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, torch.Tensor]:
        kept, added, out_of = elements
        state = kept * state + added
        return state, (state * out_of).sum(-1)

    def forward(net: torch.nn.ModuleList, ids: torch.Tensor) -> torch.Tensor:
        x = net[0](ids).transpose(0, 1)
        sizes, into, out_of = net[1](x).split([16, 4, 4], -1)
        sizes = torch.nn.functional.softplus(sizes)[..., None]
        elements = ((-sizes * net[2].weight.exp()).exp(), sizes * x[..., None] * into[:, :, None], out_of[:, :, None])
        return scan(step, x.new_zeros(ids.shape[0], 16, 4), elements)[1]
    layers = [torch.nn.Embedding(100, 16), torch.nn.Linear(16, 24), torch.nn.Linear(4, 16)]
    export(torch.nn.ModuleList(layers).requires_grad_(False), forward, tokens(0), {0: "batch", 1: "length"}, path, dynamo=True)


def point_cloud(path: Path) -> None:
    """DGCNN's convolution over each point's nearest neighbours."""
    def forward(net: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
        nearest = (x[:, :, None] - x[:, None]).square().sum(-1).topk(8, largest=False).indices
        neighbours = x[torch.arange(x.shape[0])[:, None, None], nearest]
        return net(torch.cat([neighbours - x[:, :, None], x[:, :, None].expand_as(neighbours)], -1)).relu().amax(2).mean(1)
    export(torch.nn.Linear(6, 32), forward, points(0), {0: "batch", 1: "count"}, path, dynamo=True)


# How to write each model, and its inputs at two sizes.
FAMILIES: list[tuple[Callable[[Path], None], Callable[[int], Arrays]]] = [
    (vits, phonemes), (detr, images), (faster_rcnn, images), (raft, lambda _: images(0, "a", "b")), (experts, tokens),
    (state_space, tokens), (point_cloud, points)]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("folder", type=Path, help="keeps the ONNX files")
    parser.add_argument("names", nargs="*", default=[write.__name__ for write, _ in FAMILIES])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    args.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for write, inputs in (family for family in FAMILIES if family[0].__name__ in args.names):
        path = args.folder / f"{write.__name__}.onnx"
        if not path.exists():
            torch.manual_seed(0)
            write(path)
        try:
            worst = max(difference_from_runtime(args.executor, path, inputs(size)) for size in (0, 1))
            print(f"{path.stem}: {len(onnx.load(path).graph.node)} nodes, and a difference of {worst:.0e}", flush=True)
        except RuntimeError as refusal:
            worst = np.inf
            print(f"{path.stem}: {refusal}", flush=True)
        failures += not worst <= 1e-3
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
