"""The detector's speed beside stock YOLO models, its memory, and its recall of hidden fruit."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import trange

from yolov8b_star.bench.memory import peak_memory_mb
from yolov8b_star.bench.occlusion import recall_by_visibility
from yolov8b_star.config import SimConfig
from yolov8b_star.perception.accuracy import SCORE_FLOOR
from yolov8b_star.perception.detector import Detector
from yolov8b_star.sim.renders import sample_images
from yolov8b_star.training.baselines import stock_detectors
from yolov8b_star.values import Array

THREADS, ROUNDS, SEED = 2, 5, 1
OURS = "yolov8b_star"


def bench_detect(weights: Path | None, scenarios: Sequence[SimConfig]) -> dict[str, Any]:
    """All the figures of `bench detect`. Recall is measured in the scenarios."""
    # Ultralytics gives OpenVINO every core that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    images = sample_images(SEED)
    occlusion = recall_by_visibility(Detector(weights, SCORE_FLOOR), scenarios)
    return {**_speed(weights, images), "memory_mb": peak_memory_mb(weights, images[0], THREADS), "occlusion": occlusion}


def _speed(weights: Path | None, images: Sequence[Array]) -> dict[str, Any]:
    """Time each detector in turn on rendered 640x480 frames, pre- and post-processing included."""
    detector = Detector(weights, threads=THREADS)
    with tempfile.TemporaryDirectory() as scratch:
        detectors = stock_detectors(Path(scratch), THREADS)
        detectors[OURS] = detector
        times: dict[str, list[float]] = {name: [] for name in detectors}
        for _ in trange(ROUNDS, desc="timing", leave=False, disable=None):
            for name, detect in detectors.items():
                for image in images:  # Warms this one up, while the last one's threads go to sleep.
                    detect(image)
                for image in images:
                    began = time.perf_counter()
                    detect(image)
                    times[name].append(1000 * (time.perf_counter() - began))
    medians, tails = (
        {name: round(float(np.percentile(ms, rank)), 2) for name, ms in times.items()} for rank in (50, 95)
    )

    def speedup(runtime: str) -> float:
        return round(min(ms for name, ms in medians.items() if name != OURS and runtime in name) / medians[OURS], 2)

    return {"speedup": speedup(""), "speedup_over_pytorch": speedup("pytorch"), "median_ms": medians, "p95_ms": tails}
