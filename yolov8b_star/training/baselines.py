"""Stock YOLO models behind Ultralytics' own `predict`, for speed comparisons."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from ultralytics import YOLO

from yolov8b_star.perception.boxes import HEIGHT, WIDTH
from yolov8b_star.values import Array

MODELS = ("yolov8n", "yolov8s", "yolo26n")


def stock_detectors(scratch: Path, threads: int) -> dict[str, Callable[[Array], object]]:
    """Each model in PyTorch and in OpenVINO. They are untrained, which spares them all work on boxes."""
    detectors: dict[str, Callable[[Array], object]] = {}
    for name in MODELS:
        with contextlib.chdir(scratch):
            exported = scratch / YOLO(f"{name}.yaml").export(format="openvino", imgsz=(HEIGHT, WIDTH))
        for runtime, source in (("pytorch", f"{name}.yaml"), ("openvino", exported)):
            model = YOLO(source, task="detect")
            detectors[f"{name}_{runtime}"] = partial(_predict, model, threads)
    return detectors


def _predict(model: YOLO, threads: int, image: Array) -> object:
    torch.set_num_threads(threads)  # Ultralytics would leave it at one on a small computer.
    return model.predict(image, imgsz=(HEIGHT, WIDTH), device="cpu", verbose=False)
