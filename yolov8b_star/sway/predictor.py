"""Forecasts of every tracked point, from a BiLSTM that reads each axis of each track's recent history."""

from collections import deque
from pathlib import Path

import numpy as np

from yolov8b_star.network import compile_network, read_network, shipped
from yolov8b_star.values import Array, Forecast, Tracks

STEPS, STEP = 32, 1 / 15
"""The history's length and spacing. Frames are binned by their stamps, so any frame rate will do."""
AHEAD = np.array([0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.0])
MIN_SCALE = 0.002


def features(history: Array, seen: Array) -> tuple[Array, Array, Array]:
    """The network's input (N, STEPS, 3) for N histories of one coordinate, and the level and scale taken out."""
    count = seen.sum(axis=1, keepdims=True)
    level = (history * seen).sum(axis=1, keepdims=True) / count
    offsets = (history - level) * seen
    scale = np.sqrt((offsets**2).sum(axis=1, keepdims=True) / count) + MIN_SCALE
    size = np.broadcast_to(np.log(scale / 0.01), seen.shape)
    return np.stack([offsets / scale, seen, size], axis=-1, dtype=np.float32), level, scale


class SwayPredictor:
    """Call it with each frame's tracks in turn. It forecasts all that were seen in the last two seconds.

    Args:
        weights: An ONNX file written by `train-sway`; the shipped weights by default.
        hold: Forecast nothing: leave each point where it was last seen, with no spread.
    """

    def __init__(self, weights: str | Path | None = None, hold: bool = False) -> None:
        model, _ = read_network(Path(weights or shipped("sway.onnx")), "sway")
        self._request = None if hold else compile_network(model, threads=1)
        self._frames: deque[Tracks] = deque()

    def __call__(self, tracks: Tracks) -> Forecast:
        if self._frames and tracks.stamp < self._frames[-1].stamp:
            self._frames.clear()
        self._frames.append(tracks)
        while round((tracks.stamp - self._frames[0].stamp) / STEP) >= STEPS:
            self._frames.popleft()
        ids, history, seen = self._histories()
        if self._request is None or not len(ids):
            last = history[np.arange(len(ids)), :, STEPS - 1 - seen[:, ::-1].argmax(axis=1)]
            return Forecast(
                tracks.stamp, ids, AHEAD, np.repeat(last[:, None], len(AHEAD), axis=1), np.zeros((len(ids), len(AHEAD)))
            )
        inputs, level, scale = features(history.reshape(-1, STEPS), np.repeat(seen, 3, axis=0))
        offsets, log_spreads = np.split(self._request.infer([inputs])[0], 2, axis=1)
        mean, spreads = (
            values.reshape(len(ids), 3, -1) for values in (level + offsets * scale, np.exp(log_spreads) * scale)
        )
        return Forecast(tracks.stamp, ids, AHEAD, mean.transpose(0, 2, 1), np.linalg.norm(spreads, axis=1))

    def _histories(self) -> tuple[Array, Array, Array]:
        """Track ids, their positions (N, 3, STEPS), and the steps (N, STEPS) at which they were seen."""
        frames = self._frames
        ids, rows = np.unique(np.concatenate([frame.ids for frame in frames]), return_inverse=True)
        steps = [STEPS - 1 - round((frames[-1].stamp - frame.stamp) / STEP) for frame in frames]
        bins = rows * STEPS + np.repeat(steps, [len(frame.ids) for frame in frames])
        counts = np.bincount(bins, minlength=len(ids) * STEPS).reshape(-1, STEPS)
        sums = [
            np.bincount(bins, axis, counts.size).reshape(-1, STEPS)
            for axis in np.vstack([frame.points for frame in frames]).T
        ]
        return ids, np.stack(sums, axis=1) / np.maximum(counts, 1)[:, None], counts > 0
