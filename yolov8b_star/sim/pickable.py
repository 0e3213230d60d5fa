"""Which fruit a station could pick: in range, visible enough, and with room for the tool."""

import numpy as np

from yolov8b_star.geometry import frame_along, transform
from yolov8b_star.sim.camera import INTRINSICS
from yolov8b_star.sim.contacts import Obstacles, cylinder, distance
from yolov8b_star.sim.crop import CUP_RADIUS
from yolov8b_star.sim.meshes import ball, dress
from yolov8b_star.sim.raster import Light, Picture, Renderer
from yolov8b_star.sim.station import BASE_FROM_CAMERA, SHOULDER, in_range
from yolov8b_star.sim.world import World
from yolov8b_star.values import Array, Intrinsics

MIN_VISIBLE = 0.3
TOOL_LENGTH, APPROACH, CLEARANCE = 0.30, 0.08, 0.010
_SPHERE = ball(1.0, (0, 0, 0)).normals
DIRECTIONS = _SPHERE[_SPHERE[:, 2] > 0][::-1]
"""Thirty-two ways in, over the half sphere that faces the shoulder."""


def outlines(centres: Array, radii: Array, intrinsics: Intrinsics) -> Array:
    """The boxes round spheres in the optical frame, hidden parts included, in pixels from the image's corner."""
    sideways, depth = centres[:, :2], np.maximum(centres[:, 2:], radii[:, None] * 1.5)
    scale = np.array([intrinsics.fx, intrinsics.fy]) / (depth**2 - radii[:, None] ** 2)
    middle = sideways * depth * scale + (intrinsics.cx + 0.5, intrinsics.cy + 0.5)
    half = radii[:, None] * np.sqrt(sideways**2 + depth**2 - radii[:, None] ** 2) * scale
    return np.hstack([middle - half, middle + half])


def visible_shares(picture: Picture, boxes: Array) -> Array:
    """How much of each fruit's outline the picture shows."""
    pixels = np.bincount(picture.fruit[picture.fruit >= 0], minlength=len(boxes))
    return pixels / (np.pi / 4 * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def pickable(world: World, world_from_base: Array) -> Array:
    """A mask over the fruit of the resting tree, seen without the arm in the way."""
    orchard, tree = world.orchard, world.orchard.tree
    world_from_camera, still = world_from_base @ BASE_FROM_CAMERA, np.tile(np.eye(4), (len(orchard.boughs), 1, 1))
    renderer = Renderer(orchard, dress(orchard), None)
    picture = renderer.draw(still, tree.fruit_centres, still[:0], world_from_camera, INTRINSICS, Light())
    boxes = outlines(transform(np.linalg.inv(world_from_camera), tree.fruit_centres), tree.fruit_radii, INTRINSICS)
    mask = (
        orchard.ripe & in_range(world_from_base, tree.fruit_centres) & (visible_shares(picture, boxes) >= MIN_VISIBLE)
    )
    obstacles = Obstacles(world, at_rest=True)
    for fruit in np.flatnonzero(mask).tolist():
        centre, radius = tree.fruit_centres[fruit], tree.fruit_radii[fruit]
        outward = DIRECTIONS @ frame_along(transform(world_from_base, SHOULDER) - centre).T
        own = {obstacles.wood_count + fruit, orchard.fruit_wood[fruit]}
        mask[fruit] = any(
            _clear(obstacles, centre + way * radius, way * (TOOL_LENGTH + APPROACH), own) for way in outward
        )
    return mask


def _clear(obstacles: Obstacles, start: Array, vector: Array, own: set[int]) -> bool:
    swept = cylinder(start, vector, CUP_RADIUS)
    near = set(obstacles.near(start, vector, CUP_RADIUS + CLEARANCE)) - own
    return all(distance(swept, obstacles.solid(index)) >= CLEARANCE for index in near)
