"""PGLD-YOLO: Ultralytics' YOLOv10s with a ShuffleNetV2 backbone, C2f_LEMA in its neck and the GNSH head."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from timm.layers import DropPath
from torch import Tensor, nn
from torchvision.models.shufflenetv2 import InvertedResidual
from ultralytics.nn.modules import Conv, v10Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.tal import dist2bbox
from ultralytics.utils.torch_utils import initialize_weights

from yolov8b_star.training.swin_yolo import swap

NECK_C2FS, HEAD = (13, 16, 19), 23
LEVEL_WIDTHS, SHARED_WIDTH, BINS = (128, 256, 512), 128, 16
STEM_WIDTH, STAGE_DEPTHS = 64, (1, 3, 1)
"""The paper gives neither. These come nearest to its sizes."""
ATTENTION_GROUPS, NORM_GROUPS, DROP_PATH = 8, 16, 0.1


class MultiScaleAttention(nn.Module):
    """EMA: in each group of channels, a branch gated by row and column and a 3x3 branch weigh each other's pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        part = width // ATTENTION_GROUPS
        self.gate, self.local = nn.Conv2d(part, part, 1), nn.Conv2d(part, part, 3, padding=1)
        self.norm = nn.GroupNorm(part, part)

    def forward(self, features: Tensor) -> Tensor:
        groups = features.reshape(-1, self.gate.in_channels, *features.shape[2:])
        rows, columns = (self.gate(groups.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        gated, local = self.norm(groups * rows * columns), self.local(groups)
        crossed = gated * local.mean((2, 3), keepdim=True).softmax(1) + local * gated.mean(
            (2, 3), keepdim=True
        ).softmax(1)
        return (groups * crossed.sum(1, keepdim=True).sigmoid()).reshape(features.shape)


class LightBlock(nn.Module):
    """A 3x3 convolution of a quarter of the channels, two pointwise ones, and attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.partial = nn.Conv2d(width // 4, width // 4, 3, padding=1, bias=False)
        self.mix = nn.Sequential(
            Conv(width, 2 * width), nn.Conv2d(2 * width, width, 1, bias=False), DropPath(DROP_PATH)
        )
        self.attention = MultiScaleAttention(width)

    def forward(self, features: Tensor) -> Tensor:
        count = self.partial.in_channels
        some, rest = features.split([count, 3 * count], 1)
        return features + self.attention(self.mix(torch.cat([self.partial(some), rest], 1)))


def _normed(before: int, size: int) -> nn.Module:
    convolution = nn.Conv2d(before, SHARED_WIDTH, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(NORM_GROUPS, SHARED_WIDTH), nn.SiLU())


class SharedTower(nn.Module):
    """GNSH: each level is brought to one width, and then all go through the same layers."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(_normed(width, 1) for width in LEVEL_WIDTHS)
        self.shared = nn.Sequential(_normed(SHARED_WIDTH, 3), _normed(SHARED_WIDTH, 3))
        self.box, self.classes = nn.Conv2d(SHARED_WIDTH, 4 * BINS, 1), nn.Conv2d(SHARED_WIDTH, class_count, 1)
        self.scales = nn.Parameter(torch.ones(len(LEVEL_WIDTHS)))
        nn.init.constant_(self.classes.bias, math.log(0.002 / class_count))

    def forward(self, levels: list[Tensor]) -> dict[str, Any]:
        towers = [self.shared(entry(level)) for entry, level in zip(self.entries, levels, strict=True)]
        boxes = [(self.box(tower) * self.scales[n]).flatten(2) for n, tower in enumerate(towers)]
        scores = [self.classes(tower).flatten(2) for tower in towers]
        return {"boxes": torch.cat(boxes, 2), "scores": torch.cat(scores, 2), "feats": levels}


class DualHead(v10Detect):
    """YOLOv10's two heads. The one-to-one head answers, with a column for each cell as the other models do."""

    def __init__(self, class_count: int, strides: Tensor, is_shared: bool) -> None:
        super().__init__(class_count, LEVEL_WIDTHS)
        self.stride, self.end2end = strides, True
        self.bias_init()
        if is_shared:
            self.cv2, self.cv3, self.one2one_cv3 = SharedTower(class_count), nn.Identity(), nn.Identity()
            self.one2one_cv2 = copy.deepcopy(self.cv2)

    def forward_head(self, levels: list[Tensor], box_head: Any = None, cls_head: Any = None) -> dict[str, Any]:
        is_shared = isinstance(box_head, SharedTower)
        return box_head(levels) if is_shared else super().forward_head(levels, box_head, cls_head)

    def decode_bboxes(self, distances: Tensor, anchors: Tensor, angle: None = None) -> Tensor:
        return dist2bbox(distances, anchors, xywh=True, dim=1)

    def postprocess(self, rows: Tensor) -> Tensor:
        return rows.transpose(1, 2)


@dataclass(frozen=True)
class Pgld:
    """Each of the paper's three parts can be left out. Without any, it is YOLOv10s."""

    shuffle: bool = True
    lema: bool = True
    gnsh: bool = True

    def __call__(self, class_count: int) -> DetectionModel:
        model = DetectionModel("yolov10s.yaml", nc=class_count, verbose=False)
        if self.shuffle:  # In the places of the layers that they replace, so that the neck finds them.
            layers = [Conv(3, STEM_WIDTH, 3, 2), nn.MaxPool2d(3, 2, 1), nn.Identity()]
            for before, width, depth in zip((STEM_WIDTH, *LEVEL_WIDTHS), LEVEL_WIDTHS, STAGE_DEPTHS, strict=False):
                units = nn.Sequential(*(InvertedResidual(width, width, 1) for _ in range(depth)))
                layers += [InvertedResidual(before, width, 2), units]
            for index, layer in enumerate(layers):
                swap(model, index, layer)
        for c2f in (model.model[index] for index in NECK_C2FS if self.lema):
            c2f.m = nn.ModuleList(LightBlock(c2f.c) for _ in c2f.m)
        swap(model, HEAD, DualHead(class_count, model.stride, self.gnsh))
        initialize_weights(model)
        return model
