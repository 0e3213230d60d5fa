"""The standard scenario's depth camera: what it does to a perfect image, in both simulators."""

import cv2
import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.geometry import pose, unit
from yolov8b_star.sim.orchard import stream
from yolov8b_star.sim.station import RIGS
from yolov8b_star.sim.wind import TICK
from yolov8b_star.values import Array, Frame, Intrinsics, Mount

FIELD_OF_VIEW = np.radians(69)
_FOCAL = float(320 / np.tan(FIELD_OF_VIEW / 2))
INTRINSICS = Intrinsics(640, 480, _FOCAL, _FOCAL, 319.5, 239.5)
CAMERA_FRAME = "camera_color_optical_frame"
RATE = 15
LATENCY_TICKS = 6
MAX_DEPTH = 8.0
NOISE_AT_1_M = 0.003
NOISE_GRAIN_PX = 5
EDGE_STEP, EDGE_DROPOUT = 0.05, 0.4
CALIBRATION_SHIFT, CALIBRATION_TURN = 0.001, np.radians(0.1)


def is_due(tick: int) -> bool:
    """Whether an image is taken at this tick: the first at or after each multiple of the period."""
    return tick * RATE % round(1 / TICK) < RATE


def imperfect_calibration(seed: int, mount: Mount = "eye-to-hand") -> Calibration:
    """What a careful user would measure: the true pose, a little off."""
    shift, axis = unit(stream(seed, "calibration").normal(size=(2, 3)))
    error = pose(Rotation.from_rotvec(axis * CALIBRATION_TURN).as_matrix(), shift * CALIBRATION_SHIFT)
    true = RIGS[mount].camera
    return Calibration.of(true.link_from_camera @ error, CAMERA_FRAME, mount, true.link)


def sense(stamp: float, rgb: Array, depth: Array, random: np.random.Generator, lens: Intrinsics = INTRINSICS) -> Frame:
    """A frame with noise that grows with the square of depth, and holes at depth edges."""
    height, width = depth.shape
    coarse = random.standard_normal((height // NOISE_GRAIN_PX, width // NOISE_GRAIN_PX), np.float32)
    noise = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)
    noise *= NOISE_AT_1_M / cv2.meanStdDev(noise)[1].item()
    return Frame(stamp, rgb, _corrupt(depth, noise, random.integers(256, size=depth.shape, dtype=np.uint8)), lens)


@njit(cache=True)
def _corrupt(depth: Array, noise: Array, dice: Array) -> Array:
    out = np.zeros(depth.shape, np.float32)
    height, width = depth.shape
    for row in range(height):
        for column in range(width):
            z = depth[row, column]
            if not 0 < z < MAX_DEPTH:
                continue
            sideways = max(abs(depth[row, max(column - 1, 0)] - z), abs(depth[row, min(column + 1, width - 1)] - z))
            upright = max(abs(depth[max(row - 1, 0), column] - z), abs(depth[min(row + 1, height - 1), column] - z))
            if max(sideways, upright) < EDGE_STEP or dice[row, column] >= 256 * EDGE_DROPOUT:
                out[row, column] = z + noise[row, column] * z * z
    return out
