"""Where the platform stands, and where the camera and the arm start on it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from yolov8b_star.geometry import frame_along, pose, transform
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.values import Array, CameraMount, Mount

BASE_BELOW_FRUIT = 0.25
WOOD_CLEARANCE = 0.5
MIN_BASE_HEIGHT = 0.5
SHOULDER = np.array([0.0, 0.0, 0.1625])
RANGE = 1.15
CAMERA_POSITION = np.array([-0.8, 0.4, 0.45])
BASE_FROM_CAMERA = pose(frame_along(np.array([0.65, 0.0, 0.35]) - CAMERA_POSITION), CAMERA_POSITION)
START_JOINTS = np.radians([-150.0, -60.0, 125.0, -60.0, -45.0, 0.0])
"""Folded behind the base, inside the space that a station keeps clear of wood."""


class Rig(NamedTuple):
    """Where the camera truly is, and the joints from which a harvest starts and to which it goes back to look."""

    camera: CameraMount
    start_joints: Array


RIGS: dict[Mount, Rig] = {
    "eye-to-hand": Rig(CameraMount(BASE_FROM_CAMERA), START_JOINTS),
    "eye-in-hand": Rig(
        CameraMount(pose(np.eye(3), (0, -0.07, 0.02)), "tool0"), np.radians([0, -168, 125, -135, -90, 0])
    ),
}


def in_range(world_from_base: Array, points: Array) -> Array:
    """Which points of the world are within RANGE of the shoulder."""
    return np.linalg.norm(points - transform(world_from_base, SHOULDER), axis=1) <= RANGE


def station_at(orchard: Orchard, bearing: float) -> Array:
    """world_from_base, facing the trunk from as near as the wood allows when driving in along `bearing`."""
    tree = orchard.tree
    height = max(np.median(tree.fruit_centres[:, 2]) - BASE_BELOW_FRUIT, MIN_BASE_HEIGHT)
    outward = np.array([np.cos(bearing), np.sin(bearing), 0.0])
    extent = np.linalg.norm(np.vstack([tree.starts, tree.starts + tree.vectors])[:, :2], axis=1).max()
    distance = extent + tree.radii.max() + WOOD_CLEARANCE
    while distance > WOOD_CLEARANCE:
        point = outward * distance + (0, 0, height + BASE_BELOW_FRUIT)
        if (room := tree.wood_gaps(point).min() - WOOD_CLEARANCE) < 1e-3:
            break
        distance = max(distance - room, WOOD_CLEARANCE)
    return pose(Rotation.from_euler("z", bearing + np.pi).as_matrix(), outward * distance + (0, 0, height))


def choose_stations(orchard: Orchard, count: int) -> list[Array]:
    """The bearing with most ripe fruit in range, then others spread evenly round the tree."""
    ripe = orchard.tree.fruit_centres[orchard.ripe]
    best = max(
        np.radians(np.arange(0, 360, 15)), key=lambda bearing: in_range(station_at(orchard, bearing), ripe).sum()
    )
    return [station_at(orchard, best + 2 * np.pi * number / count) for number in range(count)]
