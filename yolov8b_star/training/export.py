"""Writing trained networks as the ONNX files that the robot runs."""

import copy
import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import nncf
import numpy as np
import onnx
import torch
from ultralytics.nn.tasks import DetectionModel

from yolov8b_star.files import write_whole
from yolov8b_star.network import describe
from yolov8b_star.perception.detector import letterbox
from yolov8b_star.values import Array

HEIGHT, WIDTH = 480, 640


def to_onnx(model: torch.nn.Module, example: torch.Tensor, any_batch: bool = False) -> onnx.ModelProto:
    """The traced graph of a network with one input."""
    buffer = io.BytesIO()
    axes = {"input": {0: "batch"}} if any_batch else None
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), (example,), buffer, input_names=["input"], dynamic_axes=axes, dynamo=False)
    return onnx.load_from_string(buffer.getvalue())


def save_onnx(graph: onnx.ModelProto, metadata: dict[str, str], path: Path) -> None:
    """Write a graph with the metadata of `network.describe`."""
    onnx.helper.set_model_props(graph, metadata)
    write_whole(path, graph.SerializeToString())


def export_detector(model: DetectionModel, labels: list[str], path: Path, calibration: Sequence[Array] = ()) -> None:
    """Write a detector that takes RGB from 0 to 255. Given calibration images, its convolutions are int8."""
    model = copy.deepcopy(model).eval().fuse(verbose=False)
    model.model[0].conv.weight.data /= 255
    model.model[-1].export = True
    graph = to_onnx(model, torch.zeros(1, 3, HEIGHT, WIDTH))
    if calibration:
        nncf.set_log_level(logging.ERROR)
        inputs = nncf.Dataset(calibration, _as_input)
        # Box decoding needs more than eight bits.
        decoding = nncf.IgnoredScope(patterns=[r"/model\.\d+/(dfl/.*|(Add|Sub|Mul|Div|Sigmoid)(_\d+)?$)"])
        graph = nncf.quantize(graph, inputs, preset=nncf.QuantizationPreset.MIXED, ignored_scope=decoding)
    save_onnx(graph, describe("detector", labels=labels), path)


def _as_input(rgb: Array) -> dict[str, Array]:
    return {"input": letterbox(rgb, HEIGHT, WIDTH)[0].transpose(2, 0, 1)[None].astype(np.float32)}
