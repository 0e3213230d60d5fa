"""From a checkpoint to the files that users run, each with its measured accuracy."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yolov8b_star.files import write_whole
from yolov8b_star.network import describe
from yolov8b_star.perception.accuracy import SCORE_FLOOR, accuracy
from yolov8b_star.perception.boxes import fitting_scale, rescale
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.evaluation import compare, label_names, readable
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.export import detector_graph, quantize, save_onnx
from yolov8b_star.training.plots import plot_worst

DETECTOR_FILE, FLOAT_FILE = "detector.onnx", "detector-float.onnx"
CALIBRATION_IMAGES, CHECK_IMAGES = 120, 200
MAX_INT8_LOSS = 0.02
"""Of mAP50, in the mean over the data sets."""


def release(weights: Checkpoint, data_sets: Sequence[DataSet], folder: Path) -> dict[str, Any]:
    """Write the detector and `accuracy.json`, and return the latter. It is int8 if data shows that to cost little."""
    metadata = describe("detector", model=weights.model, labels=weights.labels)
    graph = detector_graph(weights.network)
    save_onnx(graph, metadata, folder / FLOAT_FILE)
    report: dict[str, Any] = {"format": 1, "model": weights.model, "int8": False, "data": []}
    if data_sets:
        samples = [
            each for data in data_sets for each in data.spread("train", 1 + CALIBRATION_IMAGES // len(data_sets))
        ]
        images = [rescale(rgb, fitting_scale(rgb))[0] for _, rgb in readable(samples)]
        save_onnx(quantize(graph, images), metadata, folder / DETECTOR_FILE)
        report["data"] = [_measure(data, folder, number) for number, data in enumerate(data_sets, 1)]
        report["int8"] = sum(each["map50_loss"] for each in report["data"]) <= MAX_INT8_LOSS * len(data_sets)
    if not report["int8"]:
        save_onnx(graph, metadata, folder / DETECTOR_FILE)
    write_whole(folder / "accuracy.json", json.dumps(report, indent=1))
    return report


def _measure(data: DataSet, folder: Path, number: int) -> dict[str, Any]:
    samples, figures = data.spread(data.checking_split, CHECK_IMAGES), {}
    for precision, name in (("float", FLOAT_FILE), ("int8", DETECTOR_FILE)):
        detector = Detector(folder / name, SCORE_FLOOR)
        images, found, truth = compare(detector, samples, label_names(data.names, detector.labels))
        figures[precision] = accuracy(found, truth)
    plot_worst(images, found, truth, folder / f"worst-{number}.jpg")
    loss = round(figures["float"]["map50"] - figures["int8"]["map50"], 4)
    return {"data": str(data.path), "split": data.checking_split, "images": len(images), "map50_loss": loss, **figures}
