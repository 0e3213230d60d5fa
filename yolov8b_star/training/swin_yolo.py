"""Ultralytics' YOLOv8 neck and head, on backbones with timm's shifted-window stages."""

from dataclasses import dataclass
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.swin_transformer import SwinTransformerStage
from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel

from yolov8b_star.errors import HarvestError

WINDOW = 5
"""Windows tile the stride-32 map without padding when image sides are multiples of 160."""
SWIN_T = "swin_tiny_patch4_window7_224.ms_in1k"


class SwinStage(nn.Module):
    """A strided convolution, then a plain and a shifted window block."""

    def __init__(self, downsample: Any) -> None:
        super().__init__()
        width = downsample.conv.out_channels
        self.downsample = downsample
        self.blocks = SwinTransformerStage(
            width,
            width,
            (4 * WINDOW, 4 * WINDOW),
            depth=2,
            downsample=False,
            num_heads=width // 32,
            window_size=WINDOW,
            mlp_ratio=2.0,
            dynamic_mask=True,
            always_partition=True,
        )
        for block in self.blocks.blocks:  # Each block starts as the identity, which learns sooner.
            for last in (block.attn.proj, block.mlp.fc2):
                nn.init.zeros_(last.weight)
                nn.init.zeros_(last.bias)
        # The residual sum grows in training. Left so, it would drown the features that the neck joins it with.
        self.norm = nn.BatchNorm2d(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.blocks(self.downsample(features).permute(0, 2, 3, 1)).permute(0, 3, 1, 2))


class SwinTStage(nn.Module):
    """Layers of Swin-T, between maps with their channels first."""

    def __init__(self, blocks: nn.Module, width: int, embed: nn.Module | None = None) -> None:
        super().__init__()
        self.embed, self.blocks, self.norm = embed, blocks, nn.BatchNorm2d(width)

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.embed(features) if self.embed else features.permute(0, 2, 3, 1)
        return self.norm(self.blocks(tokens).permute(0, 3, 1, 2))


@dataclass(frozen=True)
class Slim:
    """Convolutions, with Swin blocks at stride 32 and perhaps at stride 16.

    Attributes:
        stem: Ultralytics' arguments for each convolution down to stride 4.
        widths: Channels at strides 8, 16 and 32.
        neck: Channels of the neck's four C2f blocks, in the order in which they run.
        swin_at_16: Whether stride 16 has Swin blocks in place of a C2f.
    """

    stem: tuple[tuple[int, ...], ...]
    widths: tuple[int, int, int]
    neck: tuple[int, int, int, int]
    swin_at_16: bool

    def __call__(self, class_count: int) -> DetectionModel:
        fine, middle, coarse = self.widths
        to_8 = [*(("Conv", list(each)) for each in self.stem), ("Conv", [fine, 3, 2]), ("C2f", [fine, True])]
        to_16 = [*to_8, ("Conv", [middle, 3, 2]), *([] if self.swin_at_16 else [("C2f", [middle, True])])]
        outputs = (len(to_8) - 1, len(to_16) - 1, len(to_16))
        # Eight distance bins reach 448 px boxes at stride 32, and halve the cost of the head.
        model = _yolov8([*to_16, ("Conv", [coarse, 3, 2])], outputs, self.neck, class_count, bins=8)
        for index in outputs[1 if self.swin_at_16 else 2 :]:
            swap(model, index, SwinStage(model.model[index]))
        return model


def from_timm(name: str, pretrained: bool, **options: Any) -> Any:
    """One of timm's networks. Pretrained weights come from the Hugging Face hub."""
    try:
        return timm.create_model(name, pretrained, **options)
    except Exception as error:  # The hub's client has many kinds.
        reason = f"timm/{name} could not be fetched ({type(error).__name__})"
        raise HarvestError(f"{reason}; connect to the internet once, or use --start scratch") from None


def swin_t(class_count: int, pretrained: bool = False) -> DetectionModel:
    """The paper's model: Swin-T under YOLOv8s's neck."""
    swin = from_timm(
        SWIN_T, pretrained, img_size=64 * WINDOW, window_size=WINDOW, strict_img_size=False, always_partition=True
    )
    mean, spread = (torch.tensor(each).view(3, 1, 1) for each in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    with torch.no_grad():  # The first layer takes over ImageNet's normalization.
        first = swin.patch_embed.proj
        first.weight /= spread
        first.bias -= (first.weight * mean).sum((1, 2, 3))
    stand_ins = [("Conv", [192, 1, 8]), ("Conv", [384, 1, 2]), ("Conv", [768, 1, 2])]
    model = _yolov8(stand_ins, (0, 1, 2), (256, 128, 256, 512), class_count, bins=16)
    swap(model, 0, SwinTStage(swin.layers[:2], 192, swin.patch_embed))
    swap(model, 1, SwinTStage(swin.layers[2], 384))
    swap(model, 2, SwinTStage(swin.layers[3], 768))
    return model


def _yolov8(
    backbone: list[Any], outputs: tuple[int, int, int], neck: tuple[int, ...], class_count: int, bins: int
) -> DetectionModel:
    """A chain of layers, of which `outputs` have strides 8, 16 and 32, under YOLOv8's neck and head."""
    (at_8, at_16, at_32), up = outputs, [-1, 1, "nn.Upsample", [None, 2, "nearest"]]
    ways = [up, up, [-1, 1, "Conv", [neck[1], 3, 2]], [-1, 1, "Conv", [neck[2], 3, 2]]]
    head = []
    for way, joined, width in zip(ways, (at_16, at_8, at_32 + 3, at_32), neck, strict=True):
        head += [way, [[-1, joined], 1, "Concat", [1]], [-1, 1, "C2f", [width]]]
    head.append([[at_32 + 6, at_32 + 9, at_32 + 12], 1, "Detect", ["nc"]])
    layers = [[-1, 1, kind, arguments] for kind, arguments in backbone]
    return DetectionModel({"nc": class_count, "reg_max": bins, "backbone": layers, "head": head}, verbose=False)


def swap(model: DetectionModel, index: int, layer: Any) -> None:
    """Put a layer in another's place, with the same inputs."""
    layer.i, layer.f, layer.type = index, model.model[index].f, type(layer).__name__
    model.model[index] = layer
