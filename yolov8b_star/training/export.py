"""Writing trained networks as the ONNX files that the robot runs."""

import contextlib
import copy
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import nncf
import numpy as np
import onnx
import torch
from ultralytics.nn.tasks import DetectionModel

from yolov8b_star.files import write_whole
from yolov8b_star.perception.boxes import HEIGHT, WIDTH, pad
from yolov8b_star.perception.detector import as_onnx_input
from yolov8b_star.values import Array

NEED_FLOATS = [
    r"/model\.\d+/(dfl/.*|(Add|Sub|Mul|Div|Sigmoid)(_\d+)?$)",
    r".*/norm/Batch.*",
    r".*/(blocks|decode|attention|attn)/.*",
]
"""Box decoding needs the precision. The Swin blocks in int8 fail to compile when OpenVINO is limited to AVX2."""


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


def for_inference(network: torch.nn.Module) -> torch.nn.Module:
    """A copy without what only training needs."""
    network = copy.deepcopy(network).eval()
    if isinstance(network, DetectionModel):
        network.model[-1].fuse()
        network.model[-1].export = True
    return network


def detector_graph(network: torch.nn.Module) -> onnx.ModelProto:
    """A detector in floats that takes RGB from 0 to 255."""
    network = for_inference(network)
    if isinstance(network, DetectionModel):
        network.fuse(verbose=False)
    next(each for each in network.modules() if isinstance(each, torch.nn.Conv2d)).weight.data /= 255
    return to_onnx(network, torch.zeros(1, 3, HEIGHT, WIDTH))


def quantize(graph: onnx.ModelProto, images: Sequence[Array]) -> onnx.ModelProto:
    """A detector with int8 convolutions, calibrated on images that fit its input."""
    nncf.set_log_level(logging.ERROR)
    inputs = nncf.Dataset(images, lambda rgb: as_onnx_input(pad(rgb)))
    floats = nncf.IgnoredScope(patterns=NEED_FLOATS, validate=False)
    preset = nncf.QuantizationPreset.MIXED
    with contextlib.redirect_stdout(sys.stderr):  # Its progress bars.
        graph = nncf.quantize(copy.deepcopy(graph), inputs, preset=preset, ignored_scope=floats)
    _unsign_activations(graph)
    return graph


def _unsign_activations(graph: onnx.ModelProto) -> None:
    """Shift int8 activations to uint8, which changes no value. OpenVINO 2026.5 gets signed ones wrong: mAP halves."""
    zero_points = {node.input[2] for node in graph.graph.node if node.op_type == "QuantizeLinear"}
    for tensor in graph.graph.initializer:
        if tensor.name in zero_points and tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).astype(int) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
    del graph.graph.value_info[:]
