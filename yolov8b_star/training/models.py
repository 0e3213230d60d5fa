"""The detectors that `--model` chooses from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

from yolov8b_star.errors import HarvestError
from yolov8b_star.perception.boxes import HEIGHT, WIDTH
from yolov8b_star.training.batches import DualLoss, Loss
from yolov8b_star.training.export import for_inference
from yolov8b_star.training.pgld import Pgld
from yolov8b_star.training.retinanet import FocalLoss, Retina, pretrained_mobilenet
from yolov8b_star.training.simota import SimOtaLoss
from yolov8b_star.training.slimming import count_parameters
from yolov8b_star.training.swin_yolo import Slim, swin_t
from yolov8b_star.training.yolox import YoloxNano

DEFAULT_MODEL = "swin-n"

Builder = Callable[[int], nn.Module]
"""From a number of classes to a network that takes RGB from 0 to 1. Its first result is as of `boxes.Network`."""
PGLD_PARTS = ("shuffle", "lema", "gnsh")


@dataclass(frozen=True)
class Model:
    """How to build a network untrained, and pretrained where that is published, and how to train and run it."""

    build: Builder
    pretrained: Builder | None = None
    rate: float = 4e-3
    loss: Callable[[Any], Any] = Loss
    nms: bool = True
    cpu_batch: int = 16
    """A heavy network gets few steps on a CPU, and learns more from many small ones."""


def _pgld(*parts: str) -> Model:
    return Model(Pgld(*(part in parts for part in PGLD_PARTS)), rate=3e-3, loss=DualLoss, nms=False, cpu_batch=8)


def _retinanet(backbone: str, pretrained: Builder | None = None) -> Model:
    return Model(partial(Retina, backbone), pretrained, rate=1e-3, loss=FocalLoss, cpu_batch=4)


MODELS = {
    "swin-n": Model(Slim(((32, 4, 4, 0),), (64, 96, 128), (64, 64, 64, 64), swin_at_16=False)),
    "swin-n1": Model(Slim(((16, 3, 2), (32, 3, 2)), (48, 64, 128), (64, 32, 64, 96), swin_at_16=True)),
    "swin-s": Model(Slim(((32, 3, 2), (64, 3, 2)), (96, 128, 256), (128, 64, 128, 256), swin_at_16=True), rate=3e-3),
    "swin-t": Model(swin_t, partial(swin_t, pretrained=True), rate=4e-4),
    "yolov8n": Model(lambda count: DetectionModel("yolov8n.yaml", nc=count, verbose=False)),
    "pgld": _pgld(*PGLD_PARTS),
    **{f"pgld-no-{part}": _pgld(*set(PGLD_PARTS) - {part}) for part in PGLD_PARTS},
    **{f"pgld-only-{part}": _pgld(part) for part in PGLD_PARTS},
    "yolov10s": _pgld(),
    "yolox-nano": Model(YoloxNano, rate=6e-3, loss=SimOtaLoss),
    "retinanet": _retinanet("mobilenet", pretrained_mobilenet),
    "retinanet-shufflenet": _retinanet("shufflenet"),
    "retinanet-resnet50": _retinanet("resnet50"),
}


def find_model(name: str) -> Model:
    """The model of that name."""
    if name not in MODELS:
        raise HarvestError(f"unknown model {name!r}; use one of {', '.join(MODELS)}")
    return MODELS[name]


def build_model(name: str, class_count: int, pretrained: bool = False) -> nn.Module:
    """A network that is the same on every call."""
    model = find_model(name)
    torch.manual_seed(0)
    network = ((pretrained and model.pretrained) or model.build)(class_count)
    network.args = get_cfg()
    return network


@torch.no_grad()
def measure_model(name: str, class_count: int = 1, size: tuple[int, int] = (HEIGHT, WIDTH)) -> dict[str, Any]:
    """Its size as it runs, and its work on one image, where a multiply-add counts as two."""
    network = for_inference(build_model(name, class_count))
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, *size))
    parameters = count_parameters(network)
    return {"name": name, "parameters": parameters, "gflops": round(counter.get_total_flops() / 1e9, 2)}
