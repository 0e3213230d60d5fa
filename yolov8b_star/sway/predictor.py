"""Forecasts of every tracked point, with their spreads."""

from pathlib import Path

import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.network import compile_network, infer_rows, read_network, shipped
from yolov8b_star.sway import simple
from yolov8b_star.sway.features import features, in_base_frame
from yolov8b_star.sway.format_1 import forecast_by_axis
from yolov8b_star.sway.history import Histories, Recorder
from yolov8b_star.values import Array, Forecast, Tracks

AHEAD = np.array([0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.0])
REGION_95 = 1.75
"""A ball of this many spreads round the mean holds the point 95 times in 100."""
NETWORKS = {"bilstm": "sway.onnx", "lstm": "sway-lstm.onnx", "tcn": "sway-tcn.onnx"}
SIMPLE = {"hold": simple.hold, "mean": simple.mean, "linear": simple.linear}


class SwayPredictor:
    """Call it with each frame's tracks in turn. It forecasts all that were seen in the last two seconds.

    Args:
        weights: An ONNX file written by `train-sway`; the method's shipped weights by default.
        hold: Short for the method `hold`.
        method: A network: `bilstm`, `lstm` or `tcn`. Or, with no spread: `hold`, `mean` or `linear`.
    """

    def __init__(self, weights: str | Path | None = None, hold: bool = False, method: str = "bilstm") -> None:
        self._method, self._recorder = "hold" if hold else method, Recorder()
        if self._method in NETWORKS:
            model, facts = read_network(Path(weights or shipped(NETWORKS[method])), "sway")
            self._request, self._format = compile_network(model, threads=1), facts["format"]
        elif self._method not in SIMPLE:
            raise HarvestError(f"no forecast is called {method}; use one of {', '.join([*NETWORKS, *SIMPLE])}")

    def __call__(self, tracks: Tracks) -> Forecast:
        ids, histories = self._recorder.add(tracks)
        if self._method in NETWORKS and len(ids):
            return Forecast(tracks.stamp, ids, AHEAD, *self._infer(histories))
        mean = SIMPLE.get(self._method, simple.hold)(histories, AHEAD).astype(float)
        return Forecast(tracks.stamp, ids, AHEAD, mean, np.zeros(mean.shape[:2]), histories.average().astype(float))

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real frame is as quick as the rest."""
        histories = Recorder().add(Tracks(0.0, np.ones(1, int), np.zeros((1, 3))))[1]
        if self._method in NETWORKS:
            self._infer(histories)

    def _infer(self, histories: Histories) -> tuple[Array, ...]:
        if self._format == 1:
            return forecast_by_axis(self._request, histories)
        rows, level, axes = features(histories)
        return *in_base_frame(infer_rows(self._request, rows), level, axes), level.astype(float)
