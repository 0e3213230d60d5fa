"""The `train` and `train-sway` commands."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import new_folder
from yolov8b_star.network import shipped
from yolov8b_star.perception.dataset import read_split
from yolov8b_star.training import bilstm
from yolov8b_star.training.crops import Crops
from yolov8b_star.training.export import export_detector
from yolov8b_star.training.swin_yolo import build_detector
from yolov8b_star.training.trainer import load_checkpoint, train_detector

CALIBRATION_IMAGES = 120


def train(arguments: Namespace) -> None:
    """Train on the data sets' train splits, and write a checkpoint and the int8 detector."""
    splits, names = zip(*(read_split(data, "train") for data in arguments.data), strict=True)
    if not arguments.label and any(other != names[0] for other in names):
        raise HarvestError("the data sets name different classes; give them the same names, or merge them with --label")
    labels = [arguments.label] if arguments.label else names[0]
    if arguments.start == "scratch":
        model = build_detector(len(labels))
    else:
        model = load_checkpoint(Path(arguments.start or shipped("detector.safetensors")), len(labels))
    random = np.random.default_rng(0)
    sources = [Crops(samples, random) for samples in splits]
    folder = new_folder(arguments.out, "train")
    model = train_detector(model, sources, labels, arguments.minutes, folder / "detector.safetensors")
    each = CALIBRATION_IMAGES // len(sources)
    images = [source.images[n] for source in sources for n in random.permutation(len(source.images))[:each]]
    export_detector(model, labels, folder / "detector.onnx", images)
    print(f"Wrote {folder / 'detector.onnx'}")


def train_sway(arguments: Namespace) -> None:
    """Train the sway predictor and write it."""
    path = new_folder(arguments.out, "train-sway") / "sway.onnx"
    bilstm.train_sway(arguments.steps, path)
    print(f"Wrote {path}")
