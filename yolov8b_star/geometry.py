"""Small helpers for rigid transforms."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from yolov8b_star.values import Array


def pose(rotation: ArrayLike, translation: ArrayLike) -> Array:
    """The 4x4 matrix of a rotation matrix and a translation."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def pose_of_vector(vector: ArrayLike) -> Array:
    """The 4x4 matrix of x, y, z and a rotation vector."""
    numbers = np.asarray(vector, float)
    return pose(Rotation.from_rotvec(numbers[3:]).as_matrix(), numbers[:3])


def transform(a_from_b: Array, points: Array) -> Array:
    """Points (..., 3) of frame b, in frame a."""
    return points @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def unit(vectors: ArrayLike) -> Array:
    """Vectors (..., 3) scaled to length 1. A zero vector stays zero."""
    return np.asarray(vectors) / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def frame_along(z_axis: ArrayLike) -> Array:
    """Rotations (..., 3, 3) with the given z axis and a level x axis, like an upright camera's optical frame."""
    z = unit(z_axis)
    x = unit(np.cross(z, np.where(np.abs(z[..., 2:]) > 0.9999, (1.0, 0.0, 0.0), (0.0, 0.0, 1.0))))
    return np.stack([x, np.cross(z, x), z], axis=-1)


def nearest_on_segments(points: Array, starts: Array, vectors: Array) -> Array:
    """The nearest point (N, M, 3) to each of N points on each of M segments."""
    along = np.einsum("nmi,mi->nm", points[:, None] - starts, vectors) / np.maximum((vectors**2).sum(1), 1e-12)
    return starts + np.clip(along, 0, 1)[..., None] * vectors


@njit(cache=True, fastmath=True, inline="always")
def segment_distance_squared(x: float, y: float, z: float, dx: float, dy: float, dz: float) -> float:
    """From the point (x, y, z) to the segment from the origin to (dx, dy, dz)."""
    along = min(1.0, max(0.0, (x * dx + y * dy + z * dz) * (1 / (dx * dx + dy * dy + dz * dz + 1e-12))))
    return (x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2
