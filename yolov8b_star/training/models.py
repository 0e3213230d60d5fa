"""The detectors that `--model` chooses from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

from yolov8b_star.errors import HarvestError
from yolov8b_star.perception.boxes import HEIGHT, WIDTH
from yolov8b_star.training.swin_yolo import Slim, swin_t

DEFAULT_MODEL = "swin-n"

Builder = Callable[[int], DetectionModel]
"""From a number of classes to a network that takes RGB from 0 to 1."""


@dataclass(frozen=True)
class Model:
    """How to build a network untrained, and pretrained where that is published; and its learning rate."""

    build: Builder
    pretrained: Builder | None = None
    rate: float = 4e-3


MODELS = {
    "swin-n": Model(Slim(((32, 4, 4, 0),), (64, 96, 128), (64, 64, 64, 64), swin_at_16=False)),
    "swin-n1": Model(Slim(((16, 3, 2), (32, 3, 2)), (48, 64, 128), (64, 32, 64, 96), swin_at_16=True)),
    "swin-s": Model(Slim(((32, 3, 2), (64, 3, 2)), (96, 128, 256), (128, 64, 128, 256), swin_at_16=True), rate=3e-3),
    "swin-t": Model(swin_t, partial(swin_t, pretrained=True), rate=4e-4),
    "yolov8n": Model(lambda count: DetectionModel("yolov8n.yaml", nc=count, verbose=False)),
}


def find_model(name: str) -> Model:
    """The model of that name."""
    if name not in MODELS:
        raise HarvestError(f"unknown model {name!r}; use one of {', '.join(MODELS)}")
    return MODELS[name]


def build_model(name: str, class_count: int, pretrained: bool = False) -> DetectionModel:
    """A network that is the same on every call."""
    model = find_model(name)
    torch.manual_seed(0)
    network = ((pretrained and model.pretrained) or model.build)(class_count)
    network.args = get_cfg()
    return network


@torch.no_grad()
def measure_model(name: str) -> dict[str, Any]:
    """Its size with one class, and its work on one image, where a multiply-add counts as two."""
    network = build_model(name, 1).eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, HEIGHT, WIDTH))
    parameters = sum(each.numel() for each in network.parameters())
    return {"name": name, "parameters": parameters, "gflops": round(counter.get_total_flops() / 1e9, 2)}
