"""From an image's publication to its 3D fruit, over ROS topics."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.config import Config, SimConfig
from yolov8b_star.files import CALIBRATION
from yolov8b_star.ros.stopwatch import time_topics
from yolov8b_star.sim.camera import imperfect_calibration
from yolov8b_star.sim.filming import Film
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.station import choose_stations

RATES, DURATION, FRAMES = (30, 90), 15.0, 30


def bench_topics(weights: Path | None, scenarios: Sequence[SimConfig]) -> dict[str, Any]:
    """On the first tree. At the higher rate the camera outpaces the detector, so a queue would show."""
    orchard = plant(scenarios[0])
    film = Film(orchard, Arm(), choose_stations(orchard, 1)[0])
    frames = [frame for frame, _ in film.frames(FRAMES)]
    with tempfile.TemporaryDirectory() as name:
        imperfect_calibration(orchard.seed).save(calibration := Path(name, CALIBRATION))
        files = {"localizer.calibration": str(calibration), "detector.weights": str(weights or "")}
        runs = time_topics(Config().changed(files), Path(name), frames, film.world.joints, RATES, DURATION)
    return {
        f"{rate} Hz": {
            "answered_hz": round(len(delays) / DURATION, 1),
            "median_ms": _ms(delays, 50),
            "p95_ms": _ms(delays, 95),
            "median_ms_by_third": [_ms(part, 50) for part in np.array_split(delays, 3)],
        }
        for rate, delays in zip(RATES, runs, strict=True)
    }


def _ms(delays: Any, percent: float) -> float:
    return round(1000 * float(np.percentile(delays, percent)), 1)
