"""Ultralytics' YOLOv8 neck and head on a slim backbone with timm's shifted-window stages."""

from typing import Any

import torch
from timm.models.swin_transformer import SwinTransformerStage
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

WINDOW = 5
"""Windows tile the stride-32 map without padding when image sides are multiples of 160."""


class SwinStage(nn.Module):
    """A strided convolution, then a plain and a shifted window block."""

    def __init__(self, downsample: Any) -> None:
        super().__init__()
        width = downsample.conv.out_channels
        self.downsample = downsample
        self.i, self.f, self.type = downsample.i, downsample.f, "SwinStage"  # How Ultralytics routes layers.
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


def build_detector(class_count: int) -> DetectionModel:
    """An untrained Swin-YOLOv8 that takes RGB from 0 to 1."""
    up = [-1, 1, "nn.Upsample", [None, 2, "nearest"]]
    backbone = [
        [-1, 1, "Conv", [16, 3, 2]],
        [-1, 1, "Conv", [32, 3, 2]],
        [-1, 1, "Conv", [48, 3, 2]],
        [-1, 1, "C2f", [48, True]],  # 3: stride 8
        [-1, 1, "Conv", [64, 3, 2]],  # 4: stride 16, wrapped in a SwinStage
        [-1, 1, "Conv", [128, 3, 2]],  # 5: stride 32, likewise
    ]
    head = [
        *(up, [[-1, 4], 1, "Concat", [1]], [-1, 1, "C2f", [64]]),  # 8
        *(up, [[-1, 3], 1, "Concat", [1]], [-1, 1, "C2f", [32]]),  # 11
        *([-1, 1, "Conv", [32, 3, 2]], [[-1, 8], 1, "Concat", [1]], [-1, 1, "C2f", [64]]),  # 14
        *([-1, 1, "Conv", [64, 3, 2]], [[-1, 5], 1, "Concat", [1]], [-1, 1, "C2f", [96]]),  # 17
        [[11, 14, 17], 1, "Detect", ["nc"]],
    ]
    # Eight distance bins reach 448 px boxes at stride 32, and halve the cost of the head.
    layout = {"nc": class_count, "reg_max": 8, "backbone": backbone, "head": head}
    torch.manual_seed(0)
    model = DetectionModel(layout, verbose=False)
    for index in (4, 5):
        model.model[index] = SwinStage(model.model[index])
    model.args = get_cfg()
    return model
