"""From a checkpoint to the files that users run, each with its measured accuracy."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yolov8b_star.files import write_whole
from yolov8b_star.perception.accuracy import SCORE_FLOOR, accuracy
from yolov8b_star.perception.boxes import fitting_scale, rescale
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.evaluation import Comparison, compare, label_names, readable
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.export import detector_graph, quantize, save_onnx
from yolov8b_star.training.plots import plot_worst
from yolov8b_star.values import Array

DETECTOR_FILE, FLOAT_FILE, REPORT_FILE = "detector.onnx", "detector-float.onnx", "accuracy.json"
CALIBRATION_IMAGES, CHECK_IMAGES = 120, 200
MAX_INT8_LOSS = 0.02
"""Of mAP50, in the mean over the data sets."""


def release(weights: Checkpoint, data_sets: Sequence[DataSet], folder: Path) -> dict[str, Any]:
    """Write the detector and `accuracy.json`, and return the latter. It is int8 if data shows that to cost little."""
    metadata = weights.metadata
    graph = detector_graph(weights.network)
    report: dict[str, Any] = {"format": 1, "model": weights.model, "int8": False, "data": []}
    with tempfile.TemporaryDirectory() as scratch:
        files = {precision: Path(scratch) / precision for precision in ("float", "int8")}
        save_onnx(graph, metadata, files["float"])
        if data_sets:
            save_onnx(quantize(graph, _calibration_images(data_sets)), metadata, files["int8"])
        results = [{precision: held_out(file, data) for precision, file in files.items()} for data in data_sets]
        report["data"] = [_figures(data, result) for data, result in zip(data_sets, results, strict=True)]
        losses = [each["map50_loss"] for each in report["data"]]
        report["int8"] = bool(losses) and sum(losses) <= MAX_INT8_LOSS * len(losses)
        chosen = "int8" if report["int8"] else "float"
        for number, result in enumerate(results, 1):
            plot_worst(*result[chosen], folder / f"worst-{number}.jpg")
        write_whole(folder / FLOAT_FILE, files["float"].read_bytes())
        write_whole(folder / DETECTOR_FILE, files[chosen].read_bytes())
    write_whole(folder / REPORT_FILE, json.dumps(report, indent=1))
    return report


def _calibration_images(data_sets: Sequence[DataSet]) -> list[Array]:
    count = 1 + CALIBRATION_IMAGES // len(data_sets)
    samples = [sample for data in data_sets for sample in data.spread("train", count)]
    return [rescale(rgb, fitting_scale(rgb))[0] for _, rgb in readable(samples)]


def held_out(weights: Path, data: DataSet) -> Comparison:
    """An ONNX file's boxes on the images by which training is watched."""
    detector = Detector(weights, SCORE_FLOOR)
    return compare(detector, data.spread(data.checking_split, CHECK_IMAGES), label_names(data.names, detector.labels))


def _figures(data: DataSet, results: dict[str, Comparison]) -> dict[str, Any]:
    figures = {precision: accuracy(each.found, each.truth) for precision, each in results.items()}
    loss, count = round(figures["float"]["map50"] - figures["int8"]["map50"], 4), len(results["float"].images)
    return {"data": str(data.path), "split": data.checking_split, "images": count, "map50_loss": loss, **figures}
