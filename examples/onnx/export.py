"""Exports an image model of timm to ONNX, with the outputs "logits" and "features". It needs torch, timm and onnxscript."""
import argparse
from pathlib import Path

import timm
import torch


class WithFeatures(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.net.forward_head(self.net.forward_features(image), pre_logits=True)
        return self.net.get_classifier()(features), features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on Hugging Face, such as timm/resnet18.a1_in1k, or a folder with a copy of one")
    parser.add_argument("out", help="the .onnx file")
    args = parser.parse_args()
    net = timm.create_model(("local-dir:" if Path(args.model).is_dir() else "hf-hub:") + args.model, pretrained=True)
    torch.onnx.export(WithFeatures(net).eval(), (torch.zeros(2, 3, 224, 224),), args.out, input_names=["image"],
                      output_names=["logits", "features"], dynamic_shapes=({0: "batch", 2: "height", 3: "width"},), verbose=False)


if __name__ == "__main__":
    main()
