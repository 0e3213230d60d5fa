"""torchvision's RetinaNet on three of its backbones, without its own resizing and NMS."""

import torch
from torch import Tensor, nn
from torchvision import models
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import box_convert
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from yolov8b_star.training.batches import Batch
from yolov8b_star.training.swin_yolo import from_timm

WIDTH, STRIDES = 256, (8, 16, 32, 64, 128)
IMAGENET_MOBILENET = "mobilenetv3_large_100.ra_in1k"
ANCHOR_STRIDES = 2
"""A level's smallest anchor is this many strides wide: half of RetinaNet's own, since fruit are small."""
BACKBONES = {
    "mobilenet": (lambda: models.mobilenet_v3_large().features, {"6": 40, "12": 112, "16": 960}),
    "shufflenet": (models.shufflenet_v2_x1_0, {"stage2": 116, "stage3": 232, "stage4": 464}),
    "resnet50": (models.resnet50, {"layer2": 512, "layer3": 1024, "layer4": 2048}),
}
"""Each one's builder, and its layers at strides 8, 16 and 32 with their widths."""


class Decode(nn.Module):
    def forward(self, offsets: Tensor, logits: Tensor, anchors: Tensor) -> Tensor:
        """As torchvision's BoxCoder, but straight to centres and sizes."""
        centres, sizes = box_convert(anchors, "xyxy", "cxcywh").split(2, 1)
        boxes = [centres + offsets[..., :2] * sizes, sizes * offsets[..., 2:].clamp(max=4).exp()]
        return torch.cat([*boxes, logits.sigmoid()], 2).transpose(1, 2)


class Retina(nn.Module):
    def __init__(self, backbone: str, class_count: int) -> None:
        super().__init__()
        build, widths = BACKBONES[backbone]
        layers, extra = {name: name for name in widths}, LastLevelP6P7(WIDTH, WIDTH)
        pyramid = BackboneWithFPN(build(), layers, list(widths.values()), WIDTH, extra)
        sizes = tuple(tuple(round(ANCHOR_STRIDES * stride * 2 ** (n / 3)) for n in range(3)) for stride in STRIDES)
        self.net = RetinaNet(pyramid, class_count, anchor_generator=AnchorGenerator(sizes, ((0.5, 1, 2),) * len(sizes)))
        self.decode = Decode()
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.03  # MobileNetV3's own would take longer to settle than a short run lasts.

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        levels = list(self.net.backbone(images).values())
        outputs = self.net.head(levels)
        # The generator's own `forward` works strides out from sizes, which rounds them wrongly at the coarse levels.
        sizes, strides = [level.shape[2:] for level in levels], [torch.tensor([stride] * 2) for stride in STRIDES]
        anchors = torch.cat(self.net.anchor_generator.grid_anchors(sizes, strides)).to(images.device)
        parts = (outputs["bbox_regression"].float(), outputs["cls_logits"].float(), anchors)
        return parts if self.training else (self.decode(*parts),)


def pretrained_mobilenet(class_count: int) -> Retina:
    """With timm's ImageNet weights in the backbone. Its layers are torchvision's, in the same order."""
    network = Retina("mobilenet", class_count)
    body, source = network.net.backbone.body, from_timm(IMAGENET_MOBILENET, pretrained=True)
    body.load_state_dict(dict(zip(body.state_dict(), source.state_dict().values(), strict=False)))
    return network


class FocalLoss:
    """torchvision's own matching and losses."""

    def __init__(self, network: Retina) -> None:
        self._net = network.net

    def per_image(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        offsets, logits, anchors = outputs
        targets = [{"boxes": boxes, "labels": classes} for boxes, classes in batch.by_image(anchors.device)]
        heads = {"bbox_regression": offsets, "cls_logits": logits}
        return sum(self._net.compute_loss(targets, heads, [anchors] * len(targets)).values())
