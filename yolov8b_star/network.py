"""Loading the project's ONNX networks into OpenVINO."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import PACKAGE, require_file
from yolov8b_star.values import Array

METADATA_KEY = "yolov8b_star"
FORMATS = {"sway": 2}
"""The kinds of weights whose format is past 1."""
MAX_BYTES = 1_000_000_000
BATCH_STEP = 16
"""OpenVINO compiles and keeps kernels for each size of batch that it meets, at 15 ms and 2 MB each."""
_CORE = ov.Core()
"""Each core swaps the thread's signal stack. Two that are freed out of order leave it dangling, and Ctrl-C crashes."""


def shipped(name: str) -> Path:
    """A weights file that comes with the package."""
    return PACKAGE / "weights" / name


def describe(kind: str, **facts: object) -> dict[str, str]:
    """The metadata that marks a weights file as the project's own."""
    return {METADATA_KEY: json.dumps({"format": FORMATS.get(kind, 1), "kind": kind, **facts})}


def read_facts(text: str | None, kind: str, path: Path) -> dict[str, Any]:
    """What `describe` stored, checked against the kind of network wanted."""
    facts = json.loads(text or "{}")
    if facts.get("kind") != kind:
        raise HarvestError(f"{path}: not {kind} weights of this project; use a file written by its training commands")
    if facts["format"] > FORMATS.get(kind, 1):
        raise HarvestError(f"{path}: weights format {facts['format']} is newer than this release; upgrade yolov8b_star")
    return facts


def read_network(path: Path, kind: str) -> tuple[ov.Model, dict[str, Any]]:
    """An ONNX file's network and facts."""
    require_file(path, "weights", MAX_BYTES)
    try:
        model = _CORE.read_model(path.read_bytes())
    except RuntimeError:
        raise HarvestError(f"{path}: not a readable ONNX file; give the .onnx file that training wrote") from None
    key = ["framework", METADATA_KEY]
    return model, read_facts(model.get_rt_info(key).astype(str) if model.has_rt_info(key) else None, kind, path)


def compile_network(model: ov.Model, threads: int) -> ov.InferRequest:
    """A request to run `model` on the CPU. The precision is pinned, so that all CPUs agree."""
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    return _CORE.compile_model(model, "CPU", settings).create_infer_request()


def infer_rows(request: ov.InferRequest, rows: Array) -> Array:
    """The output for a batch of any size. It is valid until the request is used again."""
    padded = np.zeros((len(rows) + -len(rows) % BATCH_STEP, *rows.shape[1:]), np.float32)
    padded[: len(rows)] = rows
    return request.infer([padded], share_inputs=True, share_outputs=True)[0][: len(rows)]
