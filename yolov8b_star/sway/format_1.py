"""Runs sway weights of format 1, which read 32 steps of one coordinate at a time."""

import numpy as np
import openvino as ov

from yolov8b_star.network import infer_rows
from yolov8b_star.sway.history import Histories
from yolov8b_star.values import Array

STEPS, MIN_SCALE = 32, 0.002


def forecast_by_axis(request: ov.InferRequest, histories: Histories) -> tuple[Array, Array]:
    """Means (N, H, 3) and spreads (N, H)."""
    recent = Histories(histories.points[..., -STEPS:], histories.seen[:, -STEPS:])
    level, seen = recent.average().reshape(-1, 1), np.repeat(recent.seen, 3, axis=0)
    offsets = (recent.points.reshape(-1, STEPS) - level) * seen
    scale = np.sqrt((offsets**2).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)) + MIN_SCALE
    inputs = np.stack(np.broadcast_arrays(offsets / scale, seen, np.log(scale / 0.01)), axis=-1)
    means, log_spreads = np.split(infer_rows(request, inputs).astype(float), 2, axis=1)
    mean, spreads = (
        each.reshape(len(recent.seen), 3, -1) for each in (level + means * scale, np.exp(log_spreads) * scale)
    )
    return mean.transpose(0, 2, 1), np.linalg.norm(spreads, axis=1)
