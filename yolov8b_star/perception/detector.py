"""The fruit detector's runtime: OpenVINO, without torch."""

from pathlib import Path

import cv2
import numpy as np
import openvino as ov

from yolov8b_star.errors import HarvestError
from yolov8b_star.network import compile_network, read_network, shipped
from yolov8b_star.values import Array, Detections

MIN_SCORE = 0.35
MAX_OVERLAP = 0.55
MAX_CANDIDATES = 3000
PADDING = 114


def letterbox(rgb: Array, height: int, width: int) -> tuple[Array, Array]:
    """The image scaled to fit the top left of a height x width canvas, and its scales in x and y."""
    if rgb.shape[:2] == (height, width):
        return np.ascontiguousarray(rgb), np.ones(2)
    scale = min(height / rgb.shape[0], width / rgb.shape[1])
    rows, columns = (max(1, round(side * scale)) for side in rgb.shape[:2])
    canvas = np.full((height, width, 3), PADDING, np.uint8)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    canvas[:rows, :columns] = cv2.resize(rgb, (columns, rows), interpolation=method)
    return canvas, np.array([columns / rgb.shape[1], rows / rgb.shape[0]])


class Detector:
    """Finds fruit in colour images: `Detector()(rgb)`.

    Args:
        weights: An ONNX file written by `train`; the shipped weights by default.
        min_score: Boxes that score less are left out.
        threads: CPU threads for the network.
    """

    def __init__(self, weights: str | Path | None = None, min_score: float = MIN_SCORE, threads: int = 2) -> None:
        model, facts = read_network(Path(weights or shipped("detector.onnx")), "detector")
        self.labels: list[str] = facts["labels"]
        self._min_score = min_score
        self._height, self._width = model.input().shape[2], model.input().shape[3]
        steps = ov.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        self._request = compile_network(steps.build(), threads)

    def __call__(self, rgb: Array) -> Detections:
        """The fruit in an H x W x 3 uint8 image, with boxes in that image's pixels."""
        if not isinstance(rgb, np.ndarray) or rgb.shape[2:] != (3,) or rgb.dtype != np.uint8 or not rgb.size:
            found = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
            raise HarvestError(f"the detector takes an H x W x 3 uint8 RGB array; got {found}")
        canvas, scale = letterbox(rgb, self._height, self._width)
        output = self._request.infer([canvas[None]], share_inputs=True, share_outputs=True)[0][0]
        scores = output[4:].max(axis=0)
        found_at = np.flatnonzero(scores >= self._min_score)
        size = output[2:4, found_at].T
        corner_and_size = np.hstack([output[:2, found_at].T - size / 2, size])
        best = cv2.dnn.NMSBoxes(corner_and_size, scores[found_at], 0.0, MAX_OVERLAP, top_k=MAX_CANDIDATES)
        kept = np.array(best, int)
        boxes = corner_and_size[kept].astype(float)
        boxes[:, 2:] += boxes[:, :2]
        boxes = np.clip(boxes / np.tile(scale, 2), 0, np.tile(rgb.shape[1::-1], 2))
        inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        anchors = found_at[kept[inside]]
        labels = tuple(self.labels[index] for index in output[4:, anchors].argmax(axis=0))
        return Detections(boxes[inside], scores[anchors].astype(float), labels)
