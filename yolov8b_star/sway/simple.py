"""The forecasters that need no training. Each gives means (N, H, 3) for H times ahead."""

import numpy as np

from yolov8b_star.sway.history import STEP, STEPS, Histories
from yolov8b_star.values import Array

ORDER, RIDGE = 8, 0.03
"""The best of those tried on tracks of generated trees."""


def hold(histories: Histories, ahead: Array) -> Array:
    """Where each track was last seen."""
    return np.repeat(histories.latest()[:, None], len(ahead), axis=1)


def mean(histories: Histories, ahead: Array) -> Array:
    """Where each track has been on average."""
    return np.repeat(histories.average()[:, None], len(ahead), axis=1)


def linear(histories: Histories, ahead: Array) -> Array:
    """An autoregression of each coordinate, fitted to its own history by the Yule-Walker equations."""
    level = histories.average()
    series = ((histories.points - level[..., None]) * histories.seen[:, None]).reshape(-1, STEPS).astype(float)
    lags = np.stack([(series[:, lag:] * series[:, : STEPS - lag]).sum(axis=1) for lag in range(ORDER + 1)], axis=1)
    lags[:, 0] = lags[:, 0] * (1 + RIDGE) + 1e-12
    taps = np.linalg.solve(lags[:, abs(np.arange(ORDER) - np.arange(ORDER)[:, None])], lags[:, 1:, None])[:, ::-1, 0]
    future = int(ahead.max() / STEP) + 2
    series, known = (np.pad(each, ((0, 0), (0, future))) for each in (series, np.repeat(histories.seen, 3, axis=0)))
    for step in range(ORDER, STEPS + future):
        series[:, step] += (1 - known[:, step]) * (taps * series[:, step - ORDER : step]).sum(axis=1)
    whole, part = np.divmod(STEPS - 1 + ahead / STEP, 1)
    offsets = series[:, whole.astype(int)] * (1 - part) + series[:, whole.astype(int) + 1] * part
    return level[:, None] + offsets.reshape(len(level), 3, len(ahead)).transpose(0, 2, 1)
