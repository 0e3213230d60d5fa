"""YOLOX-nano: a depthwise CSPDarknet and PAFPN under a decoupled, anchor-free head."""

import math

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C3, SPP, Conv, Focus
from ultralytics.utils.tal import make_anchors
from ultralytics.utils.torch_utils import initialize_weights

STRIDES, HEAD_WIDTH = (8, 16, 32), 64
PRIOR = 0.01


def _separable(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(Conv(before, before, 3, stride, g=before), Conv(before, after, 1))


def _csp(before: int, after: int, depth: int = 1, shortcut: bool = False) -> nn.Module:
    layer = C3(before, after, depth, shortcut)
    for bottleneck in layer.m:
        bottleneck.cv2 = _separable(after // 2, after // 2)
    return layer


class Head(nn.Module):
    """For one level: each cell's box, its objectness and its classes, the last from a tower of their own."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.stem = Conv(width, HEAD_WIDTH, 1)
        self.where, self.what = (
            nn.Sequential(*(_separable(HEAD_WIDTH, HEAD_WIDTH) for _ in range(2))) for _ in range(2)
        )
        self.box, self.objectness, self.classes = (nn.Conv2d(HEAD_WIDTH, count, 1) for count in (4, 1, class_count))
        for layer in (self.objectness, self.classes):
            nn.init.constant_(layer.bias, math.log(PRIOR / (1 - PRIOR)))

    def forward(self, features: Tensor) -> Tensor:
        stem = self.stem(features)
        where = self.where(stem)
        return torch.cat([self.box(where), self.objectness(where), self.classes(self.what(stem))], 1)


class Decode(nn.Module):
    def forward(self, maps: list[Tensor]) -> tuple[Tensor, ...]:
        raw = torch.cat([each.flatten(2) for each in maps], 2).float()
        cells, strides = (each.T.float() for each in make_anchors(maps, STRIDES))
        boxes = torch.cat([raw[:, :2] + cells, raw[:, 2:4].clamp(max=6).exp()], 1) * strides
        if self.training:
            return boxes, raw[:, 4:], cells * strides, strides[0]
        return (torch.cat([boxes, raw[:, 4:5].sigmoid() * raw[:, 5:].sigmoid()], 1),)


class YoloxNano(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(
            Focus(3, 16, 3), _separable(16, 32, 2), _csp(32, 32, 1, True), _separable(32, 64, 2), _csp(64, 64, 3, True)
        )
        self.to_16 = nn.Sequential(_separable(64, 128, 2), _csp(128, 128, 3, True))
        self.to_32 = nn.Sequential(_separable(128, 256, 2), SPP(256, 256), _csp(256, 256))
        self.narrow = nn.ModuleList([Conv(256, 128, 1), Conv(128, 64, 1)])
        self.down = nn.ModuleList([_separable(64, 64, 2), _separable(128, 128, 2)])
        self.mix = nn.ModuleList([_csp(256, 128), _csp(128, 64), _csp(128, 128), _csp(256, 256)])
        self.heads = nn.ModuleList(Head(width, class_count) for width in (64, 128, 256))
        self.up, self.decode = nn.Upsample(scale_factor=2), Decode()
        initialize_weights(self)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        at_8 = self.to_8(images)
        at_16 = self.to_16(at_8)
        at_32 = self.narrow[0](self.to_32(at_16))
        at_16 = self.narrow[1](self.mix[0](torch.cat([self.up(at_32), at_16], 1)))
        levels = [self.mix[1](torch.cat([self.up(at_16), at_8], 1))]
        for down, mix, beside in zip(self.down, self.mix[2:], (at_16, at_32), strict=True):
            levels.append(mix(torch.cat([down(levels[-1]), beside], 1)))
        return self.decode([head(level) for head, level in zip(self.heads, levels, strict=True)])
