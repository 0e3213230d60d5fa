"""The memory of a process that does nothing but detect."""

import multiprocessing
import re
from pathlib import Path

import yolov8b_star
from yolov8b_star.values import Array

FRAMES = 200


def peak_memory_mb(weights: Path | None, rgb: Array, threads: int) -> int:
    """The peak resident size of a new process, from its start until it has seen many frames."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_detect, (weights, rgb, threads))


def _detect(weights: Path | None, rgb: Array, threads: int) -> int:
    detector = yolov8b_star.Detector(weights, threads=threads)
    for _ in range(FRAMES):
        detector(rgb)
    return resident_mb("VmHWM")


def resident_mb(key: str) -> int:
    """This process's VmRSS, or its peak, VmHWM. `getrusage` would count the parent's peak too."""
    kibibytes = re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return round(int(kibibytes) * 1024 / 1e6)
