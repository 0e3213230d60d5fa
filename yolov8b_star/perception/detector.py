"""The fruit detector's runtime, without torch: OpenVINO on a CPU, and ONNX Runtime on CUDA."""

import os
from pathlib import Path

import numpy as np
import openvino as ov

from yolov8b_star.errors import HarvestError
from yolov8b_star.network import compile_network, read_network, shipped
from yolov8b_star.perception.boxes import Network, as_detections
from yolov8b_star.perception.zoom import search
from yolov8b_star.values import MIN_SCORE, Array, Detections

CUDA = "CUDAExecutionProvider"


class Detector:
    """Finds fruit in colour images: `Detector()(rgb)`.

    Args:
        weights: An ONNX file written by `train` or `export`; the shipped weights by default.
        min_score: Boxes that score less are left out.
        threads: CPU threads for the network.
        device: "cpu" or "cuda".
        zoom: Whether to look again, in tiles, at a large image whose fruit are small.
    """

    def __init__(
        self,
        weights: str | Path | None = None,
        min_score: float = MIN_SCORE,
        threads: int = 2,
        device: str = "cpu",
        zoom: bool = True,
    ) -> None:
        if device not in ("cpu", "cuda"):
            raise HarvestError(f"unknown device {device!r}; use cpu or cuda")
        path = Path(weights or shipped("detector.onnx"))
        model, facts = read_network(path, "detector")
        self.labels: list[str] = facts["labels"]
        self._min_score, self._zoom, self._nms = min_score, zoom, facts.get("nms", True)
        self._network = _on_cpu(model, threads) if device == "cpu" else _on_cuda(path)

    def __call__(self, rgb: Array) -> Detections:
        """The fruit in an H x W x 3 uint8 image, best first, with boxes in that image's pixels."""
        if not isinstance(rgb, np.ndarray) or rgb.shape[2:] != (3,) or rgb.dtype != np.uint8 or not rgb.size:
            found = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
            raise HarvestError(f"the detector takes an H x W x 3 uint8 RGB array; got {found}")
        return as_detections(search(self._network, rgb, self._min_score, self._zoom, self._nms), self.labels)


def as_onnx_input(canvas: Array) -> dict[str, Array]:
    """A padded image, as the ONNX files take it."""
    return {"input": canvas.transpose(2, 0, 1)[None].astype(np.float32, order="C")}


def _on_cpu(model: ov.Model, threads: int) -> Network:
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    request = compile_network(steps.build(), threads)
    return lambda canvas: request.infer([canvas[None]], share_inputs=True, share_outputs=True)[0][0]


def _on_cuda(path: Path) -> Network:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    unusable = HarvestError("CUDA is not usable here; with an NVIDIA GPU, `pip install '.[cuda]'`, or else use the cpu")
    try:
        import onnxruntime
    except ImportError:
        raise unusable from None
    if CUDA not in onnxruntime.get_available_providers():
        raise unusable
    onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(path, providers=[CUDA])
    if CUDA not in session.get_providers():  # Without a GPU or its libraries, it falls back to the CPU.
        raise unusable
    return lambda canvas: session.run(None, as_onnx_input(canvas))[0][0]
