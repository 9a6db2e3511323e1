"""Exports small PyTorch networks in each way that there is, and checks their outputs and five steps of fine-tuning."""
import argparse
import copy
import logging
import sys
import tempfile
import warnings

import numpy as np
import torch
import torch.nn.functional as F
from onnx_tools import check_tuning, difference_from_runtime
from torch import nn

CLASSES, TOKENS, LENGTH, WIDTH = 5, 11, 6, 16
EXPORTS = {"opset 20": {}, "opset 23": {"opset_version": 23}, "unoptimised": {"optimize": False},
           "TorchScript, opset 13": {"dynamo": False, "opset_version": 13, "do_constant_folding": False},
           "TorchScript, opset 17": {"dynamo": False, "opset_version": 17}}


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def image_net(*layers):
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, CLASSES))


class Block(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm, self.qkv = norm, nn.Linear(WIDTH, 3 * WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 24), nn.Linear(24, WIDTH, bias=False)

    def forward(self, x):
        q, k, v = (t.reshape(-1, x.shape[1], 2, WIDTH // 2).transpose(1, 2) for t in self.qkv(self.norm(x)).chunk(3, -1))
        places = torch.arange(x.shape[1])
        scores = (q @ k.transpose(-1, -2) / 3).masked_fill(places > places[:, None], -torch.inf)
        x = x + (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        return x + self.down(F.gelu(self.up(x)))


class Language(nn.Module):
    """With a tied output layer, and a table of sines that is not trained."""

    def __init__(self):
        super().__init__()
        self.table, self.block = nn.Embedding(TOKENS, WIDTH), Block(nn.LayerNorm(WIDTH))
        angles = torch.arange(LENGTH)[:, None] / 2.0 ** torch.arange(WIDTH // 2)
        self.register_buffer("sines", torch.cat([angles.sin(), angles.cos()], 1))

    def forward(self, x):
        return F.linear(self.block(self.table(x) + self.sines), self.table.weight) / 8


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.block, self.head = nn.Conv2d(3, WIDTH, 4, 4), Block(nn.LayerNorm(WIDTH)), nn.Linear(WIDTH, CLASSES)
        self.token, self.places = nn.Parameter(torch.zeros(1, 1, WIDTH)), nn.Parameter(torch.zeros(1, 10, WIDTH))
        self.register_buffer("center", torch.tensor([0.4, 0.5, 0.6])[:, None, None])

    def forward(self, x):
        x = self.patches((x - self.center) / 2).flatten(2).transpose(1, 2)
        return self.head(self.block(torch.cat([x, self.token.expand(x.shape[0], -1, -1)], 1) + self.places)[:, -1])


NETS = {
    "dense": lambda: nn.Sequential(nn.Flatten(), nn.Linear(432, 9), nn.ELU(), nn.Dropout(), nn.Linear(9, 7), nn.Softplus(),
                                   nn.BatchNorm1d(7), nn.Linear(7, CLASSES)),
    "norms": lambda: image_net(nn.ReLU(), nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.PReLU(8), nn.InstanceNorm2d(8), nn.SiLU()),
    "pools": lambda: image_net(nn.MaxPool2d(3, 2, ceil_mode=True), nn.Hardswish(), nn.AvgPool2d(3, 1, 1, count_include_pad=False),
                               nn.Conv2d(8, 8, 2, padding="same", groups=8), nn.ReLU6(), nn.MaxPool2d(2, 1, dilation=2)),
    "resizing": lambda: image_net(nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.ReflectionPad2d(1), nn.Mish(),
                                  nn.ConvTranspose2d(8, 32, 3, 2, 1, 1), nn.PixelShuffle(2), Call(lambda x: x[:, :, ::3, 1::2]),
                                  nn.Upsample(size=(9, 7), mode="bicubic", align_corners=True),
                                  nn.Upsample(scale_factor=2), nn.Tanh()),
    "sound": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 4, 5, 2, dilation=2), nn.LeakyReLU(), nn.MaxPool1d(3, 2, 1),
                                   nn.AvgPool1d(2), Call(lambda x: F.normalize(x.cumsum(2), dim=1).std(2)), nn.Linear(4, CLASSES)),
    "language": Language,
    "vision": Vision,
}


def stirred(net):
    """With no two tensors alike, as after training: exporters store equal ones once."""
    with torch.no_grad():
        for name, tensor in net.state_dict().items():
            if tensor.is_floating_point() and name != "sines":
                tensor += torch.rand_like(tensor) / 10
    return net.eval()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executor")
    parser.add_argument("nets", nargs="*", default=list(NETS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    rng, failures = np.random.default_rng(0), 0
    for name in args.nets:
        net = stirred(NETS[name]())
        x = rng.integers(0, TOKENS, (4, LENGTH)) if name == "language" else rng.standard_normal((4, 3, 12, 12), np.float32)
        labels = rng.integers(0, CLASSES, net(torch.from_numpy(x)).shape[:-1])
        for way, options in EXPORTS.items():
            batch = {"dynamic_shapes": ({0: "N"},)} if options.get("dynamo", True) else {"dynamic_axes": {"x": {0: "N"}}}
            # The older exporter does not say that these two are parameters.
            is_in_doubt = name == "vision" and not options.get("dynamo", True)
            flags = ["--unfreeze", "token", "--unfreeze", "places"] if is_in_doubt else []
            with tempfile.TemporaryDirectory() as folder:
                model = f"{folder}/model.onnx"
                torch.onnx.export(net, (torch.from_numpy(x[:2]),), model, input_names=["x"], verbose=False, **batch, **options)
                try:
                    found = [difference_from_runtime(args.executor, model, {"x": x[:3]}),
                             *check_tuning(args.executor, model, copy.deepcopy(net), {"x": x}, labels, rate=0.05, flags=flags)]
                    verdict = "outputs {:.0e}, losses {:.0e}, tuned outputs {:.0e}".format(*found)
                except RuntimeError as error:
                    found, verdict = [np.inf], error
            failed = not np.max(found) <= 1e-4
            failures += failed
            print(f"{'FAILED' if failed else 'ok':7}{name}, {way}: {verdict}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
