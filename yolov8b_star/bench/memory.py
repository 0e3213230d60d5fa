"""The memory of a process that does nothing but detect."""

import multiprocessing
import re
from pathlib import Path

from yolov8b_star.perception.detector import Detector
from yolov8b_star.values import Array

FRAMES = 200


def peak_memory_mb(weights: Path | None, rgb: Array, threads: int) -> int:
    """The peak resident size of a new process, from its start until it has seen many frames."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_detect, (weights, rgb, threads))


def _detect(weights: Path | None, rgb: Array, threads: int) -> int:
    detector = Detector(weights, threads=threads)
    for _ in range(FRAMES):
        detector(rgb)
    # `getrusage` would count the parent's peak too.
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return round(int(kibibytes) * 1024 / 1e6)
